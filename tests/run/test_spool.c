#include "run/spool.h"

#include "base/random.h"
#include "support/support.h"

#include <stdio.h>
#include <string.h>

#define RUN "0123456789abcdef"
enum { GROUPS = 12 };

typedef struct {
    int taken[GROUPS];
    int room; // after which it fails
    bool hopeless;
} inbox;

static void make_group(int64_t id, hr_group_header *header, hr_named_sums *named, hr_buf *record) {
    hr_random random = {(uint64_t)id};
    for (int64_t i = 0; i < id % 4; i++)
        assert_ok(hr_named_sums_add(named, hr_path_format("a/%d", (int)i).text,
                                    hr_random_uniform(&random), i, &test_error));
    for (int64_t i = 0; i < id * 7; i++)
        hr_buf_putc(record, (char)hr_random_next(&random));
    *header =
        (hr_group_header){id, 9, 1, (hr_verdict)(id % 3), 5, id / 8.0, -1, 6, 2, 3, 4, 77, named};
}

static bool keep(hr_spool *spool, int64_t id) {
    hr_group_header header;
    hr_named_sums named = {0};
    hr_buf record = {0};
    bool saved;
    make_group(id, &header, &named, &record);
    assert_ok(hr_spool_keep(spool, &header, &record, &saved, &test_error));
    hr_named_sums_free(&named);
    hr_buf_free(&record);
    return saved;
}

static bool take(void *context, const hr_group_header *got, const void *bytes, size_t size,
                 bool *hopeless, hr_error *err) {
    inbox *box = context;
    *hopeless = box->hopeless;
    if (box->room-- <= 0)
        return hr_fail(err, "no room");
    hr_group_header want;
    hr_named_sums named = {0};
    hr_buf record = {0};
    make_group(got->id, &want, &named, &record);
    require(got->episodes == 9 && got->failed == 1 && got->verdict == want.verdict &&
            got->oldest_version == 5 && got->reward_sum == want.reward_sum && got->successes == 2 &&
            got->lowest_reward == -1 && got->highest_reward == 6 && got->judged == 3 &&
            got->cut == 4 && got->sampled_tokens == 77);
    require(size == record.size && memcmp(bytes, hr_buf_text(&record), size) == 0);
    require(got->named->count == named.count);
    for (size_t i = 0; i < named.count; i++) {
        const hr_named_sum *item = hr_named_sums_find(got->named, named.items[i].name);
        require(item && item->sum == named.items[i].sum && item->count == named.items[i].count);
    }
    box->taken[got->id]++;
    hr_named_sums_free(&named);
    hr_buf_free(&record);
    return true;
}

static void check_each_once(const inbox *box) {
    for (int id = 0; id < GROUPS; id++)
        assert_int_equal(box->taken[id], 1);
}

static void any_actor_delivers_each_group_once_across_failures(void **state) {
    (void)state;
    hr_path folder = scratch_folder();
    hr_spool spools[2];
    hr_random random = {7};
    inbox box = {0};
    for (int i = 0; i < 2; i++)
        hr_spool_open(&spools[i], folder.text, RUN, (uint64_t)i + 1);
    for (int id = 0; id < GROUPS; id++)
        require(keep(&spools[id % 2], id));
    assert_int_equal(hr_spool_count(&spools[0]), GROUPS);
    do
        box.room = (int)hr_random_between(&random, 0, 3);
    while (!hr_spool_drain(&spools[hr_random_next(&random) % 2], take, &box, &test_error));
    check_each_once(&box);
    assert_int_equal(hr_spool_count(&spools[1]), 0);
}

static void a_change_of_any_byte_or_of_the_run_sets_the_entry_aside(void **state) {
    (void)state;
    hr_spool spool, other;
    hr_buf bytes = {0};
    inbox box = {.room = 1};
    hr_spool_open(&spool, scratch_folder().text, RUN, 1);
    require(keep(&spool, 1));
    hr_path path = hr_path_join(spool.folder.text, "000000000001-0000000000000001.group");
    assert_ok(hr_file_read(path.text, &bytes, &test_error));
    for (size_t at = 0; at < 2 * bytes.size; at += 7) {
        bytes.data[at % bytes.size] ^= 1;
        FILE *file = fopen(path.text, "wb");
        require(file);
        fwrite(bytes.data, 1, at < bytes.size ? bytes.size : at - bytes.size, file);
        fclose(file);
        bytes.data[at % bytes.size] ^= 1;
        bool in_format = at / 8 == 1;
        require(hr_spool_drain(&spool, take, &box, &test_error) == !in_format);
        require(box.room == 1 && hr_spool_count(&spool) == in_format);
    }
    require(hr_file_exists(hr_path_format("%s.aside", path.text).text));
    require(keep(&spool, 1));
    hr_spool_open(&other, "", "fedcba9876543210", 1);
    other.folder = spool.folder;
    assert_ok(hr_spool_drain(&other, take, &box, &test_error));
    require(box.room == 1 && hr_spool_count(&spool) == 0);
    hr_buf_free(&bytes);
}

static void what_the_disk_refuses_stays_in_memory(void **state) {
    (void)state;
    hr_path parent = hr_path_join(scratch_folder().text, "in the way");
    hr_spool spool;
    inbox box = {.room = 5};
    assert_ok(hr_file_write(parent.text, "", 0, &test_error));
    hr_spool_open(&spool, parent.text, RUN, 1);
    for (int id = 0; id < GROUPS; id++)
        require(!keep(&spool, id));
    assert_fails(hr_spool_drain(&spool, take, &box, &test_error), "no room");
    assert_ok(hr_remove_tree(parent.text, &test_error));
    hr_spool_save(&spool);
    assert_int_equal(hr_spool_count(&spool), GROUPS - 5);
    box.room = GROUPS;
    assert_ok(hr_spool_drain(&spool, take, &box, &test_error));
    check_each_once(&box);
    hr_spool_close(&spool);
}

static void a_hopeless_entry_does_not_block_the_rest(void **state) {
    (void)state;
    hr_spool spool;
    hr_spool_open(&spool, scratch_folder().text, RUN, 1);
    require(keep(&spool, 0) && keep(&spool, 1));
    assert_ok(hr_spool_drain(&spool, take, &(inbox){.hopeless = true}, &test_error));
    assert_int_equal(hr_spool_count(&spool), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_actor_delivers_each_group_once_across_failures),
        cmocka_unit_test(a_change_of_any_byte_or_of_the_run_sets_the_entry_aside),
        cmocka_unit_test(what_the_disk_refuses_stays_in_memory),
        cmocka_unit_test(a_hopeless_entry_does_not_block_the_rest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
