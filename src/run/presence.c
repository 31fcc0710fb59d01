#include "run/presence.h"

#include "base/clock.h"
#include "base/random.h"
#include "base/utf8.h"
#include "run/lease.h"
#include "run/load.h"
#include "run/place.h"

#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

static const double rate_memory_s = 15;
// On busy cores a shorter claim would lapse under a live actor, and its group be played twice.
static const double least_claim_s = 2;

typedef struct {
    int64_t *ids;
    size_t count, capacity;
} claims;

struct hr_presence {
    const hr_run_config *config;
    hr_store *store;
    pthread_t thread;
    sem_t wake;
    pthread_mutex_t lock; // of all down to `closing`
    hr_worker worker;
    hr_load_sums spent;
    claims held;
    bool closing;
    // The thread's own. The sums forget.
    claims renewed;
    double reported_at, recent_done, recent_s;
    int64_t reported_done;
};

static bool set_claims(claims *to, const int64_t *ids, size_t count) {
    if (count && !hr_grow(&to->ids, &to->capacity, count, sizeof *ids))
        return false;
    if (count)
        memcpy(to->ids, ids, count * sizeof *ids);
    to->count = count;
    return true;
}

static double measure_rate(hr_presence *presence, int64_t done) {
    double now = hr_now(), seconds = now - presence->reported_at;
    double kept = exp(-seconds / rate_memory_s);
    presence->recent_done =
        kept * presence->recent_done + fmax(0, (double)(done - presence->reported_done));
    presence->recent_s = kept * presence->recent_s + seconds;
    presence->reported_at = now;
    presence->reported_done = done;
    return presence->recent_s > 0 ? presence->recent_done / presence->recent_s : 0;
}

// False after the last.
static bool report(hr_presence *presence) {
    pthread_mutex_lock(&presence->lock);
    if (presence->spent.weight > 0)
        presence->worker.load = hr_load_mean(&presence->spent);
    presence->spent = (hr_load_sums){0};
    hr_worker worker = presence->worker;
    worker.left = presence->closing;
    set_claims(&presence->renewed, presence->held.ids, presence->held.count);
    pthread_mutex_unlock(&presence->lock);
    worker.rate = measure_rate(presence, worker.done);
    hr_error ignored;
    if (!worker.left &&
        !hr_store_renew(presence->store, presence->renewed.ids, presence->renewed.count,
                        hr_presence_claim_seconds(presence->config), &ignored))
        return true;
    hr_store_report(presence->store, &worker, &ignored);
    return !worker.left;
}

static void await_next_report(hr_presence *presence) {
    struct timespec until = hr_time_after(hr_lease_interval(presence->config));
    sem_clockwait(&presence->wake, CLOCK_MONOTONIC, &until);
}

static void *keep_reporting(void *argument) {
    do
        await_next_report(argument);
    while (report(argument));
    return NULL;
}

static void name_worker(hr_worker *worker) {
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    snprintf(worker->name, sizeof worker->name, "%.*s:%d",
             (int)hr_utf8_valid_prefix(host, strlen(host)), host, (int)getpid());
    uint64_t drawn = 0;
    if (getrandom(&drawn, sizeof drawn, 0) != sizeof drawn)
        drawn = hr_random_key((uint64_t)(hr_wall_time() * 1e6), (uint64_t)getpid());
    worker->id = drawn | 1;
}

static void free_presence(hr_presence *presence) {
    hr_store_close(presence->store);
    sem_destroy(&presence->wake);
    pthread_mutex_destroy(&presence->lock);
    free(presence->held.ids);
    free(presence->renewed.ids);
    free(presence);
}

bool hr_presence_start(hr_presence **out, const hr_run_config *config, hr_role role, int ranks,
                       hr_error *err) {
    hr_presence *presence = calloc(1, sizeof *presence);
    *out = NULL;
    if (!presence)
        return hr_no_memory(err);
    presence->config = config;
    presence->worker = (hr_worker){.role = role, .ranks = ranks};
    presence->reported_at = hr_now();
    name_worker(&presence->worker);
    // A standby starts again after each outage, and is still the same worker.
    if (role != HR_ROLE_ACTOR)
        presence->worker.id = config->worker;
    sem_init(&presence->wake, 0, 0);
    pthread_mutex_init(&presence->lock, NULL);
    bool ok = hr_presence_open_store(&presence->store, config, err) && report(presence) &&
              (pthread_create(&presence->thread, NULL, keep_reporting, presence) == 0 ||
               hr_fail(err, "cannot start a thread; ask for fewer with --threads"));
    if (ok)
        *out = presence;
    else
        free_presence(presence);
    return ok;
}

bool hr_presence_open_store(hr_store **out, const hr_run_config *config, hr_error *err) {
    hr_store_address address = hr_run_address(config);
    address.patience_s = 0;
    *out = NULL;
    return hr_store_open_at(out, &address, HR_STORE_READ_WRITE, err) &&
           (*out || hr_fail(err, "the store of the run %s is gone", address.name));
}

uint64_t hr_presence_id(const hr_presence *presence) {
    return presence->worker.id;
}

void hr_presence_note(hr_presence *presence, hr_role role, hr_weights_version version,
                      int64_t done) {
    pthread_mutex_lock(&presence->lock);
    bool promoted = role != presence->worker.role;
    presence->worker.role = role;
    presence->worker.version = version;
    presence->worker.done = done;
    pthread_mutex_unlock(&presence->lock);
    if (promoted)
        sem_post(&presence->wake);
}

void hr_presence_spend(hr_presence *presence, hr_load load, double seconds) {
    pthread_mutex_lock(&presence->lock);
    hr_load_add(&presence->spent, load, seconds);
    pthread_mutex_unlock(&presence->lock);
}

double hr_presence_claim_seconds(const hr_run_config *config) {
    return fmax(config->fleet.lease_s, least_claim_s);
}

bool hr_presence_hold(hr_presence *presence, const int64_t *ids, size_t count, hr_error *err) {
    pthread_mutex_lock(&presence->lock);
    bool ok = set_claims(&presence->held, ids, count);
    pthread_mutex_unlock(&presence->lock);
    return ok || hr_no_memory(err);
}

void hr_presence_close(hr_presence *presence) {
    if (!presence)
        return;
    pthread_mutex_lock(&presence->lock);
    presence->closing = true;
    pthread_mutex_unlock(&presence->lock);
    sem_post(&presence->wake);
    pthread_join(presence->thread, NULL);
    free_presence(presence);
}
