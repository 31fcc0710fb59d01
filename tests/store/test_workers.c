// Workers, their line, the lease and the manifest, in both stores.
#include "store/fixture.h"

#include "base/clock.h"
#include "base/random.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

static const uint64_t ann = 1, bob = UINT64_MAX - 1, cyd = UINT64_MAX;

static void report(hr_store *store, hr_worker worker) {
    assert_ok(hr_store_report(store, &worker, &test_error));
}

static hr_worker *list_workers(hr_store *store, size_t expected) {
    hr_worker *workers;
    size_t count;
    assert_ok(hr_store_list_workers(store, &workers, &count, &test_error));
    assert_int_equal(count, expected);
    return workers;
}

static void a_report_replaces_the_last_and_keeps_its_place(void **state) {
    (void)state;
    hr_path folder = scratch_folder();
    hr_store *store = open_store(folder.text, HR_STORE_READ_WRITE);
    free(list_workers(store, 0));
    report(store, (hr_worker){.id = cyd, .name = "first"});
    report(store, (hr_worker){.id = ann, .role = HR_ROLE_STANDBY});
    report(store, (hr_worker){.id = bob});
    hr_sleep(0.02);
    const char *name = "é '\"%s\" \r\n\t:1";
    hr_worker last = {cyd,           "",  HR_ROLE_LEARNER,      4,    {2, 7},
                      1234567890123, 0.1, {0.5, 2, 3, 0.25, 1}, true, 99};
    snprintf(last.name, sizeof last.name, "%s", name);
    report(store, last);
    hr_store *reader = open_store(folder.text, HR_STORE_READ_ONLY);
    hr_worker *workers = list_workers(reader, 3);
    require(workers[0].id == cyd && workers[1].id == ann && workers[2].id == bob);
    assert_string_equal(workers[0].name, name);
    assert_string_equal(hr_role_name(workers[0].role), "learner");
    assert_string_equal(hr_role_name(workers[1].role), "standby");
    assert_string_equal(hr_role_name(workers[2].role), "actor");
    require(workers[0].ranks == 4 && workers[0].version.epoch == 2 && workers[0].version.step == 7);
    require(workers[0].done == last.done && workers[0].rate == last.rate);
    const hr_load *load = &workers[0].load;
    require(load->busy == 0.5 && load->generating == 2 && load->waiting == 3 &&
            load->held == 0.25 && load->full == 1);
    require(workers[0].left && !workers[1].left);
    require(workers[0].silent_s >= 0 && workers[1].silent_s > workers[0].silent_s + 0.01);
    free(workers);
    hr_store_close(reader);
    hr_store_close(store);
}

static void the_longest_silent_are_forgotten(void **state) {
    (void)state;
    hr_path folder = scratch_folder();
    hr_store *store = open_store(folder.text, HR_STORE_READ_WRITE);
    for (uint64_t id = 1; id <= HR_MAX_WORKERS; id++) {
        report(store, (hr_worker){.id = id});
        if (id == 2)
            hr_sleep(0.005);
    }
    report(store, (hr_worker){.id = 1});
    report(store, (hr_worker){.id = cyd});
    hr_worker *workers = list_workers(store, HR_MAX_WORKERS);
    require(workers[0].id == 1 && workers[1].id == 3 && workers[HR_MAX_WORKERS - 1].id == cyd);
    free(workers);
    hr_store_close(store);
}

static bool lease(hr_store *store, uint64_t worker, double ttl_s) {
    bool held;
    assert_ok(hr_store_lease(store, worker, ttl_s, &held, &test_error));
    return held;
}

static void expect_shut_out(hr_store *old) {
    hr_stored_group group = {0};
    bool done;
    assert_fails(hr_store_take(old, 1, 9, &group, &done, &test_error), "taken over");
    assert_fails(hr_store_take_samples(old, 1, &done, &test_error), "taken over");
    assert_fails(hr_store_fail_group(old, 0, &test_error), "taken over");
    assert_fails(try_commit(old, 2, NULL), "taken over");
    assert_fails(hr_store_publish(old, "old", 3, &test_error), "taken over");
    assert_fails(hr_store_trim(old, &(hr_trim_request){9, 9, PLENTY}, &done, &test_error),
                 "taken over");
    assert_fails(hr_store_set_state(old, HR_RUN_FAILED, NULL, &test_error), "taken over");
    assert_fails(hr_store_drop_weights(old, &test_error), "taken over");
    assert_fails(hr_store_write_manifest(old, "old", &test_error), "taken over");
    require(!hr_store_is_cut_off(old));
}

static void a_lease_has_one_holder_and_its_loss_shuts_out(void **state) {
    (void)state;
    for (int given_up = 0; given_up < 2; given_up++) {
        hr_path folder = scratch_folder();
        hr_store *old = open_store(folder.text, HR_STORE_READ_WRITE),
                 *next = open_store(folder.text, HR_STORE_READ_WRITE);
        require(lease(old, bob, HOUR));
        int64_t epoch = begin_epoch(old, 0), id;
        add_usable(old, 0);
        add_usable(old, 0);
        lease(next, cyd, 0);
        require(!lease(next, cyd, HOUR) && lease(old, bob, 0.001));

        // A lease that ran out unnoticed costs its holder nothing.
        hr_sleep(0.005);
        lease(next, cyd, 0);
        require(lease(old, bob, HOUR) && !lease(next, cyd, HOUR) && take_ids(old, 1, 0, &id));
        assert_ok(try_commit(old, 1, "one"));

        lease(old, bob, given_up ? 0 : 0.001);
        hr_sleep(given_up ? 0 : 0.005);
        require(lease(next, cyd, HOUR) && !lease(old, bob, HOUR));
        expect_shut_out(old);
        require(begin_epoch(next, 1) > epoch && lease(next, cyd, HOUR));
        expect_shut_out(old);
        require(take_ids(next, 1, 1, &id) && id == 1);
        assert_ok(try_commit(next, 2, "two"));
        hr_store_close(old);
        hr_store_close(next);
    }
}

static void an_epoch_begins_only_under_the_lease(void **state) {
    (void)state;
    hr_path folder = scratch_folder();
    hr_store *store = open_store(folder.text, HR_STORE_READ_WRITE);
    hr_store_bind_to_lease(store, bob);
    require(lease(store, bob, HOUR));
    int64_t epoch = begin_epoch(store, 0), next;
    lease(store, bob, 0);
    require(lease(store, cyd, HOUR));
    assert_fails(hr_store_begin_epoch(store, 0, &next, &test_error), "taken over");
    require(summarize(store).epoch == epoch);
    hr_store_close(store);
}

static void the_manifest_outlives_its_epoch(void **state) {
    (void)state;
    hr_path folder = scratch_folder();
    hr_store *store = start_run(folder.text), *actor = open_store(folder.text, HR_STORE_READ_WRITE);
    const char *manifest = "{\"model\": \"it's é %s\"}\r\n";
    hr_buf text = {0};
    hr_buf_puts(&text, "earlier");
    assert_ok(hr_store_read_manifest(actor, &text, &test_error));
    require(text.size == 0);
    assert_fails(hr_store_write_manifest(actor, manifest, &test_error), "begin an epoch");
    assert_ok(hr_store_write_manifest(store, "first", &test_error));
    assert_ok(hr_store_write_manifest(store, manifest, &test_error));
    begin_epoch(store, 0);
    assert_ok(hr_store_read_manifest(actor, &text, &test_error));
    assert_string_equal(hr_buf_text(&text), manifest);
    hr_buf_free(&text);
    hr_store_close(actor);
    hr_store_close(store);
}

// Asks for one of `lead` places, and gives the id or -1.
static int64_t ask(hr_store *store, uint64_t worker, int64_t lead) {
    hr_claim claim = claim_with(store, (hr_claim_request){{1, 0}, 1, PLENTY, lead, HOUR, worker});
    return claim.answer == HR_CLAIM_GRANTED ? claim.id : -1;
}

static void release(hr_store *store, int64_t id) {
    assert_ok(hr_store_release(store, id, &test_error));
}

static void places_go_in_the_order_of_the_line(void **state) {
    (void)state;
    hr_path folder = scratch_folder();
    hr_store *store = start_run(folder.text);
    require(ask(store, ann, 1) == 0);
    require(ask(store, cyd, 1) < 0 && ask(store, bob, 1) < 0 && ask(store, ann, 1) < 0);
    release(store, 0);
    require(ask(store, 0, 1) < 0 && ask(store, ann, 1) < 0 && ask(store, bob, 1) < 0);
    require(ask(store, cyd, 1) == 0);
    // With a place for each, nobody waits for those ahead.
    require(ask(store, ann, 3) == 1);
    require(ask(store, ann, 3) < 0 && ask(store, bob, 3) == 2);
    require(summarize(store).claimed == 3);
    hr_store_close(store);
}

// Bob asks no more, and Cyd asks for ever with weights that are too old.
static void the_line_does_not_starve_the_learner(void **state) {
    (void)state;
    hr_path folder = scratch_folder();
    hr_store *store = start_run(folder.text);
    hr_claim_request request = {{1, 0}, 1, 0, PLENTY, HOUR, ann}, lagging = request;
    deliver(store, claim_with(store, request).id, HR_VERDICT_USABLE, 0);
    double start = hr_now();
    lagging.worker = cyd;
    require(claim_with(store, lagging).answer == HR_CLAIM_CEILING);
    request.worker = bob;
    require(claim_with(store, request).answer == HR_CLAIM_CEILING);
    int64_t id;
    require(take_ids(store, 1, 0, &id));
    assert_ok(try_commit(store, 1, "one"));
    request = (hr_claim_request){{1, 1}, 1, 0, PLENTY, HOUR, ann};
    for (int asked = 0; claim_with(store, request).answer != HR_CLAIM_GRANTED; asked++) {
        require(claim_with(store, lagging).answer == HR_CLAIM_CEILING);
        require(asked < 20 * 3 * HR_LINE_SECONDS);
        hr_sleep(0.05);
    }
    require(hr_now() - start > 0.7 * HR_LINE_SECONDS);
    hr_store_close(store);
}

enum { CLAIMANTS = 5, FAIR_SHARE = 20 };

// Claimant 0 asks at every tick, and the others ever more rarely. A group is played at once, and
// the learner takes a step now and then, as a synchronous one or with a lead of one batch. Shares
// count from when all have asked.
static void share_out(uint64_t seed, int64_t batch, bool synchronous, int64_t *shares) {
    static const double chances[CLAIMANTS] = {1, 1, 0.5, 0.2, 0.1};
    hr_path folder = scratch_folder();
    hr_store *store = start_run(folder.text);
    hr_random random = {seed};
    hr_claim_request request = {{1, 0}, batch, synchronous ? 0 : PLENTY, batch, HOUR, 0};
    int64_t next_id = 0, ids[MAX_BATCH], counted = 0;
    unsigned yet_to_ask = (1u << CLAIMANTS) - 1;
    while (counted < CLAIMANTS * FAIR_SHARE) {
        for (int i = 0; i < CLAIMANTS; i++) {
            request.worker = hr_random_key(seed, (uint64_t)i);
            for (bool asks = hr_random_uniform(&random) < chances[i]; asks;) {
                hr_claim claim = claim_with(store, request);
                asks = claim.answer == HR_CLAIM_GRANTED;
                if (!asks) {
                    yet_to_ask &= ~(1u << i);
                    break;
                }
                require(claim.id == next_id++);
                deliver(store, claim.id, HR_VERDICT_USABLE, request.weights.step);
                shares[i] += !yet_to_ask;
                counted += !yet_to_ask;
            }
        }
        if (hr_random_uniform(&random) < 0.3 && take_ids(store, batch, 0, ids)) {
            require(ids[0] == request.weights.step * batch && ids[batch - 1] == next_id - 1);
            assert_ok(try_commit(store, ++request.weights.step, NULL));
        }
    }
    hr_store_close(store);
}

static void greedy_and_slow_claimants_get_fair_shares(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 4; seed++) {
        int64_t batch = 1 + (int64_t)seed, shares[CLAIMANTS] = {0};
        share_out(seed, batch, seed % 2, shares);
        // Of places that come free together, the slowest takes the last, and so rejoins last.
        int64_t least = CLAIMANTS * FAIR_SHARE / (CLAIMANTS + batch - 1);
        for (int i = 0; i < CLAIMANTS; i++)
            assert_in_range(shares[i], least - 2, (batch == 1 ? 1 : 1.7) * FAIR_SHARE + 2);
    }
}

static void wrong_calls_are_refused(void **state) {
    (void)state;
    hr_path folder = scratch_folder();
    hr_store *store = start_run(folder.text);
    hr_worker long_name = {.id = ann};
    memset(long_name.name, 'x', sizeof long_name.name);
    const struct {
        hr_worker worker;
        const char *words;
    } cases[] = {{{.id = 0}, "must not be 0"},           {long_name, "127 bytes"},
                 {{.id = ann, .name = "\xff"}, "UTF-8"}, {{.id = ann, .role = 3}, "3 is no role"},
                 {{.id = ann, .rate = NAN}, "rate"},     {{.id = ann, .done = -1}, "done is -1"}};
    for (size_t i = 0; i < HR_COUNT(cases); i++)
        assert_fails(hr_store_report(store, &cases[i].worker, &test_error), cases[i].words);
    bool held;
    assert_fails(hr_store_lease(store, 0, 1, &held, &test_error), "must not be 0");
    assert_fails(hr_store_lease(store, ann, INFINITY, &held, &test_error), "ttl_s");
    require(!hr_store_is_cut_off(store));
    free(list_workers(store, 0));
    hr_store_close(store);
}

static void only_an_id_makes_a_store(void **state) {
    (void)state;
    hr_path folder = hr_path_join(scratch_folder().text, "run");
    hr_store_address address = {.folder = folder.text};
    hr_store *store;
    assert_ok(hr_store_open_at(&store, &address, HR_STORE_READ_WRITE, &test_error));
    require(!store && !hr_folder_exists(folder.text));
    hr_store_close(start_run(folder.text));
    assert_ok(hr_store_open_at(&store, &address, HR_STORE_READ_WRITE, &test_error));
    require(store && hr_store_id(store)[0] == '\0');
    assert_string_equal(hr_store_title(store), folder.text);
    hr_store_close(store);
}

static void a_held_lock_cuts_off_only_those_who_write(void **state) {
    (void)state;
    hr_path folder = scratch_folder();
    hr_store_close(start_run(folder.text));
    atomic_bool stop = true; // cuts a minute's wait to seconds
    hr_store_address address = {.folder = folder.text, .stop = &stop};
    hr_store *store;
    assert_ok(hr_store_open_at(&store, &address, HR_STORE_READ_WRITE, &test_error));
    sqlite3 *holder;
    require(sqlite3_open(hr_path_join(folder.text, "store.db").text, &holder) == SQLITE_OK);
    require(lease(store, ann, HOUR) && ask(store, bob, 0) < 0);
    require(sqlite3_exec(holder, "BEGIN IMMEDIATE", NULL, NULL, NULL) == SQLITE_OK);
    require(ask(store, 0, 0) < 0 && !lease(store, bob, HOUR));
    assert_fails(hr_store_release(store, 0, &test_error), "has been locked");
    require(hr_store_is_cut_off(store));
    assert_fails(hr_store_renew(store, NULL, 0, -1, &test_error), "ttl_s");
    require(!hr_store_is_cut_off(store));
    sqlite3_close(holder);
    release(store, 0);
    require(!hr_store_is_cut_off(store));
    hr_store_close(store);
}

static void a_full_disk_cuts_off(void **state) {
    (void)state;
    hr_path folder = scratch_folder();
    hr_store *store = start_run(folder.text);
    require(symlink("/dev/full", hr_path_join(folder.text, "weights-1-0.bin.partial").text) == 0);
    assert_fails(hr_store_publish(store, "none", 4, &test_error), "the disk is full");
    require(hr_store_is_cut_off(store));
    assert_fails(try_commit(store, 5, NULL), "cannot commit");
    require(!hr_store_is_cut_off(store));
    hr_store_close(store);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_report_replaces_the_last_and_keeps_its_place),
        cmocka_unit_test(the_longest_silent_are_forgotten),
        cmocka_unit_test(a_lease_has_one_holder_and_its_loss_shuts_out),
        cmocka_unit_test(an_epoch_begins_only_under_the_lease),
        cmocka_unit_test(the_manifest_outlives_its_epoch),
        cmocka_unit_test(places_go_in_the_order_of_the_line),
        cmocka_unit_test(the_line_does_not_starve_the_learner),
        cmocka_unit_test(greedy_and_slow_claimants_get_fair_shares),
        cmocka_unit_test(wrong_calls_are_refused),
    };
    const struct CMUnitTest sqlite_tests[] = {
        cmocka_unit_test(only_an_id_makes_a_store),
        cmocka_unit_test(a_held_lock_cuts_off_only_those_who_write),
        cmocka_unit_test(a_full_disk_cuts_off),
    };
    return run_on_both_stores(tests) | run_on_sqlite(sqlite_tests);
}
