// Lost replies, and servers that restart, fall silent or fill up.
#include "store/proxy.h"
#include "store/redis_fixture.h"

#include "base/clock.h"
#include "base/random.h"

#include <signal.h>
#include <sys/mman.h>

static const char *const forgetful[] = {NULL};
static const char *const durable[] = {"--appendonly", "yes", "--appendfsync", "always", NULL};

typedef struct {
    hr_random random;
    atomic_bool on;
    atomic_int lost;
} losses;

static bool lose_at_random(void *context, const char *piece, size_t size) {
    losses *self = context;
    bool lose =
        self->on && has_word(piece, size, "FCALL") && hr_random_uniform(&self->random) < 0.4;
    self->lost += lose;
    return lose;
}

// As a caller whose patience ran out, and who tries again.
#define persist(store, call)                                                                       \
    while (!(call))                                                                                \
    assert_ok(repeats &&hr_store_is_cut_off(store))

// Returns a hash of all the answers.
static uint64_t play_run(hr_store *store, const char *folder, bool repeats) {
    hr_stored_group groups[2] = {0};
    int64_t epoch = 0, step = 0;
    uint64_t answers = 0;
    bool done;
    for (int round = 0; round < 12; round++) {
        if (round % 4 == 0)
            persist(store, hr_store_begin_epoch(store, step, &epoch, &test_error));
        for (int i = 0; i < 4; i++) {
            hr_claim_request request = {{epoch, step}, 1, PLENTY, PLENTY, HOUR, 0};
            hr_claim claim;
            persist(store, hr_store_claim(store, &request, &claim, &test_error));
            answers = hr_random_key(answers, (uint64_t)claim.id);
            hr_group_header header = plain_header(claim.id, HR_VERDICT_USABLE, step);
            header.sampled_tokens = 1;
            if (i == 3) {
                persist(store, hr_store_release(store, claim.id, &test_error));
                break;
            }
            persist(store, hr_store_deliver(store, &header, "record", 6, &test_error));
            if (i == 0 && round % 2)
                damage_record(folder, claim.id);
        }
        if (round % 3)
            persist(store, hr_store_take(store, 2, 0, groups, &done, &test_error));
        else
            persist(store, hr_store_take_samples(store, 2, &done, &test_error));
        require(done);
        answers = hr_random_key(answers, (uint64_t)groups[1].header.id);
        hr_step_commit commit = {++step, false, true, 1, 2};
        persist(store, hr_store_commit(store, &commit, &test_error));
        persist(store, hr_store_publish(store, "weights", 7, &test_error));
        persist(store, hr_store_trim(store, &(hr_trim_request){step, 0, 1}, &done, &test_error));
        require(done);
    }
    hr_buf_free(&groups[0].record);
    hr_buf_free(&groups[1].record);
    return answers;
}

static void calls_take_effect_once_whichever_replies_are_lost(void **state) {
    (void)state;
    hr_store *calm = open_store("calm", HR_STORE_READ_WRITE);
    uint64_t answers = play_run(calm, "calm", false);
    hr_store_summary want = summarize(calm);
    require(want.ledger.failed > 0 && want.ledger.stale > 0);
    for (uint64_t seed = 0; seed < 6; seed++) {
        losses script = {.random = {seed}};
        proxy lossy = {lose_at_random, .context = &script};
        start_proxy(&lossy);
        hr_path folder = scratch_folder();
        bool patient = seed == 0;
        hr_store *store = open_with(
            folder.text, (hr_store_address){.url = lossy.url.text, .patience_s = patient * HOUR});
        script.on = true;
        require(play_run(store, folder.text, !patient) == answers && script.lost > 20);
        script.on = false;
        hr_store_summary got = summarize(store);
        assert_memory_equal(&got.ledger, &want.ledger, sizeof got.ledger);
        require(got.epoch == want.epoch && got.busy_s == want.busy_s);
        require(got.next_id == want.next_id && got.trimmed == want.trimmed && !got.claimed);
        expect_weights(store, want.epoch, want.step, "weights");
        require(count_keys(folder.text, "weights:*") == 1);
        hr_store_close(store);
        stop_proxy(&lossy);
    }
    hr_store_close(calm);
}

static void restart(const char *const *arguments) {
    redis_server_kill(&test_server);
    redis_server_start(&test_server, arguments);
}

static void a_durable_server_loses_nothing_to_kill_9(void **state) {
    (void)state;
    restart(durable);
    hr_store *store = start_run("run");
    add_usable(store, 0);
    assert_ok(hr_store_publish(store, "none", 4, &test_error));
    restart(durable);
    add_usable(store, 0);

    atomic_bool stop = true;
    hr_store *stopped = open_with("run", (hr_store_address){.patience_s = HOUR, .stop = &stop});
    hr_store *hasty = open_with("run", (hr_store_address){.patience_s = 0.02});
    redis_server_kill(&test_server);
    assert_fails(try_summary(stopped), "cannot reach the server");
    assert_fails(try_summary(hasty), "cannot reach the server");
    assert_fails(try_commit(store, 1, NULL), "cannot reach the server");
    require(hr_store_is_cut_off(store));
    redis_server_start(&test_server, durable);
    require(summarize(stopped).ready == 2 && !hr_store_is_cut_off(stopped));
    expect_weights(store, 1, 0, "none");
    assert_ok(try_commit(store, 1, NULL));
    hr_store_close(hasty);
    hr_store_close(stopped);
    hr_store_close(store);
}

static void a_server_that_lost_the_run_or_part_of_it_is_found_out(void **state) {
    (void)state;
    hr_store *store = start_run("run");
    restart(forgetful);
    assert_fails(try_summary(store), "no longer has the run");
    require(!hr_store_is_cut_off(store));
    hr_store *anew = start_run("run"), *unharmed = open_store("run", HR_STORE_READ_WRITE);
    assert_fails(try_commit(store, 1, NULL), "an older state");

    summarize(unharmed);
    tell_server("SAVE");
    add_usable(anew, 0);
    restart(forgetful);
    assert_fails(hr_store_sync(anew, &test_error), "an older state");
    // However far the others have gone on.
    for (int i = 0; i < 5; i++)
        add_usable(unharmed, 0);
    assert_fails(try_commit(anew, 1, NULL), "an older state");
    hr_store_close(unharmed);
    hr_store_close(anew);
    hr_store_close(store);
}

// If each call waited as long as the first, the test would run out of time.
static void a_silent_server_is_waited_for_once(void **state) {
    (void)state;
    hr_store *store = start_run("run");
    hr_claim_request request = {{1, 0}, 1, PLENTY, PLENTY, HOUR, 0};
    require(claim_with(store, request).id == 0);
    hr_claim claim;
    kill(test_server.pid, SIGSTOP);
    for (int i = 0; i < 1000; i++)
        assert_fails(hr_store_claim(store, &request, &claim, &test_error), "no answer");
    kill(test_server.pid, SIGCONT);
    for (; !hr_store_claim(store, &request, &claim, &test_error); hr_sleep(0.002))
        assert_ok(hr_store_is_cut_off(store));
    require(claim.id == 1 && summarize(store).claimed == 2);
    hr_store_close(store);
}

static void a_full_server_takes_nothing_but_lets_the_learner_make_room(void **state) {
    (void)state;
    hr_store *store = start_run("run");
    add_usable(store, 0);
    assert_ok(hr_store_publish(store, "none", 4, &test_error));
    hr_group_header header = plain_header(claim_id(store), HR_VERDICT_USABLE, 0);
    tell_server("CONFIG SET maxmemory 1");
    assert_fails(hr_store_deliver(store, &header, "", 0, &test_error), "memory is full");
    require(hr_store_is_cut_off(store));
    hr_store_close(open_store("run", HR_STORE_READ_WRITE));
    int64_t id;
    require(take_ids(store, 1, 0, &id));
    assert_fails(try_commit(store, 1, "one"), "memory is full");
    expect_weights(store, 1, 0, "none");
    bool trimmed;
    assert_ok(hr_store_trim(store, &(hr_trim_request){1, 1, 1}, &trimmed, &test_error));
    require(trimmed && summarize(store).claimed == 1 && summarize(store).delivered.groups == 1);
    tell_server("CONFIG SET maxmemory 0");
    assert_ok(hr_store_deliver(store, &header, "", 0, &test_error));
    require(summarize(store).ready == 1);
    hr_store_close(store);
}

static void a_server_that_cannot_save_changes_nothing(void **state) {
    (void)state;
    hr_store *store = start_run("run");
    assert_ok(hr_remove_tree(test_server.folder.text, &test_error));
    tell_server("CONFIG SET save %s", "3600 1");
    tell_server("BGSAVE");
    while (!strstr(tell_server("INFO persistence")->str, "rdb_last_bgsave_status:err"))
        hr_sleep(0.01);
    assert_fails(try_commit(store, 1, NULL), "cannot write to its disk");
    require(hr_store_is_cut_off(store) && summarize(store).step == 0);
    tell_server("CONFIG SET save %s", "");
    assert_ok(try_commit(store, 1, NULL));
    hr_store_close(store);
}

static void a_lost_record_fails_its_group_and_lost_indexes_are_reported(void **state) {
    (void)state;
    hr_store *store = start_run("run");
    for (int i = 0; i < 3; i++)
        add_usable(store, 0);
    tell_server("XTRIM %s MAXLEN 2", key_of("run", "records").text);
    int64_t id;
    require(take_ids(store, 1, 0, &id) && id == 1 && summarize(store).ledger.failed == GROUP_SIZE);
    hr_stored_group group = {0};
    bool found;
    tell_server("HSET %s %016d short", key_of("run", "groups").text, 2);
    assert_fails(hr_store_scan(store, 2, &group, &found, &test_error), "is damaged");
    tell_server("DEL %s", key_of("run", "groups").text);
    assert_fails(try_commit(store, 1, NULL), "is damaged");
    require(summarize(store).step == 0);
    hr_store_close(store);
}

static long long count_entries(const char *folder) {
    return tell_server("XLEN %s", key_of(folder, "records").text)->integer;
}

static void refused_and_repeated_deliveries_leave_no_record(void **state) {
    (void)state;
    hr_store *store = start_run("run");
    hr_group_header header = plain_header(7, HR_VERDICT_USABLE, 0);
    assert_fails(hr_store_deliver(store, &header, "stray", 5, &test_error), "never granted");
    for (int i = 0; i < 3; i++) {
        header.id = claim_id(store);
        tell_server(i == 1 ? "FUNCTION FLUSH" : "PING");
        assert_ok(hr_store_deliver(store, &header, "first", 5, &test_error));
        assert_ok(hr_store_deliver(store, &header, "again", 5, &test_error));
        require(count_entries("run") == i + 1);
        hr_stored_group group = {0};
        bool found;
        assert_ok(hr_store_scan(store, header.id, &group, &found, &test_error));
        require(found && !group.damaged && memcmp(group.record.data, "first", 5) == 0);
        hr_buf_free(&group.record);
    }
    tell_server("FLUSHALL");
    assert_fails(hr_store_deliver(store, &header, "late", 4, &test_error), "no longer has the run");
    require(tell_server("DBSIZE")->integer == 0);
    hr_store_close(store);
}

static void a_large_batch_comes_whole_whatever_its_connections_meet(void **state) {
    (void)state;
    enum { BATCH = 12 };
    static char record[100000];
    hr_stored_group groups[BATCH] = {0};
    hr_store *store = start_run("run");
    for (int step = 1; step <= 3; step++) {
        for (int i = 0; i < BATCH; i++) {
            hr_group_header header = plain_header(claim_id(store), HR_VERDICT_USABLE, step);
            memset(record, (int)header.id, sizeof record);
            assert_ok(hr_store_deliver(store, &header, record, sizeof record, &test_error));
        }
        if (step == 2)
            require(tell_server("CLIENT KILL TYPE normal")->integer > 4);
        tell_server("CONFIG SET maxclients %d", step == 3 ? 3 : 100);
        bool taken;
        assert_ok(hr_store_take(store, BATCH, 0, groups, &taken, &test_error));
        for (int i = 0; i < BATCH; i++)
            require(taken && groups[i].record.size == sizeof record &&
                    groups[i].record.data[99999] == (step - 1) * BATCH + i);
        assert_ok(try_commit(store, step, NULL));
    }
    for (int i = 0; i < BATCH; i++)
        hr_buf_free(&groups[i].record);
    hr_store_close(store);
}

static void a_count_that_lua_would_round_is_refused(void **state) {
    (void)state;
    hr_store *store = start_run("run");
    hr_group_header header = plain_header(claim_id(store), HR_VERDICT_USABLE, 0);
    header.sampled_tokens = (INT64_C(1) << 53) + 1;
    assert_fails(hr_store_deliver(store, &header, "", 0, &test_error), "2^53");
    require(summarize(store).claimed == 1 && summarize(store).ledger.produced == 0);
    hr_store_close(store);
}

static void a_record_past_the_limit_is_refused_unread_and_keeps_its_claim(void **state) {
    (void)state;
    hr_store *store = start_run("run");
    hr_group_header header = plain_header(claim_id(store), HR_VERDICT_USABLE, 0);
    size_t size = (512 << 20) + 1;
    void *unreadable = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(unreadable != MAP_FAILED);
    assert_fails(hr_store_deliver(store, &header, unreadable, size, &test_error),
                 "536870913 bytes");
    munmap(unreadable, size);
    assert_ok(hr_store_deliver(store, &header, "", 0, &test_error));
    require(summarize(store).ledger.produced == header.episodes);
    hr_store_close(store);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        redis_test(calls_take_effect_once_whichever_replies_are_lost),
        redis_test(a_durable_server_loses_nothing_to_kill_9),
        redis_test(a_server_that_lost_the_run_or_part_of_it_is_found_out),
        redis_test(a_silent_server_is_waited_for_once),
        redis_test(a_full_server_takes_nothing_but_lets_the_learner_make_room),
        redis_test(a_server_that_cannot_save_changes_nothing),
        redis_test(a_lost_record_fails_its_group_and_lost_indexes_are_reported),
        redis_test(refused_and_repeated_deliveries_leave_no_record),
        redis_test(a_large_batch_comes_whole_whatever_its_connections_meet),
        redis_test(a_count_that_lua_would_round_is_refused),
        redis_test(a_record_past_the_limit_is_refused_unread_and_keeps_its_claim),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
