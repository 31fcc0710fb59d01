// The files that this process has scanned. A run opens its data for each role and each evaluation.
#include "base/rows/index.h"

#include "base/log.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { KEPT_WHILE_UNUSED = 2, MIN_CHUNK_BYTES = 4, MAX_CHUNK_BYTES = 16 << 20 };

// Held throughout a scan, so that a second role waits for the first one's index.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static hr_rows *known; // the newest first

static void destroy(hr_rows *rows) {
    hr_byte_file_close(&rows->file);
    hr_table_free(&rows->layout.table);
    free(rows->runs);
    free(rows);
}

static bool scan(hr_rows **out, const char *path, size_t chunk_bytes, hr_error *err) {
    struct stat info;
    if (stat(path, &info) != 0)
        return hr_reject_errno(err, "cannot read %s", path);
    if (!S_ISREG(info.st_mode))
        return hr_reject(err, "%s is %s", path,
                         S_ISDIR(info.st_mode)
                             ? "a folder; name one file, or join its files with `cat`"
                             : "a pipe or a device, which cannot be read twice; name a file");
    hr_rows *rows = calloc(1, sizeof *rows);
    if (!rows)
        return hr_no_memory(err);
    rows->path = hr_path_format("%s", path);
    rows->info = info;
    rows->layout.chunk_bytes = chunk_bytes;
    if (!hr_byte_file_open(&rows->file, path, err) || !hr_rows_scan(rows, err)) {
        destroy(rows);
        return false;
    }
    *out = rows;
    return true;
}

static bool is_untouched(const hr_rows *rows) {
    struct stat now;
    return stat(rows->path.text, &now) == 0 && now.st_dev == rows->info.st_dev &&
           now.st_ino == rows->info.st_ino && now.st_size == rows->info.st_size &&
           now.st_ctim.tv_sec == rows->info.st_ctim.tv_sec &&
           now.st_ctim.tv_nsec == rows->info.st_ctim.tv_nsec;
}

static uint64_t total_checksum(const hr_rows *rows) {
    uint64_t sum = 0;
    for (size_t i = 0; i < rows->run_count; i++)
        sum += rows->runs[i].checksum;
    return sum;
}

static bool gives_rows_of(const hr_rows *rows, const char *path, size_t chunk_bytes) {
    return strcmp(rows->path.text, path) == 0 &&
           (rows->layout.format != HR_FORMAT_TEXT || rows->layout.chunk_bytes == chunk_bytes);
}

// A file in use keeps its index whatever happened to it, so that all roles see the same rows.
static bool find_or_scan(hr_rows **out, const char *path, size_t chunk_bytes, hr_error *err) {
    hr_rows **link = &known;
    while (*link && !gives_rows_of(*link, path, chunk_bytes))
        link = &(*link)->next;
    hr_rows *old = *link;
    if (old && (old->users || is_untouched(old)))
        *out = old;
    else if (!scan(out, path, chunk_bytes, err))
        return false;
    if (old)
        *link = old->next;
    if (old && old != *out) {
        if (total_checksum(old) != total_checksum(*out))
            hr_log("%s has changed since it was last read, so results from before and after do "
                   "not compare",
                   path);
        destroy(old);
    }
    (*out)->users++;
    (*out)->next = known;
    known = *out;
    return true;
}

bool hr_rows_open(hr_rows **out, const char *path, size_t chunk_bytes, hr_error *err) {
    *out = NULL;
    if (chunk_bytes && chunk_bytes < MIN_CHUNK_BYTES)
        chunk_bytes = MIN_CHUNK_BYTES;
    pthread_mutex_lock(&lock);
    bool ok =
        find_or_scan(out, path, chunk_bytes < MAX_CHUNK_BYTES ? chunk_bytes : MAX_CHUNK_BYTES, err);
    pthread_mutex_unlock(&lock);
    return ok;
}

void hr_rows_close(hr_rows *rows) {
    if (!rows)
        return;
    pthread_mutex_lock(&lock);
    rows->users--;
    size_t unused = 0;
    for (hr_rows **link = &known, *each; (each = *link);) {
        if (!each->users && ++unused > KEPT_WHILE_UNUSED) {
            *link = each->next;
            destroy(each);
        } else {
            link = &each->next;
        }
    }
    pthread_mutex_unlock(&lock);
}

size_t hr_rows_count(const hr_rows *rows) {
    return rows->count;
}

uint64_t hr_rows_checksum(const hr_rows *rows) {
    uint64_t sum = 0;
    for (size_t i = 0; i < rows->run_count; i++)
        sum += rows->runs[i].checksum;
    return sum;
}

bool hr_rows_are_table(const hr_rows *rows) {
    return rows->layout.format == HR_FORMAT_TABLE;
}

bool hr_rows_are_plain_text(const hr_rows *rows) {
    return rows->layout.format == HR_FORMAT_TEXT;
}
