#include "env/sql/connection.h"

#include "base/clock.h"
#include "base/file.h"
#include "net/http.h"

#include <string.h>
#include <unistd.h>

enum { MOST_VALUE_BYTES = 1 << 20, MOST_PATTERN_BYTES = 256, STEPS_BETWEEN_CHECKS = 100 };

static bool is_among(const char *name, const char *const *names) {
    while (*names && sqlite3_stricmp(name, *names) != 0)
        names++;
    return *names != NULL;
}

static int authorize(void *unused, int action, const char *first, const char *second,
                     const char *database, const char *trigger) {
    static const char *const pragmas[] = {"table_info",   "table_xinfo", "table_list",
                                          "index_list",   "index_info",  "foreign_key_list",
                                          "data_version", NULL};
    static const char *const unsafe_functions[] = {"load_extension", "fts3_tokenizer", NULL};
    (void)unused, (void)database, (void)trigger;
    bool allowed = action == SQLITE_SELECT || action == SQLITE_READ || action == SQLITE_RECURSIVE ||
                   (action == SQLITE_PRAGMA && is_among(first, pragmas)) ||
                   (action == SQLITE_FUNCTION && !is_among(second, unsafe_functions)) ||
                   // SQLite asks this when it sets up a virtual table, such as json_each.
                   (action == SQLITE_UPDATE && strcmp(first, "sqlite_master") == 0);
    return allowed ? SQLITE_OK : SQLITE_DENY;
}

static int is_over(void *opaque) {
    const hr_sql_connection *connection = opaque;
    return hr_now() > connection->deadline ||
           (connection->abandoned && atomic_load(connection->abandoned));
}

static int await_writer(void *connection, int tries) {
    (void)tries;
    hr_sleep(0.005);
    return !is_over(connection);
}

// These take time in the product of their arguments' lengths, and nothing interrupts a function.
static const struct {
    const char *name, *call;
    int arguments;
} guarded[HR_SQL_GUARDS] = {
    {"trim", "SELECT trim(?, ?)", 2},          {"ltrim", "SELECT ltrim(?, ?)", 2},
    {"rtrim", "SELECT rtrim(?, ?)", 2},        {"instr", "SELECT instr(?, ?)", 2},
    {"replace", "SELECT replace(?, ?, ?)", 3},
};

static int prepare_guard(hr_sql_guard *guard) {
    hr_sql_connection *connection = guard->connection;
    int status = connection->scratch ? SQLITE_OK : sqlite3_open(":memory:", &connection->scratch);
    if (status != SQLITE_OK || guard->call)
        return status;
    sqlite3_limit(connection->scratch, SQLITE_LIMIT_LENGTH, MOST_VALUE_BYTES);
    return sqlite3_prepare_v2(connection->scratch, guarded[guard - connection->guards].call, -1,
                              &guard->call, NULL);
}

static void call_guarded(sqlite3_context *context, int count, sqlite3_value **arguments) {
    hr_sql_guard *guard = sqlite3_user_data(context);
    int status = is_over(guard->connection) ? SQLITE_INTERRUPT : prepare_guard(guard);
    for (int i = 0; status == SQLITE_OK && i < count; i++)
        status = sqlite3_bind_value(guard->call, i + 1, arguments[i]);
    double work = (double)sqlite3_value_bytes(arguments[0]) * sqlite3_value_bytes(arguments[1]);
    if (status == SQLITE_OK)
        status = work > (double)MOST_VALUE_BYTES * MOST_PATTERN_BYTES ? SQLITE_TOOBIG
                                                                      : sqlite3_step(guard->call);
    if (status == SQLITE_ROW)
        sqlite3_result_value(context, sqlite3_column_value(guard->call, 0));
    else
        sqlite3_result_error_code(context, status);
    sqlite3_reset(guard->call);
}

static int restrict_to_reading(hr_sql_connection *connection) {
    sqlite3 *db = connection->db;
    int status = sqlite3_db_config(db, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    for (int i = 0; status == SQLITE_OK && i < HR_SQL_GUARDS; i++) {
        connection->guards[i].connection = connection;
        status = sqlite3_create_function(db, guarded[i].name, guarded[i].arguments,
                                         SQLITE_UTF8 | SQLITE_DETERMINISTIC | SQLITE_INNOCUOUS,
                                         &connection->guards[i], call_guarded, NULL, NULL);
    }
    sqlite3_limit(db, SQLITE_LIMIT_ATTACHED, 0);
    sqlite3_limit(db, SQLITE_LIMIT_LENGTH, MOST_VALUE_BYTES);
    sqlite3_limit(db, SQLITE_LIMIT_LIKE_PATTERN_LENGTH, MOST_PATTERN_BYTES);
    sqlite3_progress_handler(db, STEPS_BETWEEN_CHECKS, is_over, connection);
    return status == SQLITE_OK ? sqlite3_set_authorizer(db, authorize, NULL) : status;
}

static int open_file(hr_sql_connection *connection, const char *path, const char *parameters) {
    hr_buf uri = {0};
    hr_buf_puts(&uri, path[0] == '/' ? "file://" : "file:");
    hr_url_append(&uri, path, "/");
    hr_buf_puts(&uri, parameters);
    sqlite3_close(connection->db);
    connection->db = NULL;
    int status = uri.failed ? SQLITE_NOMEM
                            : sqlite3_open_v2(uri.data, &connection->db,
                                              SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, NULL);
    hr_buf_free(&uri);
    if (status != SQLITE_OK)
        return status;
    sqlite3_busy_handler(connection->db, await_writer, connection);
    return sqlite3_exec(connection->db,
                        "PRAGMA query_only = 1; SELECT 1 FROM sqlite_master LIMIT 1", NULL, NULL,
                        NULL);
}

bool hr_sql_connect(hr_sql_connection *connection, const char *path, double seconds,
                    const atomic_bool *abandoned, hr_error *err) {
    *connection = (hr_sql_connection){.deadline = hr_now() + seconds, .abandoned = abandoned};
    if (access(path, R_OK) != 0)
        return hr_reject_errno(err, "cannot read %s", path);
    int status = open_file(connection, path, "");
    // A file in WAL mode needs a log beside it, which a folder that is read-only cannot take.
    if ((status == SQLITE_CANTOPEN || status == SQLITE_READONLY) &&
        access(hr_path_format("%s-wal", path).text, F_OK) != 0)
        status = open_file(connection, path, "?immutable=1");
    if (status == SQLITE_NOTADB)
        return hr_reject(
            err,
            "%s is not a SQLite database; from SQL text, make one with `sqlite3 my.db < my.sql`",
            path);
    if (status == SQLITE_OK)
        status = restrict_to_reading(connection);
    return status == SQLITE_OK ||
           hr_reject(err, "cannot read %s: %s", path, sqlite3_errstr(status));
}

void hr_sql_disconnect(hr_sql_connection *connection) {
    sqlite3_close(connection->db);
    for (int i = 0; i < HR_SQL_GUARDS; i++)
        sqlite3_finalize(connection->guards[i].call);
    sqlite3_close(connection->scratch);
}
