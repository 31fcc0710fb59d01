// How the writers of one SQLite file take turns and share syncs, through a small file that they all
// map. SQLite's lock can only be polled, which is neither fair nor quick. That lock still decides:
// whoever waits here for a process that died or froze goes on to it after a moment.
#ifndef HR_STORE_SQL_TURNS_H
#define HR_STORE_SQL_TURNS_H

#include "base/error.h"

#include <stdatomic.h>

typedef struct hr_sql_turns hr_sql_turns;

// Makes the file if it is missing. Nothing in it needs to outlive its users.
bool hr_sql_turns_open(hr_sql_turns **out, const char *path, hr_error *err);
// NULL is allowed.
void hr_sql_turns_close(hr_sql_turns *turns);

// Turns go nearly in the order of arrival, the urgent ones first.
void hr_sql_turns_enter(hr_sql_turns *turns, bool urgent);
void hr_sql_turns_leave(hr_sql_turns *turns);

// Notes a mark, such as the size of the log. True if it is above the one noted last.
bool hr_sql_turns_pass_mark(hr_sql_turns *turns, int mark);

// Returns once an fdatasync that began after the call has succeeded, by any process. All must name
// the same file. On failure errno says why.
bool hr_sql_turns_sync(hr_sql_turns *turns, int fd);

#endif
