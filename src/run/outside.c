#include "run/outside.h"

#include "base/clock.h"
#include "base/log.h"
#include "run/task.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { MOST_UNANSWERED = 2, MOST_LANES = 1 << 16 };

struct hr_outside {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    json_t *plan;
    const hr_weights *tensors;
    int lanes;
    hr_errand *first, **end;

    hr_step_note notes[MOST_UNANSWERED]; // the oldest first
    int unanswered, skipped_in_a_row;
    double busy_s, wall_s, last_end;

    bool saving, publishes;
    int64_t saved_step;
    hr_buf weights;

    bool detached, ended;
    hr_error abandonment, failure;
};

void hr_errand_free(hr_errand *request) {
    if (request)
        hr_arrays_free(&request->arrays);
    free(request);
}

bool hr_outside_check(const hr_run_config *config, hr_error *err) {
    return config->task->outside ||
           hr_reject(err,
                     "%s: only the tasks agent and go train in JAX or through the library; for %s, "
                     "use `headrace train` with learn.backend: c",
                     config->path.text, config->task->name);
}

bool hr_outside_open(hr_outside **out, hr_error *err) {
    hr_outside *self = *out = calloc(1, sizeof *self);
    if (!self)
        return hr_no_memory(err);
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->changed, NULL);
    self->end = &self->first;
    return true;
}

static hr_errand *pop(hr_outside *self) {
    hr_errand *request = self->first;
    if (request && !(self->first = request->next))
        self->end = &self->first;
    return request;
}

void hr_outside_close(hr_outside *outside) {
    if (!outside)
        return;
    while (outside->first)
        hr_errand_free(pop(outside));
    for (int i = 0; i < outside->unanswered; i++)
        json_decref(outside->notes[i].metrics);
    json_decref(outside->plan);
    hr_buf_free(&outside->weights);
    pthread_cond_destroy(&outside->changed);
    pthread_mutex_destroy(&outside->lock);
    free(outside);
}

static void enter(hr_outside *self) {
    pthread_mutex_lock(&self->lock);
}

static bool leave(hr_outside *self, bool ok) {
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
    return ok;
}

static bool is_sound(const hr_error *state, hr_error *err) {
    if (state->status != HR_OK)
        *err = *state;
    return state->status == HR_OK;
}

static bool await_learner(hr_outside *self, hr_error *err) {
    if (!is_sound(&self->abandonment, err))
        return false;
    if (self->detached)
        return hr_fail(err, "the run has ended before its weights were saved");
    pthread_cond_wait(&self->changed, &self->lock);
    return true;
}

bool hr_outside_begin(hr_outside *outside, json_t *plan, const hr_weights *tensors, int *lanes,
                      hr_error *err) {
    enter(outside);
    outside->plan = plan;
    outside->tensors = tensors;
    pthread_cond_broadcast(&outside->changed);
    bool ok = true;
    while (ok && !outside->lanes)
        ok = await_learner(outside, err);
    *lanes = outside->lanes;
    return leave(outside, ok);
}

bool hr_outside_await_steps(hr_outside *outside, int steps, hr_error *err) {
    enter(outside);
    bool ok = true;
    while (ok && outside->unanswered >= steps)
        ok = await_learner(outside, err);
    return leave(outside, ok);
}

static bool push(hr_outside *self, const hr_errand *request, hr_error *err) {
    hr_errand *copy = malloc(sizeof *copy);
    if (!copy)
        return hr_no_memory(err);
    *copy = *request;
    *self->end = copy;
    self->end = &copy->next;
    return true;
}

bool hr_outside_train(hr_outside *outside, hr_arrays *arrays, double rate, hr_step_note note,
                      hr_error *err) {
    // A copy, as jansson's count of references does not order a free after another thread's use.
    if (!(note.metrics = json_deep_copy(note.metrics)))
        return hr_no_memory(err);
    enter(outside);
    if (!push(outside, &(hr_errand){.trains = true, note.position.step, rate, *arrays}, err)) {
        json_decref(note.metrics);
        return leave(outside, false);
    }
    *arrays = (hr_arrays){0};
    outside->notes[outside->unanswered++] = note;
    return leave(outside, true);
}

int hr_outside_collect(hr_outside *outside, hr_step_commit *commit) {
    enter(outside);
    commit->busy_s = outside->busy_s;
    commit->wall_s = outside->wall_s;
    outside->busy_s = outside->wall_s = 0;
    int skipped = outside->skipped_in_a_row;
    leave(outside, true);
    return skipped;
}

bool hr_outside_ask_to_save(hr_outside *outside, int64_t step, bool publish, const char *checkpoint,
                            hr_error *err) {
    hr_errand request = {.step = step,
                         .publish = publish,
                         .checkpoint = hr_path_format("%s", checkpoint ? checkpoint : "")};
    enter(outside);
    outside->saving = true;
    outside->publishes = publish;
    outside->saved_step = step;
    return leave(outside, push(outside, &request, err));
}

bool hr_outside_await_saved(hr_outside *outside, hr_buf *weights, hr_error *err) {
    enter(outside);
    bool ok = true;
    while (ok && (outside->saving ||
                  (outside->unanswered && outside->notes->position.step <= outside->saved_step)))
        ok = await_learner(outside, err);
    if (ok && outside->publishes) {
        hr_buf_free(weights);
        *weights = outside->weights;
        outside->weights = (hr_buf){0};
    }
    return leave(outside, ok);
}

void hr_outside_detach(hr_outside *outside) {
    enter(outside);
    outside->detached = true;
    leave(outside, true);
}

void hr_outside_end(hr_outside *outside, const hr_error *failure) {
    enter(outside);
    outside->detached = outside->ended = true;
    if (failure)
        outside->failure = *failure;
    leave(outside, true);
}

bool hr_outside_await_plan(hr_outside *outside, hr_buf *plan, hr_error *err) {
    enter(outside);
    while (!outside->plan && !outside->ended)
        pthread_cond_wait(&outside->changed, &outside->lock);
    if (outside->plan)
        hr_json_append(plan, outside->plan);
    return leave(outside, is_sound(&outside->failure, err) && hr_buf_check(plan, err));
}

bool hr_outside_next(hr_outside *outside, int lanes, hr_errand **request, hr_error *err) {
    *request = NULL;
    enter(outside);
    if (lanes < 1 || lanes > MOST_LANES || (outside->lanes && lanes != outside->lanes))
        return leave(outside,
                     hr_reject(err, "lanes is %d, but must be from 1 to %d, and never change",
                               lanes, MOST_LANES));
    outside->lanes = lanes;
    pthread_cond_broadcast(&outside->changed);
    while (!outside->ended && (outside->detached || !outside->first))
        pthread_cond_wait(&outside->changed, &outside->lock);
    *request = outside->ended ? NULL : pop(outside);
    return leave(outside, is_sound(&outside->failure, err));
}

static bool write_down(hr_outside *self, hr_step_note note, json_t *figures, double busy_s,
                       hr_error *err) {
    double now = hr_now(), wall_s = self->last_end > 0 ? now - self->last_end : busy_s;
    bool skipped = json_is_true(json_object_get(figures, "skipped"));
    busy_s = fmin(busy_s, wall_s);
    self->last_end = now;
    self->busy_s += busy_s;
    self->wall_s += wall_s;
    self->skipped_in_a_row = skipped ? self->skipped_in_a_row + 1 : 0;
    if (skipped)
        hr_log("step %" PRId64 " is skipped: its gradient is not finite", note.position.step);
    json_object_update_missing(note.metrics, figures);
    json_object_set_new(note.metrics, "skipped", json_boolean(skipped));
    hr_json_set_float(note.metrics, "utilization", busy_s / wall_s);
    hr_json_set_float(note.metrics, "busy_s", busy_s);
    hr_json_set_float(note.metrics, "step_s", wall_s);
    hr_progress_step(note.progress, note.position, note.metrics);
    return hr_metrics_append(note.file, note.metrics, err);
}

bool hr_outside_trained(hr_outside *outside, json_t *metrics, double busy_s, hr_error *err) {
    if (!(busy_s >= 0 && isfinite(busy_s)))
        return hr_reject(err, "busy_s is %g, but must be a number of seconds", busy_s);
    enter(outside);
    if (outside->unanswered == 0)
        return leave(outside, hr_reject(err, "no step is waiting for its metrics"));
    hr_step_note note = outside->notes[0];
    outside->notes[0] = outside->notes[1];
    outside->unanswered--;
    bool ok = outside->detached || write_down(outside, note, metrics, busy_s, err);
    json_decref(note.metrics);
    return leave(outside, ok);
}

// Actors would refuse them, far from the cause.
static bool check_weights(const hr_weights *tensors, const void *bytes, size_t size,
                          hr_error *err) {
    hr_safetensors *file = NULL;
    bool ok = hr_safetensors_open_bytes(&file, bytes, size, "the weights to publish", err);
    hr_stored_tensor stored;
    for (size_t i = 0; ok && i < tensors->count; i++)
        ok = hr_weights_find(tensors, &tensors->tensors[i], hr_safetensors_source(file), &stored,
                             err);
    hr_safetensors_close(file);
    return ok;
}

bool hr_outside_saved(hr_outside *outside, const void *weights, size_t size, hr_error *err) {
    hr_buf copy = {0};
    if (weights) // outside the lock, as they may be gigabytes
        hr_buf_append(&copy, weights, size);
    enter(outside);
    bool ok = hr_buf_check(&copy, err) &&
              (outside->saving || hr_reject(err, "nothing was asked to be saved")) &&
              (outside->detached || !outside->publishes ||
               check_weights(outside->tensors, hr_buf_text(&copy), copy.size, err));
    hr_buf_free(ok ? &outside->weights : &copy);
    if (ok) {
        outside->weights = copy;
        outside->saving = false;
    }
    return leave(outside, ok);
}

void hr_outside_abandon(hr_outside *outside, const char *reason, atomic_bool *stop) {
    enter(outside);
    atomic_store(stop, true);
    if (outside->abandonment.status == HR_OK)
        hr_error_set(&outside->abandonment, HR_FAILURE, "%s",
                     reason ? reason : "the learner gave up");
    pthread_cond_broadcast(&outside->changed);
    while (!outside->ended)
        pthread_cond_wait(&outside->changed, &outside->lock);
    leave(outside, true);
}

bool hr_outside_is_busy(hr_outside *outside) {
    enter(outside);
    bool busy = outside->unanswered > 0;
    pthread_mutex_unlock(&outside->lock);
    return busy;
}

bool hr_outside_is_abandoned(hr_outside *outside, hr_error *err) {
    enter(outside);
    return leave(outside, !is_sound(&outside->abandonment, err));
}
