// How the writers of one SQLite file take turns and share commits, through a file that they all
// map. SQLite's lock can only be polled, which is neither fair nor quick. That lock still decides:
// whoever waits here for a process that died or froze goes on to it after a moment.
#ifndef HR_STORE_SQL_TURNS_H
#define HR_STORE_SQL_TURNS_H

#include "base/buf.h"

#include <stdatomic.h>
#include <stdint.h>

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

// Errands. One process at a time leads, and does the errands of those who wait along with its own.
// An errand may be done twice, or once more within a second of its owner's end.

enum { HR_SQL_MOST_ERRANDS = 256, HR_SQL_MOST_ERRAND_BYTES = 128 << 10 };

typedef struct {
    const void *bytes;
    size_t size;
} hr_sql_part;

// Waits until a leader has done the errand that the parts make up, or else makes the caller the
// leader and returns true.
bool hr_sql_turns_lead(hr_sql_turns *turns, const hr_sql_part *parts, size_t count);
// Replaces `errand` with the one in that place, and returns its ticket, or 0 if there is none.
uint64_t hr_sql_turns_errand(hr_sql_turns *turns, int place, hr_buf *errand);
// Ends the lead. The owners of all other tickets go on waiting, or lead.
void hr_sql_turns_resign(hr_sql_turns *turns, const uint64_t *done, size_t count);

#endif
