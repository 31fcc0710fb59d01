#include "base/pool.h"
#include "support/support.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <time.h>

enum { MOST_THREADS = 5, MOST_CHUNKS = 23, JOBS = 120 };
static const int thread_counts[] = {1, 2, 3, MOST_THREADS};

// Chunks only count faults, since cmocka can fail on the main thread alone.
typedef struct {
    hr_team *team;
    atomic_int *computing; // shared by the roles
    bool stays_in;
    atomic_int in_use[MOST_THREADS];
    int runs[MOST_CHUNKS]; // plain, so that ThreadSanitizer checks how jobs are ordered
    atomic_int wrong_runs, wrong_threads, crowded;
} role;

static void nap(long microseconds) {
    nanosleep(&(struct timespec){.tv_nsec = microseconds * 1000}, NULL);
}

static void watch_chunk(void *context, int chunk, int thread) {
    role *self = context;
    int threads = hr_team_threads(self->team);
    if (thread < 0 || thread >= threads) {
        self->wrong_threads++;
        return;
    }
    self->wrong_threads += self->in_use[thread]++ > 0;
    self->crowded += ++*self->computing > threads;
    self->runs[chunk]++;
    if (chunk % 4 == 0) // so that chunks overlap even on one core
        nap(20);
    --*self->computing;
    self->in_use[thread]--;
}

static void *play(void *argument) {
    role *self = argument;
    if (self->stays_in)
        hr_team_enter(self->team);
    for (int job = 0; job < JOBS; job++) {
        int count = job * 7 % (MOST_CHUNKS + 1);
        hr_team_run(self->team, count, watch_chunk, self);
        for (int chunk = 0; chunk < MOST_CHUNKS; chunk++) {
            self->wrong_runs += self->runs[chunk] != (chunk < count);
            self->runs[chunk] = 0;
        }
        if (!self->stays_in && job % 2)
            nap(50);
    }
    if (self->stays_in)
        hr_team_leave(self->team);
    return NULL;
}

static void check_role(role *self) {
    assert_int_equal(self->wrong_runs, 0);
    assert_int_equal(self->wrong_threads, 0);
    assert_int_equal(self->crowded, 0);
}

static void three_roles_run_each_chunk_once_within_the_threads(void **state) {
    (void)state;
    for (size_t i = 0; i < 2 * HR_COUNT(thread_counts); i++) {
        hr_pool *pool;
        assert_ok(hr_pool_open(&pool, thread_counts[i / 2], -1, &test_error));
        atomic_int computing = 0;
        role first = {.team = hr_pool_team(pool, 0), .computing = &computing, .stays_in = i % 2};
        role second = {.team = hr_pool_team(pool, 1), .computing = &computing};
        role third = {.team = hr_pool_team(pool, 2), .computing = &computing};
        pthread_t others[2];
        require(pthread_create(&others[0], NULL, play, &second) == 0);
        require(pthread_create(&others[1], NULL, play, &third) == 0);
        play(&first);
        pthread_join(others[0], NULL);
        pthread_join(others[1], NULL);
        hr_pool_close(pool);
        check_role(&first);
        check_role(&second);
        check_role(&third);
    }
}

typedef struct {
    int expected;
    atomic_int arrived, gave_up;
} meeting;

static void meet(void *context, int chunk, int thread) {
    (void)chunk, (void)thread;
    meeting *all = context;
    all->arrived++;
    for (int naps = 0; all->arrived < all->expected && !all->gave_up; naps++) {
        all->gave_up += naps > 100000;
        nap(100);
    }
}

static void a_lone_role_gets_every_thread_even_after_they_slept(void **state) {
    (void)state;
    for (size_t i = 0; i < HR_COUNT(thread_counts); i++) {
        hr_pool *pool;
        assert_ok(hr_pool_open(&pool, thread_counts[i], -1, &test_error));
        for (int round = 0; round < 4; round++) {
            meeting all = {.expected = thread_counts[i]};
            hr_team_run(hr_pool_team(pool, round % 3), all.expected, meet, &all);
            assert_int_equal(all.gave_up, 0);
            nap(round * 5000L);
        }
        hr_pool_close(pool);
    }
}

static void mark(void *context, int chunk, int thread) {
    (void)chunk, (void)thread;
    *(atomic_bool *)context = true;
}

static atomic_bool second_ran;

static void *run_once(void *team) {
    hr_team_run(team, 1, mark, &second_ran);
    return NULL;
}

static void a_role_that_never_leaves_still_shares_one_core(void **state) {
    (void)state;
    hr_pool *pool;
    assert_ok(hr_pool_open(&pool, 1, -1, &test_error));
    hr_team *team = hr_pool_team(pool, 0);
    hr_team_enter(team);
    pthread_t other;
    require(pthread_create(&other, NULL, run_once, hr_pool_team(pool, 1)) == 0);
    atomic_bool unused;
    for (int naps = 0; !second_ran && naps < 10000; naps++) {
        hr_team_run(team, 1, mark, &unused);
        nap(1000);
    }
    bool ran_meanwhile = second_ran;
    hr_team_leave(team);
    pthread_join(other, NULL);
    hr_pool_close(pool);
    require(ran_meanwhile);
}

static void count_cores(void *context, int chunk, int thread) {
    (void)chunk, (void)thread;
    *(int *)context = hr_core_count();
}

static void keeps_to_its_cores_only_if_they_exist(void **state) {
    (void)state;
    cpu_set_t before;
    require(sched_getaffinity(0, sizeof before, &before) == 0);
    int all = hr_core_count();
    const int first_cores[] = {CPU_COUNT(&before), CPU_COUNT(&before) - 1}, expected[] = {all, 1};
    for (int i = 0; i < 2; i++) {
        hr_pool *pool;
        int cores = 0;
        assert_ok(hr_pool_open(&pool, 1, first_cores[i], &test_error));
        hr_team_run(hr_pool_team(pool, 0), 1, count_cores, &cores);
        hr_team_unpin(hr_pool_team(pool, 0));
        hr_pool_close(pool);
        assert_int_equal(hr_core_count(), all);
        assert_int_equal(cores, expected[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(three_roles_run_each_chunk_once_within_the_threads),
        cmocka_unit_test(a_lone_role_gets_every_thread_even_after_they_slept),
        cmocka_unit_test(a_role_that_never_leaves_still_shares_one_core),
        cmocka_unit_test(keeps_to_its_cores_only_if_they_exist),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
