#include "run/recorder.h"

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
        !hr_checkpoint_save(config->run, position, recorder->parameters, recorder->optimizer, err))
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
    if (!hr_store_open(&recorder->store, recorder->config->run, HR_STORE_READ_WRITE, err))
        return false;
    hr_store_join_epoch(recorder->store, epoch);
    return hr_chore_start(&recorder->chore, record, recorder, err);
}

bool hr_recorder_submit(hr_recorder *recorder, hr_recording job, hr_error *err) {
    if (!hr_chore_wait(&recorder->chore, err))
        return false;
    job.checkpoint |= job.evaluate;
    recorder->job = job;
    if (job.publish || job.checkpoint)
        hr_chore_ask(&recorder->chore);
    return true;
}

void hr_recorder_close(hr_recorder *recorder) {
    hr_chore_close(&recorder->chore);
    hr_store_close(recorder->store);
    hr_buf_free(&recorder->published);
}
