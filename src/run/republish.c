#include "run/republish.h"

#include "base/clock.h"

#include <math.h>

static const double longest_interval_s = 60;

// A queue's weights count as the present step's, even if that was skipped.
static bool republish(const hr_recorder *recorder, hr_store *store, hr_error *err) {
    const hr_gate *gate = recorder->gate;
    const hr_buf *bytes = gate ? &gate->holder : &recorder->published;
    if (!recorder->config->task->window)
        return hr_store_publish(store, hr_buf_text(bytes), bytes->size, err);
    return hr_store_publish_as(store, gate ? gate->holder_step : recorder->published_step,
                               hr_buf_text(bytes), bytes->size, err);
}

bool hr_republish_if_starved(hr_republisher *self, bool fed, hr_recorder *recorder, hr_store *store,
                             hr_error *err) {
    double now = hr_now(), lease_s = recorder->config->fleet.lease_s;
    if (fed || self->due_at == 0) {
        *self = (hr_republisher){fed ? 0 : now + lease_s, lease_s};
        return true;
    }
    // Their threads own the bytes while they work.
    if (now < self->due_at || hr_chore_is_busy(&recorder->chore) ||
        (recorder->gate && hr_chore_is_busy(&recorder->gate->chore)))
        return true;
    bool ok = hr_chore_check(&recorder->chore, err) && republish(recorder, store, err);
    self->interval_s = fmin(2 * self->interval_s, longest_interval_s);
    self->due_at = hr_now() + self->interval_s;
    return ok;
}
