#include "task/supervised/objective.h"

#include <stdlib.h>

typedef struct {
    hr_trainee trainee;
    hr_lesson lesson;
    hr_episode_group *groups;
} row_learner;

static bool open_learner(void **out, const hr_run_config *config, hr_team *team, size_t *bytes,
                         hr_error *err) {
    row_learner *self = *out = calloc(1, sizeof *self);
    if (!self)
        return hr_no_memory(err);
    self->lesson.trainee = &self->trainee;
    const hr_objective *objective = hr_objective_of(config);
    hr_trainee_needs needs = hr_supervised_needs(config);
    return hr_trainee_open(&self->trainee, config, &needs, team, bytes, err) &&
           (!objective->check || objective->check(&self->trainee, err));
}

static bool load(void *learner, hr_error *err) {
    row_learner *self = learner;
    self->groups = calloc((size_t)self->trainee.config->batch, sizeof *self->groups);
    return (self->groups || hr_no_memory(err)) && hr_trainee_load(&self->trainee, err);
}

static void close_learner(void *learner) {
    row_learner *self = learner;
    free(self->groups);
    hr_lesson_free(&self->lesson);
    hr_trainee_close(&self->trainee);
    free(self);
}

static hr_weights *parameters(void *learner) {
    return hr_trainee_parameters(&((row_learner *)learner)->trainee);
}

static json_t *identity(void *learner) {
    return hr_trainee_identity(&((row_learner *)learner)->trainee);
}

static bool count_skipped(const hr_episode_group *group, json_int_t *skipped, hr_error *err) {
    const char *text = group->count ? group->episodes[0].messages : "";
    json_t *notes;
    if (!hr_json_parse(text, strlen(text), &notes, err))
        return false;
    *skipped += json_integer_value(json_object_get(notes, HR_SKIPPED_BEFORE));
    json_decref(notes);
    return true;
}

static bool compute(void *learner, const hr_stored_group *groups, size_t count, int update,
                    float *gradient, json_t *metrics, hr_error *err) {
    (void)update;
    row_learner *self = learner;
    self->lesson.sums = (hr_lesson_sums){0};
    json_int_t skipped = 0;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = (hr_episode_group_decode(&self->groups[i], groups[i].record.data,
                                      groups[i].record.size, err) ||
              hr_fail_in(err, "%s", self->trainee.config->run)) &&
             count_skipped(&self->groups[i], &skipped, err) &&
             hr_lesson_add(&self->lesson, &self->groups[i], err);
    hr_trainee_begin_step(&self->trainee, (size_t)self->lesson.sums.trained_tokens, gradient);
    ok = ok && hr_lesson_run(&self->lesson, gradient, err);
    if (ok) {
        hr_lesson_add_other_ranks(&self->lesson);
        hr_trainee_end_step(&self->trainee, metrics);
        hr_lesson_report(&self->lesson, metrics);
        json_object_set_new(metrics, "skipped_rows", json_integer(skipped));
    }
    for (size_t i = 0; i < count; i++)
        hr_episode_group_free(&self->groups[i]);
    return ok;
}

const hr_learner_calls hr_supervised_learner = {
    .open = open_learner,
    .load = load,
    .close = close_learner,
    .parameters = parameters,
    .identity = identity,
    .compute = compute,
};
