// SQLite writes each page of a commit to its log in two system calls. This joins them into few.
#ifndef HR_STORE_SQL_GATHER_H
#define HR_STORE_SQL_GATHER_H

#include <sqlite3.h>

// sqlite3_step for the COMMIT of a transaction that writes, in WAL mode.
int hr_sql_step_gathered(sqlite3_stmt *commit);

#endif
