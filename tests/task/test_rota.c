// The turns of a mix's entries, over random weights.
#include "base/random.h"
#include "support/support.h"
#include "task/agent/rota.h"

#include <math.h>
#include <string.h>

enum { CASES = 200, TURNS = 100 };

static size_t draw_weights(hr_random *random, double *weights) {
    size_t count = (size_t)hr_random_between(random, 1, hr_random_between(random, 2, HR_MAX_MIX));
    bool whole = hr_random_between(random, 0, 1);
    for (size_t i = 0; i < count; i++)
        weights[i] = whole ? (double)hr_random_between(random, 1, 4)
                           : pow(10, 12 * hr_random_uniform(random) - 6);
    return count;
}

static void each_turn_adds_one_to_the_share_of_its_entry(void **state) {
    (void)state;
    hr_random random = {1};
    for (int i = 0; i < CASES; i++) {
        double weights[HR_MAX_MIX], total = 0;
        int64_t walked[HR_MAX_MIX], shares[HR_MAX_MIX];
        size_t count = draw_weights(&random, weights);
        int64_t first = i % 2 ? hr_random_between(&random, 0, INT64_C(1) << 40) : 0;
        for (size_t j = 0; j < count; j++)
            total += weights[j];
        hr_rota_share_out(weights, count, first, walked);
        for (int64_t turn = first; turn < first + TURNS; turn++) {
            size_t next = hr_rota_share_out(weights, count, turn, shares);
            require(memcmp(shares, walked, count * sizeof *shares) == 0);
            walked[next]++;
            for (size_t j = 0; j < count; j++) {
                double share = weights[j] / total;
                assert_near((double)shares[j], (double)turn * share, 1 + share * (double)count / 2);
            }
        }
    }
}

static void light_entries_are_spread_out(void **state) {
    (void)state;
    const double weights[] = {1, 1, 1, 1, 12};
    int64_t shares[HR_COUNT(weights)];
    bool last_was_light = false;
    for (int64_t turn = 0; turn < TURNS; turn++) {
        bool light = weights[hr_rota_share_out(weights, HR_COUNT(weights), turn, shares)] == 1;
        require(!(light && last_was_light));
        last_was_light = light;
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_turn_adds_one_to_the_share_of_its_entry),
        cmocka_unit_test(light_entries_are_spread_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
