// A connection to a SQLite file on which untrusted statements can only read, and only for so long.
#ifndef HR_ENV_SQL_CONNECTION_H
#define HR_ENV_SQL_CONNECTION_H

#include "base/error.h"

#include <sqlite3.h>
#include <stdatomic.h>

enum { HR_SQL_GUARDS = 5 };

typedef struct hr_sql_connection hr_sql_connection;

typedef struct {
    hr_sql_connection *connection;
    sqlite3_stmt *call;
} hr_sql_guard;

// It must not move while it is open.
struct hr_sql_connection {
    sqlite3 *db;
    sqlite3 *scratch; // runs the functions that `db` has under guard
    hr_sql_guard guards[HR_SQL_GUARDS];
    double deadline;
    const atomic_bool *abandoned;
};

// Statements are interrupted after `seconds`, or once *abandoned, which may be NULL, is set.
// Close it even after a failure.
bool hr_sql_connect(hr_sql_connection *connection, const char *path, double seconds,
                    const atomic_bool *abandoned, hr_error *err);
void hr_sql_disconnect(hr_sql_connection *connection);

#endif
