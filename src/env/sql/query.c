#include "env/sql/query.h"

#include "base/random.h"
#include "base/utf8.h"
#include "env/sql/connection.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

enum { MOST_TEXT_BYTES = 1 << 20, MOST_CELL_BYTES = 2000 };

static void append_value(hr_buf *text, sqlite3_stmt *statement, int column) {
    int type = sqlite3_column_type(statement, column);
    if (type == SQLITE_NULL) {
        hr_buf_puts(text, "NULL");
    } else if (type == SQLITE_BLOB) {
        hr_buf_printf(text, "[blob of %d bytes]", sqlite3_column_bytes(statement, column));
    } else {
        const unsigned char *value = sqlite3_column_text(statement, column);
        size_t size = (size_t)sqlite3_column_bytes(statement, column);
        size_t shown = size < MOST_CELL_BYTES ? size : MOST_CELL_BYTES;
        shown -= hr_utf8_unfinished((const char *)value, shown);
        hr_buf_append(text, value, shown);
        if (shown < size)
            hr_buf_printf(text, "[value cut: %zu more bytes]", size - shown);
    }
}

// 2 equals 2.0, and sums in another order are equal too.
static uint64_t hash_value(sqlite3_stmt *statement, int column) {
    int type = sqlite3_column_type(statement, column);
    if (type == SQLITE_FLOAT) {
        char digits[40];
        double value = sqlite3_column_double(statement, column) + 0.0;
        int size = snprintf(digits, sizeof digits,
                            value == floor(value) && fabs(value) < 1e18 ? "%.0f" : "%.12g", value);
        return XXH3_64bits_withSeed(digits, (size_t)size, SQLITE_INTEGER);
    }
    const void *bytes = sqlite3_column_blob(statement, column);
    return XXH3_64bits_withSeed(bytes, (size_t)sqlite3_column_bytes(statement, column),
                                (uint64_t)type);
}

static void take_row(sqlite3_stmt *statement, bool shown, hr_sql_result *result) {
    uint64_t hash = 0;
    for (int i = 0; i < sqlite3_column_count(statement); i++) {
        // Reading a value as text can change its type, so the hash comes first.
        hash = hr_random_key(hash, hash_value(statement, i));
        if (shown && result->text.size < MOST_TEXT_BYTES) {
            hr_buf_puts(&result->text, i ? " | " : "\n");
            append_value(&result->text, statement, i);
        }
    }
    result->ordered_hash = hr_random_key(result->ordered_hash, hash);
    result->unordered_hash += hash;
}

static int read_rows(sqlite3_stmt *statement, int64_t max_rows, hr_sql_result *result) {
    hr_buf *text = &result->text;
    for (int i = 0; i < sqlite3_column_count(statement); i++)
        hr_buf_printf(text, "%s%.200s", i ? " | " : "", sqlite3_column_name(statement, i));
    size_t heading = text->size + 1;
    int64_t rows = 0;
    int status;
    while ((status = sqlite3_step(statement)) == SQLITE_ROW &&
           (++rows <= max_rows || result->read_all))
        take_row(statement, rows <= max_rows, result);
    result->is_one_value = rows == 1 && sqlite3_column_count(statement) == 1 && !text->failed;
    if (result->is_one_value) {
        memmove(text->data, text->data + heading, text->size - heading);
        hr_buf_truncate(text, text->size - heading);
    } else if (rows == 0) {
        hr_buf_truncate(text, 0);
        hr_buf_puts(text, "No rows.");
    } else if (rows > max_rows) {
        hr_buf_printf(text, "\n[rows cut: only the first %" PRId64 " are shown]", max_rows);
    }
    return status == SQLITE_ROW || status == SQLITE_DONE ? SQLITE_OK : status;
}

static bool has_statement(sqlite3 *db, const char *sql) {
    sqlite3_stmt *statement = NULL;
    bool found = sqlite3_prepare_v2(db, sql, -1, &statement, NULL) != SQLITE_OK || statement;
    sqlite3_finalize(statement);
    return found;
}

static void complain(hr_sql_result *result, const char *problem) {
    hr_buf_truncate(&result->text, 0);
    hr_buf_printf(&result->text, "Error: %.1000s", problem);
    result->is_one_value = false;
}

static void run(sqlite3 *db, const hr_sql_database *database, const char *sql,
                hr_sql_result *result) {
    sqlite3_stmt *statement = NULL;
    const char *rest;
    int status = sqlite3_prepare_v2(db, sql, -1, &statement, &rest);
    if (status == SQLITE_AUTH || (status == SQLITE_OK && !sqlite3_stmt_readonly(statement))) {
        complain(result, "the database is read-only. Use SELECT.");
    } else if (status == SQLITE_OK && (!statement || has_statement(db, rest))) {
        complain(result, "send exactly one statement.");
    } else if (status == SQLITE_OK &&
               (status = read_rows(statement, database->max_rows, result)) == SQLITE_OK) {
        result->ran = true;
    } else if (status == SQLITE_INTERRUPT) {
        complain(result, "the query took more than ");
        hr_buf_printf(&result->text, "%g s.", database->seconds);
    } else {
        complain(result, sqlite3_errmsg(db));
    }
    sqlite3_finalize(statement);
}

// A connection for each query leaves nothing of one episode for the next.
bool hr_sql_query(const hr_sql_database *database, const char *sql, size_t size,
                  const atomic_bool *abandoned, hr_sql_result *result, hr_error *err) {
    hr_sql_connection connection;
    bool ok = hr_sql_connect(&connection, database->path.text, database->seconds, abandoned, err);
    if (ok && strlen(sql) < size)
        complain(result, "the query holds a NUL character.");
    else if (ok)
        run(connection.db, database, sql, result);
    hr_sql_disconnect(&connection);
    return ok && hr_buf_check(&result->text, err);
}

static int append_statement(void *schema, int count, char **values, char **names) {
    (void)count, (void)names;
    hr_buf_printf(schema, "%s%s;", ((hr_buf *)schema)->size ? "\n" : "", values[0]);
    return 0;
}

bool hr_sql_schema(const hr_sql_database *database, hr_buf *schema, hr_error *err) {
    static const char sql[] = "SELECT sql FROM sqlite_master WHERE type IN ('table', 'view') "
                              "AND substr(name, 1, 7) <> 'sqlite_'";
    const char *path = database->path.text;
    hr_sql_connection connection;
    bool ok = hr_sql_connect(&connection, path, fmax(database->seconds, 10), NULL, err) &&
              (sqlite3_exec(connection.db, sql, append_statement, schema, NULL) == SQLITE_OK ||
               hr_reject(err, "cannot read %s: %s", path, sqlite3_errmsg(connection.db))) &&
              hr_buf_check(schema, err) &&
              (schema->size || hr_reject(err, "%s has no tables", path));
    hr_sql_disconnect(&connection);
    return ok;
}

static bool is_in_word(char c) {
    return isalnum((unsigned char)c) || c == '_' || c == '$' || (c & 0x80);
}

// Passes over a word, something quoted, a comment, or else one character.
static const char *token_end(const char *at) {
    static const char *const pairs[][2] = {{"'", "'"}, {"\"", "\""}, {"`", "`"},
                                           {"[", "]"}, {"--", "\n"}, {"/*", "*/"}};
    for (size_t i = 0; i < HR_COUNT(pairs); i++) {
        if (strncmp(at, pairs[i][0], strlen(pairs[i][0])) != 0)
            continue;
        const char *close = strstr(at + strlen(pairs[i][0]), pairs[i][1]);
        return close ? close + strlen(pairs[i][1]) : at + strlen(at);
    }
    const char *end = at;
    while (is_in_word(*end))
        end++;
    return end > at ? end : at + 1;
}

// ORDER is reserved, so it can be no bare name.
bool hr_sql_is_ordered(const char *sql) {
    int depth = 0;
    for (const char *end; *sql; sql = end) {
        end = token_end(sql);
        depth += (*sql == '(') - (*sql == ')');
        if (depth == 0 && end - sql == 5 && strncasecmp(sql, "order", 5) == 0)
            return true;
    }
    return false;
}
