#include "search/cache.h"
#include "search/games.h"

static void fill(hr_eval_cache *cache, uint64_t keys) {
    for (uint64_t key = 0; key < keys; key++) {
        float logits[MOVES], value = guess(&(position){.key = key}, logits);
        hr_eval_cache_store(cache, key, logits, value);
    }
}

static size_t count_known(hr_eval_cache *cache, uint64_t keys) {
    size_t known = 0;
    for (uint64_t key = 0; key < keys; key++) {
        float logits[MOVES], expected[MOVES], value;
        if (!hr_eval_cache_find(cache, key, logits, &value))
            continue;
        assert_near(value, guess(&(position){.key = key}, expected), 0);
        assert_memory_equal(logits, expected, sizeof logits);
        known++;
    }
    return known;
}

static void remembers_what_was_stored(void **state) {
    (void)state;
    hr_eval_cache *cache;
    assert_ok(hr_eval_cache_open(&cache, MOVES, 1 << 16, &test_error));
    assert_int_equal(count_known(cache, 200), 0);
    fill(cache, 100);
    assert_int_equal(count_known(cache, 200), 100);
    hr_eval_cache_close(cache);
}

static void keeps_to_its_size(void **state) {
    (void)state;
    for (size_t bytes = 0; bytes < 50000; bytes += 7000) {
        hr_eval_cache *cache;
        assert_ok(hr_eval_cache_open(&cache, MOVES, bytes, &test_error));
        fill(cache, 5000);
        size_t known = count_known(cache, 5000);
        require(bytes ? known <= bytes / 64 && known > bytes / 80 : known == 1);
        hr_eval_cache_close(cache);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(remembers_what_was_stored),
        cmocka_unit_test(keeps_to_its_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
