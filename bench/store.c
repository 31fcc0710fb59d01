// usage: store FOLDER|URL [RATE [SECONDS [ACTORS]]]
// Prints as JSON how fast records get from actors to a learner through a new store. Each actor is
// a process. RATE is the records a second that they offer in all, or 0 for as many as they can.
#include "store/store.h"
#include "base/clock.h"
#include "base/random.h"

#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RECORD_BYTES = 10000, EPISODES = 8, BATCH = 256, LEAD = 4 * BATCH, MAX_STALENESS = 64 };
enum { CHECKPOINT_EVERY = 10, STORE_BYTES = 64 << 20, MOST_ACTORS = 1024, MOST_RECORDS = 1 << 23 };
static const double warm_up_s = 2, poll_s = 0.001, longest_pause_s = 0.05, claim_ttl_s = 120;

typedef struct {
    atomic_long count;
    float seconds[MOST_RECORDS];
} latencies;

// Shared by the processes.
typedef struct {
    hr_store_address address;
    double rate, seconds;
    int actors;
    double begins, counts_from, ends; // set before `started`
    atomic_int ready;
    atomic_bool started, failed;
    atomic_long delivered, checkpoint_step;
    int64_t trimmed;
    latencies delivery, transit;
} trial;

// Starts each record.
typedef struct {
    int64_t id;
    double sent;
} stamp;

static void note(const trial *run, latencies *list, double start) {
    double now = hr_now();
    long place = now >= run->counts_from && now < run->ends ? list->count++ : MOST_RECORDS;
    if (place < MOST_RECORDS)
        list->seconds[place] = (float)(now - start);
}

static int compare(const void *a, const void *b) {
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

static void print_latencies(const char *name, latencies *list) {
    size_t count = (size_t)(list->count < MOST_RECORDS ? list->count : MOST_RECORDS);
    qsort(list->seconds, count, sizeof *list->seconds, compare);
    printf(", \"%s_ms\": {\"median\": %.2f, \"p99\": %.2f}", name, 1e3 * list->seconds[count / 2],
           1e3 * list->seconds[count * 99 / 100]);
}

// A refused actor asks less and less often, as a real one does.
static bool claim_next(trial *run, hr_store *store, hr_claim_request *request, hr_claim *claim,
                       hr_error *err) {
    hr_buf weights = {0};
    bool ok, fetched;
    double pause_s = poll_s;
    while ((ok = hr_store_claim(store, request, claim, err)) && claim->answer != HR_CLAIM_GRANTED &&
           hr_now() < run->ends && !run->failed &&
           (ok = hr_store_fetch_weights(store, &request->weights, &weights, &fetched, err)))
        hr_sleep(pause_s = fmin(2 * pause_s, longest_pause_s));
    hr_buf_free(&weights);
    return ok;
}

// A record's way to the learner counts from when it was due, so a store that falls behind the
// offered rate cannot hide that.
static bool act(trial *run, hr_store *store, int index, hr_error *err) {
    hr_random random = {(uint64_t)index};
    uint64_t record[RECORD_BYTES / sizeof(uint64_t)];
    for (size_t i = 0; i < HR_COUNT(record); i++)
        record[i] = hr_random_next(&random);
    hr_claim_request request = {.batch = BATCH,
                                .max_staleness = MAX_STALENESS,
                                .lead = LEAD,
                                .ttl_s = claim_ttl_s,
                                .worker = (uint64_t)index + 1};
    for (int64_t turn = index;; turn += run->actors) {
        double due = run->rate > 0 ? run->begins + (double)turn / run->rate : hr_now();
        double wait = due - hr_now();
        if (fmax(due, hr_now()) >= run->ends || run->failed)
            return true;
        if (wait > 0)
            hr_sleep(wait);
        hr_claim claim;
        if (!claim_next(run, store, &request, &claim, err))
            return false;
        if (claim.answer != HR_CLAIM_GRANTED)
            return true;
        double start = hr_now();
        memcpy(record, &(stamp){claim.id, run->rate > 0 ? due : start}, sizeof(stamp));
        hr_group_header header = {.id = claim.id,
                                  .episodes = EPISODES,
                                  .oldest_version = request.weights.step,
                                  .reward_sum = hr_random_uniform(&random) * EPISODES,
                                  .sampled_tokens = 1000};
        if (!hr_store_deliver(store, &header, record, sizeof record, err))
            return false;
        note(run, &run->delivery, start);
        run->delivered++;
    }
}

// Beside the learner, as in a run.
static bool keep_trimming(trial *run, hr_store *store, hr_error *err) {
    hr_store_join_epoch(store, 1);
    while (hr_now() < run->ends && !run->failed) {
        int64_t bytes, step = run->checkpoint_step;
        bool trimmed = false;
        if (!hr_store_size(store, &bytes, err))
            return false;
        hr_trim_request request = {step, step, bytes - STORE_BYTES};
        if (request.bytes > 0 && !hr_store_trim(store, &request, &trimmed, err))
            return false;
        if (!trimmed)
            hr_sleep(10 * poll_s);
    }
    return true;
}

static bool receive(trial *run, const hr_stored_group *group, hr_error *err) {
    stamp found = {.id = -1};
    if (group->record.size == RECORD_BYTES)
        memcpy(&found, group->record.data, sizeof found);
    note(run, &run->transit, found.sent);
    return found.id == group->header.id ||
           hr_fail(err, "group %" PRId64 " has another's record", group->header.id);
}

// The weights never change, and so count as those of each new step.
static bool learn(trial *run, hr_store *store, int64_t *step, hr_error *err) {
    hr_stored_group groups[BATCH] = {0};
    bool ok = true, taken;
    while (ok && hr_now() < run->ends && !run->failed) {
        ok = hr_store_take(store, BATCH, MAX_STALENESS, groups, &taken, err);
        if (!taken) {
            hr_sleep(poll_s);
            continue;
        }
        for (int i = 0; ok && i < BATCH; i++)
            ok = receive(run, &groups[i], err);
        ok = ok && hr_store_commit(store, &(hr_step_commit){.step = ++*step}, err) &&
             (*step % CHECKPOINT_EVERY || hr_store_sync(store, err));
        run->checkpoint_step = *step - *step % CHECKPOINT_EVERY;
    }
    for (int i = 0; i < BATCH; i++)
        hr_buf_free(&groups[i].record);
    return ok;
}

static bool check_ledger(trial *run, hr_store *store, int64_t steps, hr_error *err) {
    hr_store_summary summary;
    if (!hr_store_summarize(store, &summary, err))
        return false;
    const hr_ledger *ledger = &summary.ledger;
    run->trimmed = summary.trimmed / EPISODES;
    return (ledger->produced == run->delivered * EPISODES &&
            ledger->trained == steps * BATCH * EPISODES &&
            ledger->produced == ledger->trained + ledger->stale + ledger->waiting) ||
           hr_fail(err, "the ledger does not balance");
}

// An SQLite connection must not cross a fork, so every process opens its own afterwards.
// The one after the actors trims.
static void start_process(trial *run, int index) {
    pid_t child = fork();
    if (child < 0)
        run->failed = true;
    if (child != 0)
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    hr_store *store;
    hr_error err;
    bool ok = hr_store_open_at(&store, &run->address, HR_STORE_READ_WRITE, &err);
    run->ready++;
    while (ok && !run->started && !run->failed)
        hr_sleep(10 * poll_s);
    if (!(ok &&
          (index < run->actors ? act(run, store, index, &err) : keep_trimming(run, store, &err)))) {
        fprintf(stderr, "%s\n", err.message);
        run->failed = true;
    }
    hr_store_close(store);
    _exit(0);
}

static double cpu_seconds(int who) {
    struct rusage usage;
    getrusage(who, &usage);
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           1e-6 * (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
}

static bool run_trial(trial *run, hr_error *err) {
    for (int i = 0; i <= run->actors; i++)
        start_process(run, i);
    hr_store *store;
    int64_t epoch, steps = 0;
    bool ok = hr_store_open_at(&store, &run->address, HR_STORE_READ_WRITE, err) &&
              hr_store_begin_epoch(store, 0, &epoch, err) && hr_store_publish(store, NULL, 0, err);
    while (ok && run->ready <= run->actors && !run->failed)
        hr_sleep(10 * poll_s);
    run->begins = hr_now() + 20 * poll_s;
    run->counts_from = run->begins + warm_up_s;
    run->ends = run->counts_from + run->seconds;
    run->started = ok;
    ok = ok && learn(run, store, &steps, err);
    if (!ok)
        run->failed = true;
    for (int status; wait(&status) > 0;)
        if (status != 0)
            run->failed = true;
    ok = ok && (!run->failed || hr_fail(err, "a process failed")) &&
         check_ledger(run, store, steps, err);
    hr_store_close(store);
    return ok;
}

static bool read_arguments(trial *run, int argc, char **argv, hr_error *err) {
    static char id[17];
    snprintf(id, sizeof id, "%016" PRIx64,
             hr_random_key((uint64_t)getpid(), (uint64_t)(hr_wall_time() * 1e6)));
    run->rate = argc > 2 ? strtod(argv[2], NULL) : 0;
    run->seconds = argc > 3 ? strtod(argv[3], NULL) : 10;
    long actors = argc > 4 ? strtol(argv[4], NULL, 10) : 64;
    if (argc < 2 || argc > 5 || argv[1][0] == '-' || !(run->rate >= 0) || !(run->seconds > 0) ||
        actors < 1 || actors > MOST_ACTORS)
        return hr_reject(err, "usage: store FOLDER|URL [RATE [SECONDS [ACTORS]]]");
    run->actors = (int)actors;
    bool is_url = strstr(argv[1], "://") != NULL;
    run->address = (hr_store_address){
        .folder = argv[1], .url = is_url ? argv[1] : NULL, .name = "bench", .id = id};
    return is_url || access(argv[1], F_OK) != 0 ||
           hr_reject(err, "%s exists; name a new folder", argv[1]);
}

int main(int argc, char **argv) {
    hr_error err;
    trial *run = mmap(NULL, sizeof *run, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (!(run != MAP_FAILED || hr_no_memory(&err)) || !read_arguments(run, argc, argv, &err) ||
        !run_trial(run, &err)) {
        fprintf(stderr, "%s\n", err.message);
        return (int)err.status;
    }
    double cpu_s = cpu_seconds(RUSAGE_SELF) + cpu_seconds(RUSAGE_CHILDREN);
    printf("{\"records\": %ld, \"trimmed\": %" PRId64
           ", \"records_per_s\": %.0f, \"cpu_us_per_record\": %.0f",
           (long)run->delivered, run->trimmed, (double)run->transit.count / run->seconds,
           1e6 * cpu_s / fmax(1, (double)run->delivered));
    print_latencies("delivery", &run->delivery);
    print_latencies("to_take", &run->transit);
    printf("}\n");
    return 0;
}
