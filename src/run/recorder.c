#include "run/recorder.h"

#include <string.h>

enum { MOST_COPIED_BYTES = 256 << 20 };

// The optimizer's gradient is not saved, and is as large as the parameters, which are.
size_t hr_recorder_bytes(const hr_run_config *config, const hr_weights *parameters) {
    size_t state = hr_optimizer_bytes(&config->optimizer, parameters->size / sizeof(float));
    return hr_task_has_rewards(config->task) || state > MOST_COPIED_BYTES ? 0 : state;
}

// While the arena is being measured, nothing is copied.
static void *copy_of(hr_recorder *recorder, const void *data) {
    void *copy = hr_arena_take(&recorder->copy, recorder->parameters->size, 1);
    return copy ? memcpy(copy, data, recorder->parameters->size) : NULL;
}

static void copy_state(hr_recorder *recorder) {
    recorder->copy.used = 0;
    recorder->saved_parameters.data = copy_of(recorder, recorder->parameters->data);
    for (int i = 0; i < recorder->optimizer->moment_count; i++)
        recorder->saved_optimizer.moments[i] = copy_of(recorder, recorder->optimizer->moments[i]);
}

static bool publish(hr_recorder *recorder, hr_error *err) {
    hr_write_options options = {.type = recorder->published_type};
    hr_buf *bytes = &recorder->published;
    hr_buf_truncate(bytes, 0);
    return hr_weights_append(recorder->parameters, recorder->parameters->data, &options, bytes,
                             err) &&
           hr_store_publish(recorder->store, bytes->data, bytes->size, err);
}

static bool checkpoint(hr_recorder *recorder, hr_run_position position, hr_error *err) {
    const hr_run_config *config = recorder->config;
    // learn.minutes may have run out since, in the wait for the next batch.
    if (recorder->checkpoint_step == position.step)
        return config->minutes == 0 || hr_checkpoint_save_time(config->run, position, err);
    if (!hr_store_sync(recorder->store, err) || !hr_metrics_sync(recorder->metrics, err) ||
        !hr_checkpoint_save(config->run, position, &recorder->saved_parameters,
                            &recorder->saved_optimizer, err))
        return false;
    recorder->checkpoint_step = position.step;
    return true;
}

static bool record(void *context, hr_error *err) {
    hr_recorder *recorder = context;
    const hr_recording *job = &recorder->job;
    if ((job->publish && !publish(recorder, err)) ||
        (job->checkpoint && !checkpoint(recorder, job->position, err)) ||
        (job->evaluate && !hr_evaluator_add(recorder->evaluator, job->position.step, err)))
        return false;
    if (job->checkpoint)
        hr_chore_ask(&recorder->pruner->chore);
    return true;
}

bool hr_recorder_start(hr_recorder *recorder, int64_t epoch, hr_error *err) {
    if (hr_recorder_bytes(recorder->config, recorder->parameters)) {
        copy_state(recorder);
        if (!hr_arena_allocate(&recorder->copy, err))
            return false;
    }
    if (!hr_store_open(&recorder->store, recorder->config->run, HR_STORE_READ_WRITE, err))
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
    recorder->job = job;
    recorder->saved_parameters = *recorder->parameters;
    recorder->saved_optimizer = *recorder->optimizer;
    if (recorder->copy.base)
        copy_state(recorder);
    hr_chore_ask(&recorder->chore);
    return true;
}

bool hr_recorder_is_borrowing(hr_recorder *recorder) {
    return !recorder->copy.base && hr_chore_is_busy(&recorder->chore);
}

void hr_recorder_close(hr_recorder *recorder) {
    hr_chore_close(&recorder->chore);
    hr_store_close(recorder->store);
    hr_buf_free(&recorder->published);
    hr_arena_free(&recorder->copy);
}
