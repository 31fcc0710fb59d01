// One SQLite connection: transactions, statements prepared once, and errors that users can act on.
#ifndef HR_STORE_SQL_H
#define HR_STORE_SQL_H

#include "base/file.h"
#include "store/sql_turns.h"

#include <sqlite3.h>

typedef struct {
    const char *text;
    sqlite3_stmt *statement;
} hr_sql_prepared;

typedef struct {
    sqlite3 *db;
    hr_path path;
    hr_sql_prepared *prepared;
    size_t count, capacity;
    hr_sql_turns *turns; // NULL until the log is in use, and for a reader
    int log_fd;          // or -1
    bool has_turn, syncs_commits, log_is_due;
    bool cut_off; // the last failure came from a full disk or a lock

    // The owner may set these.
    bool urgent;             // goes first, and leaves the upkeep of the log to others
    const atomic_bool *stop; // shortens the wait for a lock
} hr_sql;

// Close even after a failure.
bool hr_sql_open(hr_sql *sql, const char *path, bool writable, hr_error *err);
void hr_sql_close(hr_sql *sql);

// Call these four outside a transaction.

// A pragma that changes the file.
bool hr_sql_configure(hr_sql *sql, const char *pragma, hr_error *err);
// Lets readers and a writer work at once.
bool hr_sql_use_wal(hr_sql *sql, hr_error *err);
// Syncs what any connection has committed, without a lock.
bool hr_sql_sync(hr_sql *sql, hr_error *err);
bool hr_sql_limit_log(hr_sql *sql, int64_t most_bytes, hr_error *err);

typedef enum {
    HR_SQL_READ,
    HR_SQL_WRITE,       // survives the process; a power cut may undo it until the next synced one
    HR_SQL_WRITE_SYNCED // survives a power cut
} hr_sql_mode;

bool hr_sql_begin(hr_sql *sql, hr_sql_mode mode, hr_error *err);
// Commits if `ok`, and otherwise rolls back. Call it even if begin failed.
bool hr_sql_end(hr_sql *sql, bool ok, hr_error *err);
// Its two halves. Now and then the second moves the log to the database, which takes a while.
bool hr_sql_end_quickly(hr_sql *sql, bool ok, hr_error *err);
void hr_sql_tend_log(hr_sql *sql);

typedef struct {
    int type;
    int64_t integer; // or the size of a blob
    double real;
    const void *bytes;
} hr_sql_value;

#define HR_SQL_INT(value) ((hr_sql_value){SQLITE_INTEGER, .integer = (value)})
#define HR_SQL_REAL(value) ((hr_sql_value){SQLITE_FLOAT, .real = (value)})
#define HR_SQL_TEXT(value) ((hr_sql_value){SQLITE_TEXT, .bytes = (value)})
#define HR_SQL_BLOB(value, size) ((hr_sql_value){SQLITE_BLOB, (int64_t)(size), .bytes = (value)})

// `text` is one statement and must be a literal, as its address finds the prepared form. `values`
// has an entry for each parameter. Rows last until the transaction ends.
bool hr_sql_run(hr_sql *sql, const char *text, const hr_sql_value *values, hr_error *err);
// *row is NULL when there is none, or none is left.
bool hr_sql_first(hr_sql *sql, const char *text, const hr_sql_value *values, sqlite3_stmt **row,
                  hr_error *err);
bool hr_sql_next(hr_sql *sql, sqlite3_stmt **row, hr_error *err);
// For a row whose absence means damage.
bool hr_sql_one(hr_sql *sql, const char *text, const hr_sql_value *values, sqlite3_stmt **row,
                hr_error *err);
// Several statements, without parameters.
bool hr_sql_script(hr_sql *sql, const char *text, hr_error *err);

// Call it after a failure outside SQLite, while errno tells the cause. Returns false.
bool hr_sql_note_errno(hr_sql *sql);
void hr_sql_set_damaged(const hr_sql *sql, const char *symptom, hr_error *err);
#define hr_sql_fail_damaged(sql, symptom, err) (hr_sql_set_damaged(sql, symptom, err), false)

#endif
