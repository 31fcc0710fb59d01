#include "base/memory.h"
#include "support/support.h"

#include <string.h>

static const size_t sizes[] = {1, 0, 63, 64, 65, 4096, 100003};

static void buffers_are_zeroed_aligned_and_apart(void **state) {
    (void)state;
    hr_arena arena = {0};
    for (size_t i = 0; i < HR_COUNT(sizes); i++)
        assert_null(hr_arena_take(&arena, sizes[i], 3));
    size_t measured = arena.used;
    assert_ok(hr_arena_allocate(&arena, &test_error));
    for (size_t i = 0; i < HR_COUNT(sizes); i++) {
        uint8_t *bytes = hr_arena_take(&arena, sizes[i], 3);
        require(bytes && (uintptr_t)bytes % 64 == 0);
        require(bytes + 3 * sizes[i] <= arena.base + arena.size);
        for (size_t j = 0; j < 3 * sizes[i]; j++)
            require(bytes[j] == 0);
        memset(bytes, 0xff, 3 * sizes[i]);
    }
    assert_int_equal(arena.used, measured);
    hr_arena_free(&arena);
    hr_arena_free(&arena);
}

static void a_size_that_overflows_is_refused(void **state) {
    (void)state;
    static const size_t counts[] = {SIZE_MAX, SIZE_MAX / 8 + 2, SIZE_MAX / 8, SIZE_MAX / 64};
    for (size_t i = 0; i < HR_COUNT(counts); i++) {
        hr_arena arena = {0};
        hr_arena_take(&arena, 1, 8);
        for (int repeat = 0; repeat < 8; repeat++)
            hr_arena_take(&arena, counts[i], 8);
        hr_arena_take(&arena, 1, 8);
        assert_fails(hr_arena_allocate(&arena, &test_error), "GiB of memory");
        hr_arena_free(&arena);
    }
}

static void knows_how_much_is_available(void **state) {
    (void)state;
    assert_in_range(hr_memory_available(), 1 << 20, (size_t)1 << 50);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(buffers_are_zeroed_aligned_and_apart),
        cmocka_unit_test(a_size_that_overflows_is_refused),
        cmocka_unit_test(knows_how_much_is_available),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
