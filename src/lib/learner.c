#include "lib/status.h"
#include "run/outside.h"
#include "run/status.h"
#include "run/train.h"
#include "task/tasks.h"

#include <stdlib.h>

struct headrace_learner {
    hr_run_config config;
    hr_train_options options;
    atomic_bool stop;
    hr_outside *outside;
    pthread_t thread;
    bool started, ended;
    hr_buf plan, status;
    hr_errand *held;
    headrace_request request;
    headrace_array *arrays;
    const headrace_array **pointers;
    size_t array_capacity, pointer_capacity;
};

// A run's fence is the whole process's.
static atomic_bool is_taken;

static void nothing(void) {
}

static void *run(void *argument) {
    headrace_learner *self = argument;
    hr_error err;
    hr_outside_end(self->outside, hr_train(&self->config, &self->options, &err) ? NULL : &err);
    return NULL;
}

static bool read_option(hr_train_options *options, const char *word, hr_error *err) {
    static const char threads[] = "--threads=";
    if (strncmp(word, threads, strlen(threads)) == 0) {
        char *end;
        long count = strtol(word + strlen(threads), &end, 10);
        options->threads = (int)count;
        return (!*end && count >= 1 && count <= HR_MAX_THREADS) ||
               hr_reject(err, "%s must be a whole number from 1 to %d", word, HR_MAX_THREADS);
    }
    bool acts = strcmp(word, "--act") == 0, fresh = strcmp(word, "--fresh") == 0;
    options->learner_only &= !acts;
    options->fresh |= fresh;
    return acts || fresh ||
           hr_reject(err, "unknown option %s; there are --act, --fresh and --threads=N", word);
}

static bool read_words(headrace_learner *self, const char *const *words, hr_error *err) {
    size_t count = 0, plain_count = 0;
    while (words[count])
        count++;
    const char **plain = calloc(count + 1, sizeof *plain);
    bool ok = plain || hr_no_memory(err);
    for (size_t i = 0; ok && i < count; i++)
        if (strncmp(words[i], "--", 2) == 0)
            ok = read_option(&self->options, words[i], err);
        else
            plain[plain_count++] = words[i];
    ok = ok && (plain_count > 0 || hr_reject(err, "CONFIG is missing")) &&
         hr_run_config_open(&self->config, plain[0], plain + 1, plain_count - 1, hr_tasks, err);
    free(plain);
    return ok;
}

static bool start(headrace_learner *self, const char *const *words, hr_error *err) {
    self->options = (hr_train_options){
        .threads = hr_core_count(), .on_start = nothing, .stop = &self->stop, .learner_only = true};
    if (!hr_lib_start(err) || !read_words(self, words, err) ||
        !hr_outside_check(&self->config, err) || !hr_outside_open(&self->outside, err))
        return false;
    self->config.outside = self->outside;
    self->started = pthread_create(&self->thread, NULL, run, self) == 0;
    return self->started || hr_fail(err, "cannot start the learner's thread");
}

headrace_status headrace_learner_open(headrace_learner **learner, const char *const *words) {
    hr_error *err = hr_lib_error();
    *learner = NULL;
    if (atomic_exchange(&is_taken, true))
        return hr_lib_status(
            hr_reject(err, "this process has a learner already; close that first"));
    headrace_learner *self = calloc(1, sizeof *self);
    if (self ? start(self, words, err) : hr_no_memory(err)) {
        *learner = self;
        return HEADRACE_OK;
    }
    headrace_learner_close(self);
    atomic_store(&is_taken, false);
    return hr_lib_status(false);
}

headrace_status headrace_learner_plan(headrace_learner *learner, const char **plan) {
    hr_buf_truncate(&learner->plan, 0);
    bool ok = hr_outside_await_plan(learner->outside, &learner->plan, hr_lib_error());
    *plan = learner->plan.size ? learner->plan.data : NULL;
    return hr_lib_status(ok);
}

static bool show(headrace_learner *self, const hr_errand *request, hr_error *err) {
    const hr_arrays *arrays = &request->arrays;
    if (!hr_grow(&self->arrays, &self->array_capacity, arrays->count, sizeof *self->arrays) ||
        !hr_grow(&self->pointers, &self->pointer_capacity, arrays->count, sizeof(headrace_array *)))
        return hr_no_memory(err);
    for (size_t i = 0; i < arrays->count; i++) {
        const hr_array *array = &arrays->items[i];
        self->arrays[i] = (headrace_array){
            array->name, array->part,    array->is_real ? HEADRACE_FLOAT32 : HEADRACE_INT32,
            array->rows, array->columns, array->data};
        self->pointers[i] = &self->arrays[i];
    }
    self->request = (headrace_request){
        .kind = request->trains ? HEADRACE_TRAIN : HEADRACE_SAVE,
        .publish = request->publish,
        .step = request->step,
        .rate = request->rate,
        .array_count = arrays->count,
        .arrays = self->pointers,
        .checkpoint = request->checkpoint.text[0] ? request->checkpoint.text : NULL};
    return true;
}

headrace_status headrace_learner_next(headrace_learner *learner, int lanes,
                                      const headrace_request **request) {
    hr_error *err = hr_lib_error();
    hr_errand_free(learner->held);
    learner->request = (headrace_request){.kind = HEADRACE_END};
    *request = &learner->request;
    bool ok = hr_outside_next(learner->outside, lanes, &learner->held, err);
    learner->ended = ok && !learner->held;
    return hr_lib_status(ok && (learner->ended || show(learner, learner->held, err)));
}

headrace_status headrace_learner_trained(headrace_learner *learner, const char *metrics,
                                         double busy_s) {
    hr_error *err = hr_lib_error();
    json_t *figures = NULL;
    bool ok = hr_json_parse(metrics, strlen(metrics), &figures, err) &&
              (json_object_get(figures, "loss") ||
               hr_reject(err, "the metrics must be a JSON object with \"loss\"")) &&
              hr_outside_trained(learner->outside, figures, busy_s, err);
    json_decref(figures);
    return hr_lib_status(ok);
}

headrace_status headrace_learner_saved(headrace_learner *learner, const void *weights,
                                       size_t size) {
    return hr_lib_status(hr_outside_saved(learner->outside, weights, size, hr_lib_error()));
}

headrace_status headrace_learner_status(headrace_learner *learner, const char **status) {
    hr_error *err = hr_lib_error();
    json_t *found;
    *status = NULL;
    // Until then, the run's thread may change the config.
    if (!learner->ended)
        return hr_lib_status(hr_reject(err, "the run has not ended; take all its requests first"));
    if (!hr_run_own_status(&learner->config, &found, err))
        return hr_lib_status(false);
    hr_buf_truncate(&learner->status, 0);
    hr_json_append(&learner->status, found);
    json_decref(found);
    *status = hr_buf_text(&learner->status);
    return hr_lib_status(hr_buf_check(&learner->status, err));
}

void headrace_learner_stop(headrace_learner *learner) {
    atomic_store(&learner->stop, true);
}

void headrace_learner_abandon(headrace_learner *learner, const char *reason) {
    hr_outside_abandon(learner->outside, reason, &learner->stop);
}

void headrace_learner_close(headrace_learner *learner) {
    if (!learner)
        return;
    if (learner->started) {
        headrace_learner_abandon(learner, "the learner was closed before the run's end");
        pthread_join(learner->thread, NULL);
    }
    hr_errand_free(learner->held);
    hr_outside_close(learner->outside);
    hr_run_config_close(&learner->config);
    hr_buf_free(&learner->plan);
    hr_buf_free(&learner->status);
    free(learner->arrays);
    free(learner->pointers);
    free(learner);
    atomic_store(&is_taken, false);
}
