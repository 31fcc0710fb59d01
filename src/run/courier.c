#include "run/courier.h"

#include "base/clock.h"
#include "base/log.h"
#include "run/presence.h"

#include <math.h>
#include <stdlib.h>

// Another actor of this host may have died with groups in the spool.
static const double drain_interval_s = 2;
static const double first_retry_s = 0.05, longest_retry_s = 1, retry_share = 0.25;

// Where there is surely a run folder, it is in that.
static hr_path spool_parent(const hr_run_config *config) {
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    if (config->fleet.spool)
        return hr_path_format("%s", config->fleet.spool);
    if (config->store && !config->worker && state && state[0] == '/')
        return hr_path_join(state, "headrace/spool");
    if (config->store && !config->worker && home && home[0] == '/')
        return hr_path_join(home, ".local/state/headrace/spool");
    return hr_path_join(config->run, "spool");
}

bool hr_courier_open(hr_courier *courier, const hr_run_config *config, uint64_t worker,
                     hr_error *err) {
    hr_spool_open(&courier->spool, spool_parent(config).text, config->id, worker);
    // A lone process whose disk is full has nobody to wait for.
    courier->patience_s = config->worker && !config->store ? 0 : config->fleet.patience_s;
    courier->drained_at = -INFINITY;
    return hr_presence_open_store(&courier->store, config, err);
}

void hr_courier_close(hr_courier *courier) {
    hr_spool *spool = &courier->spool;
    hr_spool_save(spool);
    size_t kept = courier->cut_off ? hr_spool_count(spool) : 0;
    if (kept)
        hr_log("%zu finished groups wait in %s, for the run's next actor on this host", kept,
               spool->folder.text);
    if (spool->unsaved_count && courier->patience_s > 0)
        hr_log("%zu finished groups could not be saved, and will be played again",
               spool->unsaved_count);
    hr_spool_close(spool);
    hr_store_close(courier->store);
}

bool hr_courier_tell(const hr_courier *courier, json_t *event, hr_error *err) {
    if (courier->listener)
        return courier->listener(event, err);
    json_decref(event);
    return true;
}

static bool tell_of_group(const hr_courier *courier, const char *event,
                          const hr_group_header *header, hr_error *err) {
    return !courier->listener || courier->listener(json_pack("{ss sI sI}", "event", event, "group",
                                                             (json_int_t)header->id, "episodes",
                                                             (json_int_t)header->episodes),
                                                   err);
}

static bool count_delivery(hr_courier *courier, const hr_group_header *header, hr_error *err) {
    courier->groups++;
    courier->episodes += header->episodes;
    return tell_of_group(courier, "delivered", header, err);
}

// A try that times out holds up the groups in play, so they get as long again before the next.
static bool bear_with(hr_courier *courier, double began_at, hr_error *err) {
    double now = hr_now();
    bool is_news = !courier->cut_off;
    if (is_news)
        courier->cut_off_at = now;
    courier->cut_off = true;
    double down_s = now - courier->cut_off_at;
    courier->retry_at =
        now + fmax(now - began_at, fmin(first_retry_s + retry_share * down_s, longest_retry_s));
    hr_spool_save(&courier->spool);
    if (courier->patience_s == 0)
        return false;
    if (down_s >= courier->patience_s)
        return hr_fail_in(err,
                          "the actor gives up after %g s (fleet.patience), and its spool is in %s",
                          courier->patience_s, courier->spool.folder.text);
    if (!is_news)
        return true;
    hr_log("the actor is cut off: %s; it keeps finished groups in %s, and tries for up to %g s",
           err->message, courier->spool.folder.text, courier->patience_s);
    return hr_courier_tell(courier, json_pack("{ss}", "event", "cut_off"), err);
}

static bool keep(hr_courier *courier, const hr_group_header *header, const hr_buf *record,
                 hr_error *err) {
    bool saved;
    return hr_spool_keep(&courier->spool, header, record, &saved, err) &&
           (!saved || tell_of_group(courier, "spooled", header, err));
}

// A server that has lost its last writes does not know the id, and would refuse it for ever.
static bool deliver(void *context, const hr_group_header *header, const void *record, size_t size,
                    bool *hopeless, hr_error *err) {
    hr_courier *courier = context;
    hr_store_summary summary;
    if (hr_store_deliver(courier->store, header, record, size, err))
        return count_delivery(courier, header, err);
    *hopeless = !hr_store_is_cut_off(courier->store) &&
                hr_store_summarize(courier->store, &summary, err) && header->id >= summary.next_id;
    return false;
}

bool hr_courier_send(hr_courier *courier, const hr_group_header *header, const hr_buf *record,
                     hr_error *err) {
    if (courier->cut_off)
        return keep(courier, header, record, err);
    double began_at = hr_now();
    bool hopeless = false;
    if (deliver(courier, header, record->data, record->size, &hopeless, err))
        return true;
    if (hopeless)
        hr_log("a finished group is dropped: %s", err->message);
    return hopeless || (hr_store_is_cut_off(courier->store) && keep(courier, header, record, err) &&
                        bear_with(courier, began_at, err));
}

bool hr_courier_begin_round(hr_courier *courier, hr_error *err) {
    if (!courier->cut_off && hr_now() < courier->drained_at + drain_interval_s)
        return true;
    courier->drained_at = hr_now();
    return hr_spool_drain(&courier->spool, deliver, courier, err);
}

bool hr_courier_end_round(hr_courier *courier, bool ok, double began_at, hr_error *err) {
    if (!ok)
        return hr_store_is_cut_off(courier->store) && bear_with(courier, began_at, err);
    if (!courier->cut_off)
        return true;
    courier->cut_off = false;
    hr_log("the actor has the store again, after %.1f s", hr_now() - courier->cut_off_at);
    return hr_courier_tell(courier, json_pack("{ss}", "event", "reconnected"), err);
}
