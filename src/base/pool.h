// One set of threads for all roles. A role computes through its team: its own thread, helped by
// whichever workers have a core to spare. So at most `threads` threads compute at any time.
#ifndef HR_BASE_POOL_H
#define HR_BASE_POOL_H

#include "base/error.h"

#include <stddef.h>

enum { HR_MAX_THREADS = 1024 };

typedef struct hr_pool hr_pool;
// Used by one thread at a time.
typedef struct hr_team hr_team;

// The cores that this process may use, within its container's quota.
int hr_core_count(void);

// With `first_core` of 0 or more, the pool and each thread that enters it keep to that many of the
// process's cores, starting there. With -1 the system places them.
bool hr_pool_open(hr_pool **out, int threads, int first_core, hr_error *err);
void hr_pool_close(hr_pool *pool);

// A pool has teams 0 to 2, and owns them.
hr_team *hr_pool_team(hr_pool *pool, int index);
int hr_team_threads(const hr_team *team);

// A role is in the pool while it computes, and leaves before it waits, which lends its core to
// the others. Calls nest.
void hr_team_enter(hr_team *team);
void hr_team_leave(hr_team *team);
// Frees a thread that has left, and so the threads that it starts, from the pool's cores.
void hr_team_unpin(hr_team *team);

// `thread` is below hr_team_threads and differs between the chunks that run at once.
typedef void hr_chunk_fn(void *context, int chunk, int thread);
// Runs chunks 0 to count - 1 and returns when all are done.
void hr_team_run(hr_team *team, int count, hr_chunk_fn *run, void *context);

#endif
