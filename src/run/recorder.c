#include "run/recorder.h"

#include "run/outside.h"
#include "run/place.h"

#include <string.h>

enum { MOST_COPIED_BYTES = 256 << 20 };

// The optimizer's gradient is not saved, and is as large as the parameters, which are.
size_t hr_recorder_bytes(const hr_run_config *config, const hr_weights *parameters,
                         const hr_weights *kept) {
    size_t arrays = 1 + (size_t)hr_optimizer_moment_count(&config->optimizer);
    size_t state = arrays * parameters->size + (kept ? kept->size : 0);
    bool brief = config->task->window || !hr_task_has_rewards(config->task);
    return brief && !config->outside && !parameters->spread.held && state <= MOST_COPIED_BYTES
               ? state
               : 0;
}

// While the arena is being measured, nothing is copied.
static void *copy_of(hr_recorder *recorder, const void *data, size_t size, bool wanted) {
    void *copy = hr_arena_take(&recorder->copy, size, 1);
    return copy && wanted ? memcpy(copy, data, size) : NULL;
}

static void copy_state(hr_recorder *recorder, bool whole) {
    const hr_weights *parameters = recorder->parameters, *kept = recorder->kept;
    recorder->copy.used = 0;
    if (kept)
        recorder->saved_kept.data = copy_of(recorder, kept->data, kept->size, true);
    recorder->saved_parameters.data =
        copy_of(recorder, parameters->data, parameters->size, whole || !kept);
    for (int i = 0; i < recorder->optimizer->moment_count; i++)
        recorder->saved_optimizer.moments[i] =
            copy_of(recorder, recorder->optimizer->moments[i], parameters->size, whole);
}

static bool serialize(hr_recorder *recorder, const hr_weights *weights, hr_error *err) {
    hr_write_options options = {.type = recorder->published_type};
    hr_buf_truncate(&recorder->published, 0);
    return hr_weights_append(weights, weights->data, &options, &recorder->published, err);
}

static bool is_spread(const hr_recorder *recorder) {
    return recorder->parameters->spread.held > 0;
}

static bool publish(hr_recorder *recorder, int64_t step, hr_error *err) {
    hr_buf *bytes = &recorder->published;
    if (!is_spread(recorder) && !recorder->config->outside &&
        !serialize(recorder, recorder->kept ? &recorder->saved_kept : &recorder->saved_parameters,
                   err))
        return false;
    recorder->published_step = step;
    if (!recorder->gate)
        return hr_store_publish_as(recorder->store, step, bytes->data, bytes->size, err);
    hr_gate_offer(recorder->gate, bytes, step);
    return true;
}

static bool checkpoint(hr_recorder *recorder, hr_run_position position, hr_error *err) {
    const hr_run_config *config = recorder->config;
    // learn.minutes may have run out since, in the wait for the next batch.
    if (recorder->checkpoint_step == position.step)
        return config->minutes == 0 || hr_checkpoint_save_time(config->run, position, err);
    if (!hr_store_sync(recorder->store, err) ||
        !hr_journal_sync(&recorder->metrics->journal, err) ||
        !(config->outside
              ? hr_checkpoint_adopt(config->run, recorder->unfinished.text, position, err)
              : hr_checkpoint_save(config->run, position, &recorder->saved_parameters,
                                   recorder->kept ? &recorder->saved_kept : NULL,
                                   &recorder->saved_optimizer, err)))
        return false;
    recorder->checkpoint_step = position.step;
    return true;
}

static bool ask_outside(hr_recorder *recorder, hr_recording job, hr_error *err) {
    const hr_run_config *config = recorder->config;
    bool writes = job.checkpoint && recorder->checkpoint_step != job.position.step;
    return (!writes ||
            hr_checkpoint_prepare(config->run, recorder->epoch, &recorder->unfinished, err)) &&
           hr_outside_ask_to_save(config->outside, job.position.step, job.publish,
                                  writes ? recorder->unfinished.text : NULL, err);
}

static bool await_outside(hr_recorder *recorder, hr_error *err) {
    return hr_outside_await_saved(recorder->config->outside, &recorder->published, err);
}

static bool serialize_start(hr_recorder *recorder, int64_t step, hr_error *err) {
    if (recorder->config->outside)
        return ask_outside(recorder, (hr_recording){.position.step = step, .publish = true}, err) &&
               await_outside(recorder, err);
    return serialize(recorder, recorder->kept ? recorder->kept : recorder->parameters, err);
}

static bool record(void *context, hr_error *err) {
    hr_recorder *recorder = context;
    const hr_recording *job = &recorder->job;
    if ((recorder->config->outside && !await_outside(recorder, err)) ||
        (job->publish && !publish(recorder, job->position.step, err)) ||
        (job->checkpoint && !checkpoint(recorder, job->position, err)) ||
        (job->evaluate && !hr_evaluator_add(recorder->evaluator, job->position.step, err)))
        return false;
    if (job->checkpoint)
        hr_chore_ask(&recorder->pruner->chore);
    return true;
}

bool hr_recorder_start(hr_recorder *recorder, int64_t epoch, int64_t step, hr_error *err) {
    recorder->epoch = epoch;
    if (recorder->gate && (!serialize_start(recorder, step, err) ||
                           !hr_gate_start(recorder->gate, epoch, &recorder->published, step, err)))
        return false;
    if (hr_recorder_bytes(recorder->config, recorder->parameters, recorder->kept)) {
        copy_state(recorder, true);
        if (!hr_arena_allocate(&recorder->copy, err))
            return false;
    }
    if (!hr_run_open_store(&recorder->store, recorder->config, HR_STORE_READ_WRITE, err))
        return false;
    hr_store_join_epoch(recorder->store, epoch);
    return hr_chore_start(&recorder->chore, record, recorder, err);
}

bool hr_recorder_submit(hr_recorder *recorder, hr_recording job, hr_error *err) {
    job.checkpoint |= job.evaluate;
    if (!job.publish && !job.checkpoint)
        return true;
    if (!hr_chore_wait(&recorder->chore, err))
        return false;
    if (job.publish && is_spread(recorder) && !serialize(recorder, recorder->parameters, err))
        return false;
    if (recorder->config->outside && !ask_outside(recorder, job, err))
        return false;
    recorder->job = job;
    recorder->saved_parameters = *recorder->parameters;
    recorder->saved_optimizer = *recorder->optimizer;
    if (recorder->kept)
        recorder->saved_kept = *recorder->kept;
    if (recorder->copy.base)
        copy_state(recorder, job.checkpoint);
    hr_chore_ask(&recorder->chore);
    return true;
}

bool hr_recorder_is_borrowing(hr_recorder *recorder) {
    bool has_own = recorder->copy.base || (is_spread(recorder) && !recorder->job.checkpoint);
    return !has_own && hr_chore_is_busy(&recorder->chore);
}

void hr_recorder_close(hr_recorder *recorder) {
    hr_chore_close(&recorder->chore);
    hr_store_close(recorder->store);
    hr_buf_free(&recorder->published);
    hr_arena_free(&recorder->copy);
}
