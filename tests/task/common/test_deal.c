#include "support/compute.h"
#include "task/common/deal.h"

enum { MOST = 10, LONGEST = 12, TRIALS = 300 };

static int rows_between(const hr_packed_sequence *sequences, size_t first, size_t end, bool pairs) {
    int rows = 0;
    for (size_t i = first; i < end; i++)
        rows +=
            hr_packer_rows(&sequences[i], (pairs ? i % 2 : i > first) ? &sequences[i - 1] : NULL);
    return rows;
}

// The fewest rows that the busiest of three ranks can get.
static int best_of_three(const hr_packed_sequence *sequences, size_t count, bool pairs) {
    int best = MOST * LONGEST;
    for (size_t a = 0; a <= count; a += 1 + pairs)
        for (size_t b = a; b <= count; b += 1 + pairs)
            best = hr_min(best, hr_max(rows_between(sequences, 0, a, pairs),
                                       hr_max(rows_between(sequences, a, b, pairs),
                                              rows_between(sequences, b, count, pairs))));
    return best;
}

static void no_cuts_would_be_more_even(void **state) {
    (void)state;
    hr_random random = {1};
    for (int trial = 0; trial < TRIALS; trial++) {
        bool pairs = trial % 2;
        size_t count = (size_t)random_int(&random, 0, MOST / (1 + pairs)) * (1 + pairs);
        hr_packed_sequence sequences[MOST];
        for (size_t i = 0; i < count; i++)
            sequences[i] = (hr_packed_sequence){.tokens = random_tokens(&random, LONGEST, 2),
                                                .length = random_int(&random, 0, LONGEST),
                                                .index = (int32_t)i};
        if (!pairs)
            hr_packer_start(&(hr_packer){0}, sequences, count);
        int busiest = 0;
        size_t first = hr_deal_cut(sequences, count, pairs, 0, 3);
        assert_int_equal(first, 0);
        for (int rank = 1; rank <= 3; rank++) {
            size_t end = hr_deal_cut(sequences, count, pairs, rank, 3);
            require(first <= end && end <= count && !(pairs && end % 2));
            busiest = hr_max(busiest, rows_between(sequences, first, end, pairs));
            first = end;
        }
        assert_int_equal(first, count);
        assert_int_equal(busiest, best_of_three(sequences, count, pairs));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_cuts_would_be_more_even)};
    return cmocka_run_group_tests(tests, compute_setup, compute_teardown);
}
