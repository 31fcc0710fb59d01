// scripts/check-threads also runs this under ThreadSanitizer.
#include "search/cache.h"
#include "search/games.h"

#include <pthread.h>
#include <time.h>

enum { THREADS = 4, KEYS = 40 };

typedef struct {
    void *shared;
    int index, count;
} job;

// Returns the sum of the counts.
static int run_threads(void *(*work)(void *), void *shared) {
    pthread_t threads[THREADS];
    job jobs[THREADS];
    for (int i = 0; i < THREADS; i++) {
        jobs[i] = (job){.shared = shared, .index = i};
        require(pthread_create(&threads[i], NULL, work, &jobs[i]) == 0);
    }
    int sum = 0;
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        sum += jobs[i].count;
    }
    return sum;
}

// Sleeps now and then, so that the threads mingle even on one core.
static float guess_slowly(const position *at, float *logits) {
    if (at->key % 64 == 0)
        nanosleep(&(struct timespec){.tv_nsec = 1000}, NULL);
    return guess(at, logits);
}

static void *search_along(void *argument) {
    job *self = argument;
    self->count = run_search(self->shared, guess_slowly, 1 + self->index);
    return NULL;
}

static void threads_share_a_tree(void **state) {
    (void)state;
    enum { VISITS = 1000 };
    for (int i = 0; i < 8; i++) {
        bool gumbel = i & 1, cramped = i & 2, ends = i & 4;
        hr_search *search = open_search(ends ? &noughts : &endless, cramped ? 100 : 4 * VISITS,
                                        (position){.key = (uint64_t)i});
        hr_search_options options =
            hr_search_defaults(gumbel ? HR_SEARCH_GUMBEL : HR_SEARCH_PUCT, VISITS);
        options.explore = true;
        for (int turn = 0; turn < 4; turn++) {
            hr_move_report moves[MOVES];
            hr_search_begin(search, &options);
            int kept = hr_search_results(search, moves).visits;
            int evaluations = run_threads(search_along, search);
            check_tree(search);
            hr_search_report report = hr_search_results(search, moves);
            if (!ends) {
                assert_int_equal(report.visits, kept + evaluations);
                assert_int_equal(report.full, cramped);
            }
            if (!report.full)
                assert_int_equal(report.visits, VISITS + (gumbel ? hr_max(kept, 1) : 0));
            hr_search_advance(search, moves[0].move);
        }
        hr_search_close(search);
    }
}

// Counts the entries that came back torn, or under another's key.
static void *use_cache(void *argument) {
    job *self = argument;
    hr_random random = {(uint64_t)self->index};
    for (int i = 0; i < 20000; i++) {
        position at = {.key = hr_random_next(&random) % KEYS};
        float logits[MOVES], value = guess(&at, logits), found[MOVES], found_value;
        if (!hr_eval_cache_find(self->shared, at.key, found, &found_value)) {
            hr_eval_cache_store(self->shared, at.key, logits, value);
            continue;
        }
        for (int move = 0; move < MOVES; move++)
            self->count += found[move] != logits[move] || found_value != value;
    }
    return NULL;
}

static void threads_share_a_cache(void **state) {
    (void)state;
    hr_eval_cache *cache;
    assert_ok(hr_eval_cache_open(&cache, MOVES, 1024, &test_error));
    assert_int_equal(run_threads(use_cache, cache), 0);
    hr_eval_cache_close(cache);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_share_a_tree),
        cmocka_unit_test(threads_share_a_cache),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
