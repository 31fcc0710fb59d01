// The rules of the store, one example each.
#include "store/fixture.h"

#include <math.h>
#include <sys/stat.h>

static void a_new_store_is_empty_and_admits_nothing(void **state) {
    (void)state;
    hr_path root = scratch_folder(), folder = hr_path_join(root.text, "runs/a b?c=1#d%20'é");
    hr_store *store = open_store(folder.text, HR_STORE_READ_WRITE);
    require(has_file(folder.text, "store.db") != on_redis());
    hr_store_summary summary = summarize(store);
    assert_string_equal(hr_run_state_name(summary.state), "stopped");
    require(summary.epoch == 0 && summary.step == 0 && summary.ledger.produced == 0);
    require(isnan(summary.lowest_mean) && isnan(summary.highest_mean));
    expect_weights(store, 0, 0, NULL);
    require(claim_with(store, (hr_claim_request){{0}, 1, 1, 1, 1, 0}).answer == HR_CLAIM_OLD_EPOCH);
    assert_fails(try_commit(store, 1, NULL), "begin an epoch");
    hr_store_close(store);
}

static void a_synchronous_step_admits_one_batch(void **state) {
    (void)state;
    hr_path folder = scratch_folder();
    hr_store *store = start_run(folder.text);
    hr_claim_request request = {{1, 0}, 2, 0, PLENTY, HOUR, 0};
    require(claim_with(store, request).id == 0);
    require(claim_with(store, request).id == 1);
    require(claim_with(store, request).answer == HR_CLAIM_CEILING);
    deliver(store, 1, HR_VERDICT_NO_SIGNAL, 0);
    require(claim_with(store, request).id == 2);
    deliver(store, 2, HR_VERDICT_USABLE, 0);
    deliver(store, 0, HR_VERDICT_USABLE, 0);
    int64_t ids[2];
    require(take_ids(store, 2, 0, ids) && ids[0] == 0 && ids[1] == 2);
    require(claim_with(store, request).answer == HR_CLAIM_CEILING);
    assert_ok(try_commit(store, 1, "one"));
    require(claim_with(store, request).answer == HR_CLAIM_CEILING);
    request.weights.step = 1;
    require(claim_with(store, request).id == 3);
    hr_store_close(store);
}

static void a_lapsed_claim_is_reissued_and_delivered_once(void **state) {
    (void)state;
    hr_path folder = scratch_folder();
    hr_store *store = start_run(folder.text);
    require(claim_with(store, (hr_claim_request){{1, 0}, 1, 9, 9, 0, 0}).id == 0);
    assert_ok(hr_store_renew(store, (int64_t[]){0, 77}, 2, HOUR, &test_error));
    require(summarize(store).claimed == 0);
    require(claim_id(store) == 0);
    deliver(store, 0, HR_VERDICT_USABLE, 0);
    deliver(store, 0, HR_VERDICT_FAILED, 0);
    hr_ledger ledger = summarize(store).ledger;
    require(ledger.produced == GROUP_SIZE && ledger.waiting == GROUP_SIZE);
    hr_store_close(store);
}

static void weights_follow_the_steps_and_old_ones_go(void **state) {
    (void)state;
    hr_path folder = scratch_folder(), own = hr_path_join(folder.text, "weights-1-0.bin.mine");
    assert_ok(hr_file_write(own.text, "", 0, &test_error));
    hr_store *store = start_run(folder.text);
    assert_ok(hr_store_publish(store, NULL, 0, &test_error));
    expect_weights(store, 1, 0, "");
    assert_ok(try_commit(store, 1, "one"));
    assert_ok(try_commit(store, 2, NULL));
    expect_weights(store, 1, 2, "one");
    require(keeps_weights(folder.text, "1-1") && !keeps_weights(folder.text, "1-0"));

    hr_weights_version held = {1, 2};
    hr_buf weights = {0};
    hr_buf_puts(&weights, "untouched");
    bool fetched;
    assert_ok(hr_store_fetch_weights(store, &held, &weights, &fetched, &test_error));
    require(!fetched && strcmp(weights.data, "untouched") == 0);

    begin_epoch(store, 1);
    expect_weights(store, 0, 0, NULL);
    require(!keeps_weights(folder.text, "1-1"));
    assert_ok(hr_store_publish(store, "back", 4, &test_error));
    assert_ok(hr_store_fetch_weights(store, &held, &weights, &fetched, &test_error));
    require(fetched && held.epoch == 2 && held.step == 1 && strcmp(weights.data, "back") == 0);
    assert_ok(hr_store_drop_weights(store, &test_error));
    expect_weights(store, 0, 0, NULL);
    require(!keeps_weights(folder.text, "2-1") && hr_file_exists(own.text));
    hr_buf_free(&weights);
    hr_store_close(store);
}

static void weights_that_follow_keep_their_own_step(void **state) {
    (void)state;
    hr_path folder = scratch_folder();
    hr_store *store = start_run(folder.text),
             *helper = open_store(folder.text, HR_STORE_READ_WRITE);
    hr_store_join_epoch(helper, 1);
    assert_ok(try_commit(store, 1, "one"));
    assert_ok(hr_store_commit(store, &(hr_step_commit){2, .weights_follow = true}, &test_error));
    expect_weights(store, 1, 1, "one");
    assert_ok(hr_store_publish(helper, "two", 3, &test_error));
    expect_weights(store, 1, 2, "two");
    hr_store_close(helper);
    hr_store_close(store);
}

static size_t file_size(const char *folder, const char *name) {
    struct stat info;
    require(stat(hr_path_join(folder, name).text, &info) == 0);
    return (size_t)info.st_size;
}

static void trimming_keeps_the_store_small(void **state) {
    (void)state;
    enum { RECORD = 30000, LIMIT = 300000 };
    static const char record[RECORD];
    hr_path folder = scratch_folder();
    hr_store *store = start_run(folder.text);
    for (int i = 0; i < 60; i++) {
        hr_group_header header = plain_header(claim_id(store), HR_VERDICT_FAILED, HR_NO_VERSION);
        assert_ok(hr_store_deliver(store, &header, record, RECORD, &test_error));
        if (i < 30 || i % 5)
            continue;
        int64_t bytes;
        for (bool trimmed = true; trimmed;) {
            assert_ok(hr_store_size(store, &bytes, &test_error));
            trimmed = bytes > LIMIT;
            if (trimmed)
                assert_ok(hr_store_trim(store, &(hr_trim_request){0, 0, 1}, &trimmed, &test_error));
        }
        assert_ok(hr_store_limit_log(store, RECORD, &test_error));
        require(bytes <= LIMIT && bytes > LIMIT - 2 * RECORD);
        if (on_redis()) {
            hr_path records = key_of(folder.text, "records");
            require(redis_server_command(&test_server, "XLEN %s", records.text)->integer ==
                    bytes / RECORD);
        } else {
            require(file_size(folder.text, "store.db") == (size_t)bytes);
            require(file_size(folder.text, "store.db-wal") == 0);
        }
    }
    hr_store_close(store);
}

static void a_replaced_learner_changes_nothing(void **state) {
    (void)state;
    hr_path folder = scratch_folder();
    hr_store *old = start_run(folder.text), *next = open_store(folder.text, HR_STORE_READ_WRITE);
    add_usable(old, 0);
    begin_epoch(next, 0);
    assert_ok(hr_store_publish(next, "new", 3, &test_error));
    hr_stored_group group = {0};
    bool taken;
    assert_fails(hr_store_take(old, 1, 0, &group, &taken, &test_error), "taken over");
    assert_fails(try_commit(old, 1, "old"), "taken over");
    assert_fails(hr_store_publish(old, "old", 3, &test_error), "taken over");
    assert_fails(hr_store_set_state(old, HR_RUN_FAILED, NULL, &test_error), "taken over");
    assert_fails(hr_store_drop_weights(old, &test_error), "taken over");
    expect_weights(old, 2, 0, "new");
    require(summarize(old).ready == 1 && summarize(old).state == HR_RUN_RUNNING);
    hr_store_close(old);
    hr_store_close(next);
}

static void a_checkpoint_ahead_of_the_store_frees_the_taken_groups(void **state) {
    (void)state;
    hr_path folder = scratch_folder();
    hr_store *store = start_run(folder.text);
    add_usable(store, 0);
    int64_t id;
    require(take_ids(store, 1, 0, &id));
    begin_epoch(store, 5);
    hr_store_summary summary = summarize(store);
    require(summary.step == 5 && summary.taken == 0 && summary.ready == 1);
    hr_store_close(store);
}

static void deliver_samples(hr_store *store, int64_t samples) {
    hr_group_header header = plain_header(claim_id(store), HR_VERDICT_USABLE, HR_NO_VERSION);
    header.sampled_tokens = samples;
    assert_ok(hr_store_deliver(store, &header, &header.id, sizeof header.id, &test_error));
}

// As bits.
static unsigned ids_of_step(hr_store *store, int64_t step) {
    hr_stored_group group = {0};
    unsigned ids = 0;
    bool found = true;
    for (int64_t from = 0; found; from = group.header.id + 1) {
        assert_ok(hr_store_scan_step(store, step, from, &group, &found, &test_error));
        require(!found || holds_its_id(&group));
        ids |= (unsigned)found << group.header.id;
    }
    hr_buf_free(&group.record);
    return ids;
}

static void a_window_takes_by_samples_and_reads_by_steps(void **state) {
    (void)state;
    hr_path folder = scratch_folder();
    hr_store *store = start_run(folder.text);
    for (int64_t samples = 1; samples <= 5; samples++)
        deliver_samples(store, samples);
    bool taken;
    assert_ok(hr_store_take_samples(store, 16, &taken, &test_error));
    require(!taken);
    assert_ok(hr_store_take_samples(store, 4, &taken, &test_error));
    require(taken && ids_of_step(store, 1) == 7);
    assert_fails(hr_store_take_samples(store, 1, &taken, &test_error), "commit the last batch");
    assert_ok(try_commit(store, 1, NULL));
    assert_ok(hr_store_take_samples(store, 4, &taken, &test_error));
    assert_ok(hr_store_fail_group(store, 1, &test_error));
    assert_ok(try_commit(store, 2, NULL));
    require(ids_of_step(store, 1) == 5 && ids_of_step(store, 2) == 8 && !ids_of_step(store, 3));
    assert_ok(hr_store_publish_as(store, 1, "one", 3, &test_error));
    expect_weights(store, 1, 1, "one");
    hr_store_backlog backlog;
    assert_ok(hr_store_read_backlog(store, &backlog, &test_error));
    require(backlog.step == 2 && backlog.samples == 5);
    begin_epoch(store, 0);
    assert_ok(hr_store_read_backlog(store, &backlog, &test_error));
    require(backlog.step == 0 && backlog.samples == 13);
    require(summarize(store).ledger.failed == GROUP_SIZE);
    hr_store_close(store);
}

static void a_large_batch_of_records_of_any_size_comes_back(void **state) {
    (void)state;
    enum { BATCH = 1100 };
    static const size_t sizes[] = {0, 31, 32, 255, 256, 65535, 65536};
    static char bytes[65536 + BATCH];
    static hr_stored_group groups[BATCH];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (char)(i % 251);
    hr_path folder = scratch_folder();
    hr_store *store = start_run(folder.text);
    for (size_t i = 0; i < BATCH; i++) {
        int64_t id = claim_with(store, (hr_claim_request){{1, 0}, 1, PLENTY, PLENTY, HOUR, 0}).id;
        hr_group_header header = plain_header(id, HR_VERDICT_USABLE, HR_NO_VERSION);
        size_t size = i < HR_COUNT(sizes) ? sizes[i] : 1;
        assert_ok(hr_store_deliver(store, &header, bytes + i, size, &test_error));
    }
    bool taken;
    assert_ok(hr_store_take(store, BATCH, 0, groups, &taken, &test_error));
    require(taken);
    for (size_t i = 0; i < BATCH; i++) {
        hr_buf *record = &groups[i].record;
        require(record->size == (i < HR_COUNT(sizes) ? sizes[i] : 1));
        require(memcmp(record->data, bytes + i, record->size) == 0);
        hr_buf_free(record);
    }
    assert_ok(try_commit(store, 1, NULL));
    require(summarize(store).ledger.trained == BATCH * GROUP_SIZE);
    begin_epoch(store, 0);
    require(summarize(store).ready == BATCH);
    hr_store_close(store);
}

static void sums_keep_every_digit(void **state) {
    (void)state;
    hr_path folder = scratch_folder();
    hr_store *store = start_run(folder.text);
    const double rewards[] = {1e-300, 0.1, 1.0 / 3, -1e-17};
    double sum = 0;
    for (int i = 0; i < 4; i++) {
        hr_group_header header = plain_header(claim_id(store), HR_VERDICT_NO_SIGNAL, 0);
        header.sampled_tokens = (INT64_C(1) << 50) + 1;
        sum += header.reward_sum = rewards[i];
        assert_ok(hr_store_deliver(store, &header, NULL, 0, &test_error));
        hr_group_sums sums = summarize(store).delivered;
        require(sums.reward_sum == sum && sums.sampled_tokens == (i + 1) * header.sampled_tokens);
    }
    hr_store_close(store);
}

static void a_reason_stays_text_and_is_cut_between_characters(void **state) {
    (void)state;
    hr_path folder = scratch_folder();
    hr_store *store = start_run(folder.text);
    assert_ok(hr_store_set_state(store, HR_RUN_FAILED, "it's \"%s\"; --\xff", &test_error));
    hr_store_summary summary = summarize(store);
    assert_string_equal(summary.reason, "it's \"%s\"; --\xef\xbf\xbd");
    hr_buf reason = {0};
    for (int i = 0; i < 300; i++)
        hr_buf_puts(&reason, "é");
    assert_ok(hr_store_set_state(store, HR_RUN_FINISHED, reason.data, &test_error));
    summary = summarize(store);
    require(summary.state == HR_RUN_FINISHED && strlen(summary.reason) == 510);
    begin_epoch(store, 0);
    summary = summarize(store);
    require(summary.state == HR_RUN_RUNNING && summary.reason[0] == '\0');
    hr_buf_free(&reason);
    hr_store_close(store);
}

static void headers_are_listed_from_the_newest_in_pages(void **state) {
    (void)state;
    enum { GROUPS = HR_MOST_LISTED + 3 };
    static hr_stored_group listed[HR_MOST_LISTED];
    hr_path folder = scratch_folder();
    hr_store *store = start_run(folder.text);
    for (int i = 0; i < GROUPS; i++) {
        hr_group_header header = plain_header(claim_id(store), HR_VERDICT_USABLE, 0);
        header.lowest_reward = -0.1 * i;
        header.highest_reward = i;
        assert_ok(hr_store_deliver(store, &header, &header.id, sizeof header.id, &test_error));
    }
    int64_t taken;
    require(take_ids(store, 1, 0, &taken) && try_commit(store, 1, NULL));
    size_t count;
    assert_ok(hr_store_list(store, INT64_MAX, listed, &count, &test_error));
    require(count == HR_MOST_LISTED);
    for (int i = 0, id = GROUPS - 1; i < HR_MOST_LISTED; i++, id--)
        require(listed[i].header.id == id && listed[i].header.lowest_reward == -0.1 * id &&
                listed[i].header.highest_reward == id && listed[i].record.size == 0);
    assert_ok(hr_store_list(store, 3, listed, &count, &test_error));
    require(count == 3 && listed[1].fate == HR_FATE_WAITING && listed[2].trained_step == 1);
    assert_ok(hr_store_list(store, 0, listed, &count, &test_error));
    require(count == 0);
    hr_store_close(store);
}

static void wrong_calls_are_refused(void **state) {
    (void)state;
    hr_path folder = scratch_folder();
    hr_store *store = start_run(folder.text);
    hr_claim claim;
    assert_fails(hr_store_claim(store, &(hr_claim_request){0}, &claim, &test_error), "batch is 0");
    hr_group_header header = plain_header(0, HR_VERDICT_USABLE, 0);
    assert_fails(hr_store_deliver(store, &header, NULL, 0, &test_error), "never granted");
    claim_id(store);
    header.reward_sum = NAN;
    assert_fails(hr_store_deliver(store, &header, NULL, 0, &test_error), "reward_sum");
    header.reward_sum = 0;
    header.failed = GROUP_SIZE + 1;
    assert_fails(hr_store_deliver(store, &header, NULL, 0, &test_error), "episodes is 4");
    header.failed = 0;
    assert_ok(hr_store_deliver(store, &header, NULL, 0, &test_error));
    hr_stored_group group = {0};
    bool taken;
    assert_ok(hr_store_take(store, 1, 0, &group, &taken, &test_error));
    require(taken && group.record.size == 0);
    assert_fails(hr_store_take(store, 1, 0, &group, &taken, &test_error), "commit the last batch");
    assert_fails(try_commit(store, 2, NULL), "is 1");
    hr_buf_free(&group.record);
    hr_store_close(store);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_new_store_is_empty_and_admits_nothing),
        cmocka_unit_test(a_synchronous_step_admits_one_batch),
        cmocka_unit_test(a_lapsed_claim_is_reissued_and_delivered_once),
        cmocka_unit_test(weights_follow_the_steps_and_old_ones_go),
        cmocka_unit_test(weights_that_follow_keep_their_own_step),
        cmocka_unit_test(trimming_keeps_the_store_small),
        cmocka_unit_test(a_replaced_learner_changes_nothing),
        cmocka_unit_test(a_checkpoint_ahead_of_the_store_frees_the_taken_groups),
        cmocka_unit_test(a_window_takes_by_samples_and_reads_by_steps),
        cmocka_unit_test(a_large_batch_of_records_of_any_size_comes_back),
        cmocka_unit_test(sums_keep_every_digit),
        cmocka_unit_test(a_reason_stays_text_and_is_cut_between_characters),
        cmocka_unit_test(headers_are_listed_from_the_newest_in_pages),
        cmocka_unit_test(wrong_calls_are_refused),
    };
    return run_on_both_stores(tests);
}
