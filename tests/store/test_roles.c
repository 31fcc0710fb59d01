// Actors and a learner at once, each with its own handle, in threads that are left alone or killed.
#include "store/fixture.h"

#include "base/clock.h"
#include "base/random.h"

#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ACTORS = 3, BATCH = 3, WEIGHT_WORDS = 8192, CHECKPOINT_EVERY = 3, MAX_IDS = 1 << 16 };

// In shared memory, so that the test knows what a killed process had been promised.
typedef struct {
    hr_path folder;
    int64_t max_staleness, steps;
    atomic_long checkpoint, committed, seeds;
    atomic_bool over, delivered[MAX_IDS];
} run;

// cmocka cannot fail a test from another thread or process.
static void insist(bool ok, const hr_error *err) {
    if (!ok) {
        fprintf(stderr, "%s\n", err ? err->message : "a role saw a wrong result");
        abort();
    }
}

static hr_verdict verdict_of(int64_t id) {
    uint64_t draw = hr_random_key(7, (uint64_t)id) % 6;
    return draw < 4 ? HR_VERDICT_USABLE : draw == 4 ? HR_VERDICT_NO_SIGNAL : HR_VERDICT_FAILED;
}

static void make_weights(uint64_t *words, hr_weights_version version) {
    hr_random random = {hr_random_key((uint64_t)version.epoch, (uint64_t)version.step)};
    for (size_t i = 0; i < WEIGHT_WORDS; i++)
        words[i] = hr_random_next(&random);
}

static bool are_weights_of(const hr_buf *weights, hr_weights_version version) {
    uint64_t words[WEIGHT_WORDS];
    make_weights(words, version);
    return weights->size == sizeof words && memcmp(weights->data, words, sizeof words) == 0;
}

static void play(run *r, hr_store *store, int64_t id, int64_t version, hr_random *random) {
    hr_error err;
    hr_sleep(hr_random_uniform(random) * 2e-3);
    if (hr_random_between(random, 0, 9) == 0) {
        insist(hr_store_release(store, id, &err), &err);
        return;
    }
    hr_group_header header = plain_header(id, verdict_of(id), version);
    insist(hr_store_deliver(store, &header, &id, sizeof id, &err), &err);
    insist(id < MAX_IDS, NULL);
    r->delivered[id] = true;
}

static void *act(void *argument) {
    run *r = argument;
    hr_random random = {(uint64_t)r->seeds++};
    hr_error err;
    hr_store *store;
    insist(open_store_under_test(&store, r->folder.text, HR_STORE_READ_WRITE, &err), &err);
    hr_claim_request request = {{0}, BATCH, r->max_staleness, 2 * BATCH, HOUR, 0};
    hr_buf weights = {0};
    while (!r->over) {
        bool fetched;
        insist(hr_store_fetch_weights(store, &request.weights, &weights, &fetched, &err), &err);
        insist(!fetched || are_weights_of(&weights, request.weights), NULL);
        // Some claims expire at once, so that two actors play the same id.
        request.ttl_s = hr_random_between(&random, 0, 9) ? HOUR : 0;
        hr_claim claim;
        insist(hr_store_claim(store, &request, &claim, &err), &err);
        if (claim.answer == HR_CLAIM_GRANTED)
            play(r, store, claim.id, request.weights.step, &random);
        else
            hr_sleep(2e-4);
    }
    hr_buf_free(&weights);
    hr_store_close(store);
    return NULL;
}

static void learn(run *r) {
    hr_error err;
    hr_store *store;
    hr_weights_version version = {.step = r->checkpoint};
    uint64_t words[WEIGHT_WORDS];
    insist(open_store_under_test(&store, r->folder.text, HR_STORE_READ_WRITE, &err) &&
               hr_store_begin_epoch(store, version.step, &version.epoch, &err),
           &err);
    make_weights(words, version);
    insist(hr_store_publish(store, words, sizeof words, &err), &err);
    hr_stored_group groups[BATCH] = {0};
    while (version.step < r->steps) {
        bool taken;
        insist(hr_store_take(store, BATCH, r->max_staleness, groups, &taken, &err), &err);
        if (!taken) {
            hr_sleep(2e-4);
            continue;
        }
        version.step++;
        make_weights(words, version);
        hr_step_commit commit = {version.step, .weights_follow = true, .busy_s = 1, .wall_s = 1};
        insist(hr_store_commit(store, &commit, &err), &err);
        r->committed++;
        insist(hr_store_publish(store, words, sizeof words, &err), &err);
        if (version.step % CHECKPOINT_EVERY == 0)
            r->checkpoint = version.step;
    }
    for (int i = 0; i < BATCH; i++)
        hr_buf_free(&groups[i].record);
    hr_store_close(store);
}

// All the roles open the store at once, which on the first run also makes it.
static void run_roles(run *r) {
    pthread_t actors[ACTORS];
    r->over = false;
    for (int i = 0; i < ACTORS; i++)
        insist(pthread_create(&actors[i], NULL, act, r) == 0, NULL);
    learn(r);
    r->over = true;
    for (int i = 0; i < ACTORS; i++)
        pthread_join(actors[i], NULL);
}

static run *new_run(int64_t max_staleness, int64_t steps) {
    run *r = mmap(NULL, sizeof *r, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(r != MAP_FAILED);
    r->folder = scratch_folder();
    r->max_staleness = max_staleness;
    r->steps = steps;
    return r;
}

static void check_groups(run *r, hr_store *store, const hr_store_summary *summary) {
    int64_t by_fate[HR_FATE_FAILED + 1] = {0}, usable = 0, from = 0;
    hr_stored_group group = {0};
    for (bool found;; from = group.header.id + 1) {
        assert_ok(hr_store_scan(store, from, &group, &found, &test_error));
        for (int64_t absent = from; absent < (found ? group.header.id : MAX_IDS); absent++)
            require(!r->delivered[absent]);
        if (!found)
            break;
        require(holds_its_id(&group) && group.trained_step <= summary->step);
        by_fate[group.fate] += GROUP_SIZE;
        if (r->max_staleness == 0 && group.fate == HR_FATE_TRAINED) {
            // The one synchronous schedule: usable ids in order, played by the latest weights.
            require(group.trained_step == usable / BATCH + 1);
            require(group.header.oldest_version == group.trained_step - 1);
        }
        usable += group.header.verdict == HR_VERDICT_USABLE;
    }
    hr_buf_free(&group.record);
    const hr_ledger *ledger = &summary->ledger;
    int64_t expected[] = {ledger->waiting, ledger->trained, ledger->stale, ledger->no_signal,
                          ledger->failed};
    assert_memory_equal(by_fate, expected, sizeof expected);
    require(ledger->trained == summary->step * BATCH * GROUP_SIZE);
}

static void check_run(run *r) {
    hr_store *store = open_store(r->folder.text, HR_STORE_READ_ONLY);
    hr_store_summary summary = summarize(store);
    require(summary.step >= r->checkpoint);
    // A commit may have landed just before its process was killed.
    require(summary.busy_s == (double)r->committed || summary.busy_s == (double)r->committed + 1);
    r->committed = (long)summary.busy_s;
    check_groups(r, store, &summary);
    hr_weights_version version = {0};
    hr_buf weights = {0};
    bool fetched;
    assert_ok(hr_store_fetch_weights(store, &version, &weights, &fetched, &test_error));
    if (fetched)
        require(version.epoch == summary.epoch && version.step <= summary.step &&
                version.step >= summary.step - 1 && are_weights_of(&weights, version));
    else
        require(summary.step == r->checkpoint);
    hr_buf_free(&weights);
    hr_store_close(store);
}

static void finish_and_check(run *r) {
    run_roles(r);
    check_run(r);
    if (on_redis()) {
        require(count_keys(r->folder.text, "weights:*") == 1);
    } else {
        hr_path pattern = hr_path_join(r->folder.text, "weights-*");
        glob_t files;
        require(glob(pattern.text, 0, NULL, &files) == 0 && files.gl_pathc == 1);
        globfree(&files);
    }
    munmap(r, sizeof *r);
}

static void threads_share_a_store(void **state) {
    (void)state;
    finish_and_check(new_run(2, 40));
}

static void synchronous_batches_do_not_depend_on_timing(void **state) {
    (void)state;
    finish_and_check(new_run(0, 40));
}

static void handles_can_make_one_store_at_once(void **state) {
    (void)state;
    for (int round = 0; round < 15; round++)
        finish_and_check(new_run(0, 0));
}

static void kill_a_writer(run *r, int64_t commits, hr_random *random) {
    int64_t goal = r->committed + commits;
    pid_t child = fork();
    require(child >= 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        run_roles(r);
        _exit(1);
    }
    // Counting commits first spreads the kills over the run on a machine of any speed.
    int status;
    while (r->committed < goal) {
        require(waitpid(child, &status, WNOHANG) == 0);
        hr_sleep(2e-4);
    }
    hr_sleep(hr_random_uniform(random) * 1e-2);
    kill(child, SIGKILL);
    require(waitpid(child, &status, 0) == child);
    require(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

static void kill_9_loses_nothing(void **state) {
    (void)state;
    hr_random random = {3};
    for (int64_t max_staleness = 0; max_staleness <= 2; max_staleness += 2) {
        run *r = new_run(max_staleness, 0);
        run_roles(r);
        r->steps = INT64_MAX;
        for (int round = 0; round < (on_redis() ? 10 : 30); round++) {
            kill_a_writer(r, round % 5, &random);
            check_run(r);
        }
        r->steps = r->checkpoint + 5;
        finish_and_check(r);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_share_a_store),
        cmocka_unit_test(synchronous_batches_do_not_depend_on_timing),
        cmocka_unit_test(handles_can_make_one_store_at_once),
        cmocka_unit_test(kill_9_loses_nothing),
    };
    return run_on_both_stores(tests);
}
