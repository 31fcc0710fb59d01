#include "store/sql.h"

#include "base/clock.h"
#include "store/sql_gather.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LOCK_PATIENCE_S = 60, STOPPING_PATIENCE_S = 3 };
enum { LOCK_TRIES_A_SECOND = 1000, QUICK_TRIES = 10 };
// The log is moved to the database whenever it has grown by so many pages.
enum { LOG_PAGES = 1000, URGENT_LOG_PAGES = 4 * LOG_PAGES };

static bool is_stopping(const hr_sql *sql) {
    return sql->stop && atomic_load(sql->stop);
}

bool hr_sql_note_errno(hr_sql *sql) {
    sql->cut_off = errno == ENOSPC || errno == EDQUOT;
    return false;
}

void hr_sql_set_damaged(const hr_sql *sql, const char *symptom, hr_error *err) {
    hr_error_set(err, HR_FAILURE,
                 "%s is damaged (%s); restore it from a copy, or start anew with --fresh",
                 sql->path.text, symptom);
}

// Call it straight after the failure, while errno still tells the cause.
static void explain(hr_sql *sql, int code, hr_error *err) {
    int cause = errno, kind = code & 0xff;
    const char *path = sql->path.text;
    bool from_system = kind == SQLITE_IOERR || kind == SQLITE_CANTOPEN;
    sql->cut_off = kind == SQLITE_FULL || kind == SQLITE_BUSY ||
                   (from_system && (cause == ENOSPC || cause == EDQUOT));
    if (kind == SQLITE_FULL) {
        errno = ENOSPC;
        hr_error_set_errno(err, HR_FAILURE, "cannot write %s", path);
    } else if (kind == SQLITE_READONLY) {
        hr_error_set(err, HR_FAILURE,
                     "cannot write %s: it is read-only; check the permissions of its folder and "
                     "the files in it",
                     path);
    } else if (kind == SQLITE_BUSY) {
        hr_error_set(err, HR_FAILURE,
                     "%s has been locked for %d seconds; end or continue the program that holds it",
                     path, is_stopping(sql) ? STOPPING_PATIENCE_S : LOCK_PATIENCE_S);
    } else if (kind == SQLITE_CORRUPT || kind == SQLITE_NOTADB || kind == SQLITE_CONSTRAINT ||
               kind == SQLITE_ERROR) {
        // The statements are fixed, so one that no longer fits the tables means damage too.
        hr_sql_set_damaged(sql, sqlite3_errmsg(sql->db), err);
    } else if (from_system && cause) {
        hr_error_set_errno(err, HR_FAILURE, "cannot use %s", path);
    } else {
        hr_error_set(err, HR_FAILURE, "cannot use %s: %s", path, sqlite3_errstr(code));
    }
}

static bool check(hr_sql *sql, int code, hr_error *err) {
    if (code == SQLITE_OK)
        return true;
    explain(sql, code, err);
    return false;
}

// SQLite's own handler backs off to 100 ms, and so loses every race against a busy writer.
static int wait_for_lock(void *sql, int tries) {
    // Most transactions last less than a tenth of the usual pause.
    hr_sleep((tries < QUICK_TRIES ? 0.05 : 1.0) / LOCK_TRIES_A_SECOND);
    return tries < (is_stopping(sql) ? STOPPING_PATIENCE_S : LOCK_PATIENCE_S) * LOCK_TRIES_A_SECOND;
}

static int wait_briefly(void *sql, int tries) {
    return tries < 2 * QUICK_TRIES && wait_for_lock(sql, tries);
}

static hr_path log_of(const hr_sql *sql) {
    return hr_path_format("%s-wal", sql->path.text);
}

bool hr_sql_open(hr_sql *sql, const char *path, bool writable, hr_error *err) {
    *sql = (hr_sql){.path = hr_path_format("%s", path), .log_fd = -1};
    hr_path folder = hr_path_parent(path), log = log_of(sql);
    bool folder_is_writable = eaccess(folder.text, W_OK) == 0;
    if (writable && !folder_is_writable)
        return hr_fail(err, "cannot write %s: its folder is read-only; make it writable", path);

    hr_buf uri = {0};
    hr_buf_puts(&uri, "file:");
    for (const char *c = path; *c; c++)
        hr_buf_printf(&uri, "%%%02x", (unsigned char)*c);
    // A reader needs the log. Where none is and none can be made, no writer is at work either.
    if (!folder_is_writable && !hr_file_exists(log.text))
        hr_buf_puts(&uri, "?immutable=1");
    int flags = SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX |
                (writable ? SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE : SQLITE_OPEN_READONLY);
    errno = 0;
    bool ok = hr_buf_check(&uri, err) &&
              check(sql, sqlite3_open_v2(uri.data, &sql->db, flags, NULL), err);
    hr_buf_free(&uri);
    if (!ok)
        return false;
    if (writable && sqlite3_db_readonly(sql->db, "main"))
        return check(sql, SQLITE_READONLY, err);
    sqlite3_busy_handler(sql->db, wait_for_lock, sql);
    // The log's files outlive the run, so that a later reader has nothing to create.
    int persist = 1;
    sqlite3_file_control(sql->db, "main", SQLITE_FCNTL_PERSIST_WAL, &persist);
    return true;
}

void hr_sql_close(hr_sql *sql) {
    for (size_t i = 0; i < sql->count; i++)
        sqlite3_finalize(sql->prepared[i].statement);
    free(sql->prepared);
    if (sql->db && sql->log_fd >= 0)
        close(sql->log_fd);
    hr_sql_turns_close(sql->turns);
    sqlite3_close(sql->db);
}

bool hr_sql_configure(hr_sql *sql, const char *pragma, hr_error *err) {
    // Of two connections that switch a new file at once, one is refused without waiting.
    double deadline = hr_now() + LOCK_PATIENCE_S;
    int code;
    do
        code = sqlite3_exec(sql->db, pragma, NULL, NULL, NULL);
    while (code == SQLITE_BUSY && hr_now() < deadline && wait_for_lock(sql, QUICK_TRIES));
    return check(sql, code, err);
}

static void take_turn(hr_sql *sql) {
    sql->has_turn = sql->turns != NULL;
    if (sql->has_turn)
        hr_sql_turns_enter(sql->turns, sql->urgent);
}

static void end_turn(hr_sql *sql) {
    if (sql->has_turn)
        hr_sql_turns_leave(sql->turns);
    sql->has_turn = false;
}

// SQLite calls this after each commit. Its own rule would have every writer try to move the log.
static int watch_log(void *context, sqlite3 *db, const char *name, int pages) {
    (void)db, (void)name;
    hr_sql *sql = context;
    sql->log_is_due = (!sql->urgent || pages >= URGENT_LOG_PAGES) &&
                      hr_sql_turns_pass_mark(sql->turns, pages / LOG_PAGES);
    return SQLITE_OK;
}

bool hr_sql_use_wal(hr_sql *sql, hr_error *err) {
    // Some builds overwrite all that is deleted, which would pass through the log. A log that
    // keeps its size is cheaper to sync than one that grows.
    if (!hr_sql_configure(sql, "PRAGMA journal_mode = WAL", err) ||
        !hr_sql_script(sql,
                       "PRAGMA journal_size_limit = 16777216; PRAGMA secure_delete = OFF;"
                       "PRAGMA synchronous = NORMAL",
                       err) ||
        !hr_sql_turns_open(&sql->turns, hr_path_format("%s-turns", sql->path.text).text, err))
        return false;
    sqlite3_wal_hook(sql->db, watch_log, sql);
    return true;
}

// What has left the log was synced as it entered the database. SQLite keeps no locks on the log's
// file, so closing it releases none. It stays open to learn of a failure that another's sync met.
bool hr_sql_sync(hr_sql *sql, hr_error *err) {
    sql->cut_off = false;
    if (sql->log_fd < 0)
        sql->log_fd = open(log_of(sql).text, O_WRONLY | O_CLOEXEC);
    if (sql->log_fd >= 0 && fdatasync(sql->log_fd) == 0)
        return true;
    hr_sql_note_errno(sql);
    return hr_fail_errno(err, "cannot write %s-wal", sql->path.text);
}

// Writers that never pause would keep SQLite from starting the log over. The first pass moves most
// of it while they work, and the second holds them up for the rest.
static int move_log(hr_sql *sql, int last_pass) {
    sqlite3_file *file;
    errno = 0;
    int code = sqlite3_wal_checkpoint_v2(sql->db, NULL, SQLITE_CHECKPOINT_PASSIVE, NULL, NULL);
    // SQLite leaves this sync to the pass that completes.
    if (code == SQLITE_OK)
        code = sqlite3_file_control(sql->db, "main", SQLITE_FCNTL_FILE_POINTER, &file);
    if (code == SQLITE_OK)
        code = file->pMethods->xSync(file, SQLITE_SYNC_NORMAL);
    if (code != SQLITE_OK)
        return code;
    if (sql->turns)
        hr_sql_turns_enter(sql->turns, true);
    sqlite3_busy_handler(sql->db, wait_briefly, sql);
    errno = 0;
    code = sqlite3_wal_checkpoint_v2(sql->db, NULL, last_pass, NULL, NULL);
    int cause = errno;
    sqlite3_busy_handler(sql->db, wait_for_lock, sql);
    if (sql->turns)
        hr_sql_turns_leave(sql->turns);
    errno = cause;
    return code;
}

bool hr_sql_limit_log(hr_sql *sql, int64_t most_bytes, hr_error *err) {
    struct stat log;
    sql->cut_off = false;
    if (stat(log_of(sql).text, &log) != 0 || log.st_size <= most_bytes)
        return true;
    int code = move_log(sql, SQLITE_CHECKPOINT_TRUNCATE);
    return code == SQLITE_BUSY || check(sql, code, err);
}

bool hr_sql_script(hr_sql *sql, const char *text, hr_error *err) {
    errno = 0;
    return check(sql, sqlite3_exec(sql->db, text, NULL, NULL, NULL), err);
}

static bool prepare(hr_sql *sql, const char *text, sqlite3_stmt **statement, hr_error *err) {
    for (size_t i = 0; i < sql->count; i++) {
        if (sql->prepared[i].text == text) {
            *statement = sql->prepared[i].statement;
            sqlite3_reset(*statement);
            return true;
        }
    }
    if (!hr_grow(&sql->prepared, &sql->capacity, sql->count + 1, sizeof *sql->prepared))
        return hr_no_memory(err);
    errno = 0;
    int code = sqlite3_prepare_v3(sql->db, text, -1, SQLITE_PREPARE_PERSISTENT, statement, NULL);
    if (code == SQLITE_OK)
        sql->prepared[sql->count++] = (hr_sql_prepared){text, *statement};
    return check(sql, code, err);
}

static int bind(sqlite3_stmt *statement, int index, const hr_sql_value *value) {
    switch (value->type) {
    case SQLITE_INTEGER:
        return sqlite3_bind_int64(statement, index, value->integer);
    case SQLITE_FLOAT:
        return sqlite3_bind_double(statement, index, value->real);
    case SQLITE_TEXT:
        return sqlite3_bind_text(statement, index, value->bytes, -1, SQLITE_STATIC);
    default:
        return sqlite3_bind_blob64(statement, index, value->bytes, (sqlite3_uint64)value->integer,
                                   SQLITE_STATIC);
    }
}

bool hr_sql_next(hr_sql *sql, sqlite3_stmt **row, hr_error *err) {
    errno = 0;
    int code = sqlite3_step(*row);
    if (code == SQLITE_ROW)
        return true;
    *row = NULL;
    return code == SQLITE_DONE || check(sql, code, err);
}

bool hr_sql_first(hr_sql *sql, const char *text, const hr_sql_value *values, sqlite3_stmt **row,
                  hr_error *err) {
    if (!prepare(sql, text, row, err))
        return false;
    for (int i = 0; values && i < sqlite3_bind_parameter_count(*row); i++)
        if (!check(sql, bind(*row, i + 1, &values[i]), err))
            return false;
    return hr_sql_next(sql, row, err);
}

bool hr_sql_one(hr_sql *sql, const char *text, const hr_sql_value *values, sqlite3_stmt **row,
                hr_error *err) {
    return hr_sql_first(sql, text, values, row, err) &&
           (*row || hr_sql_fail_damaged(sql, "a row is missing", err));
}

bool hr_sql_run(hr_sql *sql, const char *text, const hr_sql_value *values, hr_error *err) {
    sqlite3_stmt *row;
    return hr_sql_first(sql, text, values, &row, err);
}

bool hr_sql_begin(hr_sql *sql, hr_sql_mode mode, hr_error *err) {
    sql->cut_off = false;
    if (mode == HR_SQL_READ)
        return hr_sql_run(sql, "BEGIN", NULL, err);
    if (sqlite3_db_readonly(sql->db, "main"))
        return hr_fail(err, "cannot write %s: it was opened read-only", sql->path.text);
    bool synced = mode == HR_SQL_WRITE_SYNCED;
    const char *level = synced ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL";
    if (synced != sql->syncs_commits && !hr_sql_script(sql, level, err))
        return false;
    sql->syncs_commits = synced;
    take_turn(sql);
    return hr_sql_run(sql, "BEGIN IMMEDIATE", NULL, err);
}

static bool commit(hr_sql *sql, hr_error *err) {
    sqlite3_stmt *statement;
    if (!prepare(sql, "COMMIT", &statement, err))
        return false;
    errno = 0;
    // A synced commit may pad the log with frames, and syncs between them.
    int code = sql->has_turn && !sql->syncs_commits ? hr_sql_step_gathered(statement)
                                                    : sqlite3_step(statement);
    return code == SQLITE_DONE || check(sql, code, err);
}

bool hr_sql_end_quickly(hr_sql *sql, bool ok, hr_error *err) {
    // A statement left on a row would hold on to its snapshot.
    for (size_t i = 0; i < sql->count; i++)
        if (sqlite3_stmt_busy(sql->prepared[i].statement))
            sqlite3_reset(sql->prepared[i].statement);
    ok = ok && commit(sql, err);
    if (!sqlite3_get_autocommit(sql->db))
        sqlite3_exec(sql->db, "ROLLBACK", NULL, NULL, NULL);
    end_turn(sql);
    return ok;
}

// The commit stands even if this fails, and a later one will try again.
void hr_sql_tend_log(hr_sql *sql) {
    if (sql->log_is_due)
        move_log(sql, SQLITE_CHECKPOINT_RESTART);
    sql->log_is_due = false;
}

bool hr_sql_end(hr_sql *sql, bool ok, hr_error *err) {
    ok = hr_sql_end_quickly(sql, ok, err);
    hr_sql_tend_log(sql);
    return ok;
}
