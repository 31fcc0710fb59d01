// Named sums in the store.
#include "base/random.h"
#include "store/fixture.h"

#include <math.h>
#include <stdio.h>

static bool deliver_named(hr_store *store, int64_t id, const hr_named_sums *named) {
    hr_group_header header = plain_header(id, HR_VERDICT_NO_SIGNAL, HR_NO_VERSION);
    header.named = named;
    return hr_store_deliver(store, &header, NULL, 0, &test_error);
}

static hr_named_sums totals_of(hr_store *store) {
    hr_store_summary summary;
    hr_named_sums totals = {0};
    assert_ok(hr_store_summarize_named(store, &summary, &totals, &test_error));
    return totals;
}

static void each_group_counts_once_through_repeats_epochs_and_trimming(void **state) {
    (void)state;
    static const char *const names[] = {"a/b", "A/b", "a/b ", "1", "1.0", "'; --", "é", ""};
    hr_path folder = scratch_folder();
    hr_store *store = start_run(folder.text);
    hr_random random = {3};
    hr_named_sums expected = {0}, given = {0};
    for (int round = 0; round < 100; round++) {
        int64_t id = claim_id(store);
        given.count = 0;
        for (int64_t i = hr_random_between(&random, 0, 4); i > 0; i--) {
            const char *name = names[hr_random_next(&random) % HR_COUNT(names)];
            double sum = (double)hr_random_between(&random, -9, 9) / 4;
            assert_ok(hr_named_sums_add(&given, name, sum, i - 1, &test_error));
            assert_ok(hr_named_sums_add(&expected, name, sum, i - 1, &test_error));
        }
        assert_ok(deliver_named(store, id, &given));
        bool trimmed;
        if (round % 7 == 0)
            assert_ok(hr_store_trim(store, &(hr_trim_request){.bytes = 1}, &trimmed, &test_error));
        if (round % 40 == 0)
            begin_epoch(store, 0);
        assert_ok(deliver_named(store, hr_random_between(&random, 0, id), &given));
    }
    hr_named_sums totals = totals_of(store);
    require(totals.count == HR_COUNT(names) && summarize(store).trimmed > 0);
    for (size_t i = 0; i < totals.count; i++) {
        const hr_named_sum *want = hr_named_sums_find(&expected, totals.items[i].name);
        require(want && want->sum == totals.items[i].sum && want->count == totals.items[i].count);
    }
    hr_named_sums_free(&totals);
    hr_named_sums_free(&expected);
    hr_named_sums_free(&given);
    hr_store_close(store);
}

static void names_are_bounded_and_checked(void **state) {
    (void)state;
    hr_path folder = scratch_folder();
    hr_store *store = start_run(folder.text);
    hr_named_sums given = {0};
    for (int i = HR_MAX_NAMES; i >= 0; i--)
        assert_ok(hr_named_sums_add(&given, hr_path_format("%d", i).text, 1, 1, &test_error));
    assert_ok(deliver_named(store, claim_id(store), &given));
    assert_ok(deliver_named(store, claim_id(store), &given));
    hr_named_sums totals = totals_of(store);
    require(totals.count == HR_MAX_NAMES && !hr_named_sums_find(&totals, "0"));
    require(totals.items[0].count == 2);

    hr_path long_name = hr_path_format("%*s", HR_MAX_NAME_BYTES + 1, "");
    assert_fails(hr_named_sums_add(&given, long_name.text, 1, 1, &test_error), "128 bytes");
    int64_t id = claim_id(store);
    given.items[0] = (hr_named_sum){"\xff", 1, 1};
    assert_fails(deliver_named(store, id, &given), "UTF-8");
    given.items[0] = (hr_named_sum){"x", NAN, 1};
    assert_fails(deliver_named(store, id, &given), "finite");
    if (on_redis())
        redis_server_command(&test_server, "HSET %s 1 short", key_of(folder.text, "named").text);
    else
        run_sql(folder.text, "UPDATE named_sums SET name = CAST(x'00ff' AS TEXT) WHERE name = '1'");
    hr_store_summary summary;
    assert_fails(hr_store_summarize_named(store, &summary, &totals, &test_error), "damaged");
    hr_named_sums_free(&totals);
    hr_named_sums_free(&given);
    hr_store_close(store);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_group_counts_once_through_repeats_epochs_and_trimming),
        cmocka_unit_test(names_are_bounded_and_checked),
    };
    return run_on_both_stores(tests);
}
