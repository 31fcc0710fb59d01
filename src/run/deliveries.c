#include "run/deliveries.h"

#include "run/curves.h"

#include <math.h>

bool hr_deliveries_open(hr_deliveries *deliveries, const hr_task *task, hr_store *store,
                        hr_error *err) {
    deliveries->task = task;
    return hr_store_summarize_named(store, &deliveries->last, &deliveries->last_named, err);
}

static void measure_rewards(const hr_store_summary *summary, const hr_store_summary *last,
                            json_t *metrics) {
    const hr_group_sums *now = &summary->delivered, *then = &last->delivered;
    double scored = (double)(now->scored - then->scored);
    double played = (double)(summary->ledger.produced - last->ledger.produced);
    hr_json_set_float(metrics, "reward", (now->reward_sum - then->reward_sum) / scored);
    hr_json_set_float(
        metrics, "success_rate",
        now->judged > then->judged ? (double)(now->successes - then->successes) / played : NAN);
    hr_json_set_float(metrics, "cut_share", (double)(now->cut - then->cut) / scored);
}

bool hr_deliveries_measure(hr_deliveries *deliveries, hr_store *store, json_t *metrics,
                           double interval_s, hr_error *err) {
    hr_store_summary summary;
    if (!hr_store_summarize_named(store, &summary, &deliveries->spare, err))
        return false;
    int64_t sampled = summary.delivered.sampled_tokens - deliveries->last.delivered.sampled_tokens;
    if (deliveries->task->window) {
        json_object_set_new(metrics, "samples", json_integer(sampled));
    } else if (hr_task_has_rewards(deliveries->task)) {
        measure_rewards(&summary, &deliveries->last, metrics);
        json_object_set_new(metrics, "sampled_tokens", json_integer(sampled));
        hr_json_set_float(metrics, "sampled_tokens_per_s", (double)sampled / interval_s);
    } else {
        hr_json_set_float(metrics, "tokens_per_s",
                          json_number_value(json_object_get(metrics, "tokens")) / interval_s);
    }
    json_object_set_new(metrics, "episodes", json_integer(summary.ledger.produced));
    hr_named_sums earlier = deliveries->last_named;
    deliveries->last = summary;
    deliveries->last_named = deliveries->spare;
    deliveries->spare = earlier;
    return hr_curves_set(metrics, &deliveries->last_named, &earlier, err);
}

void hr_deliveries_close(hr_deliveries *deliveries) {
    hr_named_sums_free(&deliveries->last_named);
    hr_named_sums_free(&deliveries->spare);
}
