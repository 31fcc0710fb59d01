#include "store/sql_gather.h"

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

// A frame of the log is a header and a page. In the last of a commit, the header's second word is
// not 0. SQLite's own VFS writes less than 128 KiB at a time.
enum { HEADER_BYTES = 24, WORD_BYTES = 4, MOST_BYTES = 120 << 10 };

// Stands in for the log's methods during one commit.
typedef struct {
    sqlite3_io_methods methods;
    const sqlite3_io_methods *real;
    sqlite3_int64 start;
    int size;
    bool awaits_page, in_last_frame, has_read;
    char bytes[MOST_BYTES];
} gatherer;

static gatherer *gatherer_of(sqlite3_file *log) {
    return (gatherer *)log->pMethods;
}

static int flush(sqlite3_file *log) {
    gatherer *self = gatherer_of(log);
    int size = self->size;
    self->size = 0;
    self->awaits_page = false;
    return size ? self->real->xWrite(log, self->bytes, size, self->start) : SQLITE_OK;
}

// Only a frame that more will follow is held back, so all is written before SQLite shows the commit
// to others, and a failure still undoes it.
static int gather(sqlite3_file *log, const void *bytes, int size, sqlite3_int64 offset) {
    static const char zeros[WORD_BYTES];
    gatherer *self = gatherer_of(log);
    bool follows = offset == self->start + self->size && size <= MOST_BYTES - self->size;
    bool is_header = size == HEADER_BYTES && !self->has_read;
    bool is_page = self->awaits_page && follows && size != HEADER_BYTES;
    int code = follows && (is_header || is_page) ? SQLITE_OK : flush(log);
    if (code != SQLITE_OK)
        return code;
    if (!is_header && !is_page)
        return self->real->xWrite(log, bytes, size, offset);
    self->start = offset - self->size;
    memcpy(self->bytes + self->size, bytes, (size_t)size);
    self->size += size;
    self->awaits_page = is_header;
    if (is_header)
        self->in_last_frame = memcmp((const char *)bytes + WORD_BYTES, zeros, WORD_BYTES) != 0;
    return is_page && self->in_last_frame ? flush(log) : SQLITE_OK;
}

// A transaction that outgrew the cache reads its frames back, and writes headers without pages.
static int read_back(sqlite3_file *log, void *bytes, int size, sqlite3_int64 offset) {
    gatherer_of(log)->has_read = true;
    int code = flush(log);
    return code == SQLITE_OK ? gatherer_of(log)->real->xRead(log, bytes, size, offset) : code;
}

int hr_sql_step_gathered(sqlite3_stmt *commit) {
    sqlite3_file *log = NULL;
    sqlite3_file_control(sqlite3_db_handle(commit), "main", SQLITE_FCNTL_JOURNAL_POINTER, &log);
    if (!log || !log->pMethods)
        return sqlite3_step(commit);
    gatherer self;
    memset(&self, 0, offsetof(gatherer, bytes));
    self.real = log->pMethods;
    self.methods = *self.real;
    self.methods.xWrite = gather;
    self.methods.xRead = read_back;
    log->pMethods = &self.methods;
    int code = sqlite3_step(commit);
    log->pMethods = self.real;
    return code;
}
