// One untrusted query, with its result as text for a model. Safe from any thread.
#ifndef HR_ENV_SQL_QUERY_H
#define HR_ENV_SQL_QUERY_H

#include "base/file.h"

#include <stdatomic.h>

typedef struct {
    hr_path path;
    double seconds;
    int64_t max_rows; // that are shown
} hr_sql_database;

// Start from the first member, and free `text`.
typedef struct {
    bool read_all; // goes on past the rows that are shown, for the hashes
    hr_buf text;   // the table, a lone value, or what was wrong with the query
    bool ran, is_one_value;
    uint64_t ordered_hash, unordered_hash; // of the rows' values, without the columns' names
} hr_sql_result;

// Fails only for trouble with the database or memory. `abandoned` may be NULL.
bool hr_sql_query(const hr_sql_database *database, const char *sql, size_t size,
                  const atomic_bool *abandoned, hr_sql_result *result, hr_error *err);
// Appends the statements that made its tables and views, one a line.
bool hr_sql_schema(const hr_sql_database *database, hr_buf *schema, hr_error *err);
// Whether the statement itself has an ORDER BY, and not only a subquery or a window of it.
bool hr_sql_is_ordered(const char *sql);

#endif
