#include "base/pool.h"

#include "base/clock.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TEAMS = 3, CACHE_LINE = 64, SPINS_BEFORE_YIELD = 2000, SPINS_BEFORE_SLEEP = 4000 };

// How long a role keeps a core while another waits for one.
static const double time_slice_s = 0.05;

struct hr_team {
    // Counts down, so that a worker's late claim either fails or belongs to the next job.
    _Alignas(CACHE_LINE) atomic_int unclaimed;
    atomic_int unfinished;
    int count;
    hr_chunk_fn *run;
    void *context;
    _Alignas(CACHE_LINE) hr_pool *pool;
    int depth;
    double entered_at;
    bool placed;
    pthread_t placed_thread;
};

typedef struct {
    hr_pool *pool;
    int index;
    bool asleep; // under the pool's lock
    pthread_t thread;
} worker;

struct hr_pool {
    hr_team teams[TEAMS];
    int threads, started;
    worker *workers;
    bool has_cores;
    cpu_set_t cores, allowed;
    pthread_mutex_t lock;
    pthread_cond_t work_came, roles_changed;
    unsigned tickets_issued, tickets_served;
    atomic_int active_roles, queued_roles, sleepers;
    atomic_bool closing;
};

static int quota_in_cores(void) {
    char text[64] = "";
    FILE *file = fopen("/sys/fs/cgroup/cpu.max", "re");
    if (!file)
        return HR_MAX_THREADS;
    char *rest = fgets(text, sizeof text, file);
    fclose(file);
    long quota = rest ? strtol(text, &rest, 10) : 0, period = rest ? strtol(rest, NULL, 10) : 0;
    if (quota <= 0 || period <= 0 || quota / period >= HR_MAX_THREADS)
        return HR_MAX_THREADS;
    return (int)((quota + period - 1) / period);
}

int hr_core_count(void) {
    cpu_set_t allowed;
    int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    int quota = quota_in_cores();
    return cores < quota ? cores : quota;
}

static void choose_cores(hr_pool *pool, int first) {
    if (first < 0 || sched_getaffinity(0, sizeof pool->allowed, &pool->allowed) != 0)
        return;
    for (int core = 0, rank = 0; core < CPU_SETSIZE; core++) {
        if (!CPU_ISSET(core, &pool->allowed))
            continue;
        if (rank >= first && rank < first + pool->threads)
            CPU_SET(core, &pool->cores);
        rank++;
    }
    pool->has_cores = CPU_COUNT(&pool->cores) == pool->threads;
}

static void keep_to_cores(const hr_pool *pool) {
    if (pool->has_cores)
        pthread_setaffinity_np(pthread_self(), sizeof pool->cores, &pool->cores);
}

static void relax(int spins) {
    if (spins >= SPINS_BEFORE_YIELD) {
        sched_yield();
        return;
    }
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static bool run_one_chunk(hr_team *team, int thread) {
    if (atomic_load_explicit(&team->unclaimed, memory_order_relaxed) <= 0)
        return false;
    int left = atomic_fetch_sub(&team->unclaimed, 1);
    if (left <= 0)
        return false;
    team->run(team->context, team->count - left, thread);
    atomic_fetch_sub(&team->unfinished, 1);
    return true;
}

// Workers start at different teams, so that no role has them all.
static bool help_any_team(const worker *self) {
    for (int i = 0; i < TEAMS; i++)
        if (run_one_chunk(&self->pool->teams[(self->index + i) % TEAMS], self->index))
            return true;
    return false;
}

static bool has_work(hr_pool *pool) {
    for (int i = 0; i < TEAMS; i++)
        if (atomic_load(&pool->teams[i].unclaimed) > 0)
            return true;
    return false;
}

static bool has_core(const worker *self) {
    return self->index + atomic_load(&self->pool->active_roles) <= self->pool->threads;
}

static void sleep_until_useful(worker *self) {
    hr_pool *pool = self->pool;
    pthread_mutex_lock(&pool->lock);
    self->asleep = true;
    if (!has_core(self)) {
        pthread_cond_broadcast(&pool->roles_changed);
        while (!has_core(self) && !atomic_load(&pool->closing))
            pthread_cond_wait(&pool->roles_changed, &pool->lock);
    } else {
        atomic_fetch_add(&pool->sleepers, 1);
        if (!has_work(pool) && !atomic_load(&pool->closing))
            pthread_cond_wait(&pool->work_came, &pool->lock);
        atomic_fetch_sub(&pool->sleepers, 1);
    }
    self->asleep = false;
    pthread_mutex_unlock(&pool->lock);
}

static void *work(void *argument) {
    worker *self = argument;
    hr_pool *pool = self->pool;
    keep_to_cores(pool);
    for (int spins = 0; !atomic_load(&pool->closing);) {
        if (!has_core(self) || spins >= SPINS_BEFORE_SLEEP) {
            sleep_until_useful(self);
            spins = 0;
        } else if (help_any_team(self)) {
            spins = 0;
        } else {
            relax(spins++);
        }
    }
    return NULL;
}

bool hr_pool_open(hr_pool **out, int threads, int first_core, hr_error *err) {
    hr_pool *pool = *out = aligned_alloc(CACHE_LINE, sizeof *pool);
    if (!pool)
        return hr_no_memory(err);
    memset(pool, 0, sizeof *pool);
    pool->threads = threads;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->work_came, NULL);
    pthread_cond_init(&pool->roles_changed, NULL);
    for (int i = 0; i < TEAMS; i++)
        pool->teams[i].pool = pool;
    choose_cores(pool, first_core);
    pool->workers = calloc((size_t)threads, sizeof *pool->workers);
    while (pool->workers && pool->started < threads - 1) {
        worker *next = &pool->workers[pool->started];
        *next = (worker){.pool = pool, .index = pool->started + 1};
        if (pthread_create(&next->thread, NULL, work, next) != 0)
            break;
        pool->started++;
    }
    if (pool->workers && pool->started == threads - 1)
        return true;
    hr_pool_close(pool);
    *out = NULL;
    return hr_fail(err, "cannot start %d threads; ask for fewer with --threads", threads);
}

void hr_pool_close(hr_pool *pool) {
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    atomic_store(&pool->closing, true);
    pthread_cond_broadcast(&pool->work_came);
    pthread_cond_broadcast(&pool->roles_changed);
    pthread_mutex_unlock(&pool->lock);
    for (int i = 0; i < pool->started; i++)
        pthread_join(pool->workers[i].thread, NULL);
    pthread_cond_destroy(&pool->work_came);
    pthread_cond_destroy(&pool->roles_changed);
    pthread_mutex_destroy(&pool->lock);
    free(pool->workers);
    free(pool);
}

hr_team *hr_pool_team(hr_pool *pool, int index) {
    return &pool->teams[index];
}

int hr_team_threads(const hr_team *team) {
    return team->pool->threads;
}

// Each role after the first takes the core of one of the last workers, which may have a chunk to
// finish.
static bool has_displaced_worker(const hr_pool *pool) {
    for (int i = pool->started - 1; i >= 0 && !has_core(&pool->workers[i]); i--)
        if (!pool->workers[i].asleep)
            return true;
    return false;
}

// Tickets keep the order of arrival, so a role that leaves and enters again goes to the back.
static void take_core(hr_team *team) {
    hr_pool *pool = team->pool;
    pthread_mutex_lock(&pool->lock);
    unsigned ticket = pool->tickets_issued++;
    atomic_fetch_add(&pool->queued_roles, 1);
    while (ticket != pool->tickets_served || atomic_load(&pool->active_roles) == pool->threads)
        pthread_cond_wait(&pool->roles_changed, &pool->lock);
    atomic_fetch_sub(&pool->queued_roles, 1);
    pool->tickets_served++;
    atomic_fetch_add(&pool->active_roles, 1);
    if (atomic_load(&pool->queued_roles) > 0)
        pthread_cond_broadcast(&pool->roles_changed);
    while (has_displaced_worker(pool))
        pthread_cond_wait(&pool->roles_changed, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
    team->entered_at = hr_now();
}

static void give_core(hr_team *team) {
    hr_pool *pool = team->pool;
    pthread_mutex_lock(&pool->lock);
    atomic_fetch_sub(&pool->active_roles, 1);
    pthread_cond_broadcast(&pool->roles_changed);
    pthread_mutex_unlock(&pool->lock);
}

void hr_team_enter(hr_team *team) {
    if (team->depth++ > 0)
        return;
    if (!team->placed || !pthread_equal(team->placed_thread, pthread_self())) {
        keep_to_cores(team->pool);
        team->placed = true;
        team->placed_thread = pthread_self();
    }
    take_core(team);
}

void hr_team_leave(hr_team *team) {
    if (--team->depth == 0)
        give_core(team);
}

void hr_team_unpin(hr_team *team) {
    if (team->pool->has_cores)
        pthread_setaffinity_np(pthread_self(), sizeof team->pool->allowed, &team->pool->allowed);
    team->placed = false;
}

static void share_job(hr_team *team, int count, hr_chunk_fn *run, void *context) {
    hr_pool *pool = team->pool;
    team->count = count;
    team->run = run;
    team->context = context;
    atomic_store_explicit(&team->unfinished, count, memory_order_relaxed);
    atomic_store(&team->unclaimed, count);
    if (atomic_load(&pool->sleepers) > 0) {
        pthread_mutex_lock(&pool->lock);
        pthread_cond_broadcast(&pool->work_came);
        pthread_mutex_unlock(&pool->lock);
    }
    while (run_one_chunk(team, 0))
        continue;
    for (int spins = 0; atomic_load(&team->unfinished) > 0; spins += spins < SPINS_BEFORE_YIELD)
        relax(spins);
}

void hr_team_run(hr_team *team, int count, hr_chunk_fn *run, void *context) {
    hr_team_enter(team);
    if (atomic_load(&team->pool->queued_roles) > 0 && hr_now() > team->entered_at + time_slice_s) {
        give_core(team);
        take_core(team);
    }
    if (count == 1)
        run(context, 0, 0);
    else if (count > 1)
        share_job(team, count, run, context);
    hr_team_leave(team);
}
