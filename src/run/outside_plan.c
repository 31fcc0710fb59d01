#include "run/outside_plan.h"

#include "run/checkpoint.h"

static json_t *path_or_null(bool exists, hr_path path) {
    return exists ? hr_json_text(path.text, strlen(path.text)) : json_null();
}

bool hr_outside_plan(json_t **plan, const hr_replica *replica, int64_t step, const char *checkpoint,
                     hr_error *err) {
    const hr_run_config *config = replica->config;
    const hr_task *task = config->task;
    const hr_weights *parameters = replica->parameters;
    hr_path start = hr_path_join(config->run, "learner-start.safetensors");
    bool has_start = parameters->data != NULL, has_weights = has_start || checkpoint;
    *plan = NULL;
    if (has_start && !hr_weights_save(parameters, parameters->data,
                                      &(hr_write_options){.type = HR_F32}, start.text, err))
        return false;
    hr_path weights =
        checkpoint ? hr_path_join(checkpoint, task->kept ? HR_PARAMETERS_FILE : HR_WEIGHTS_FILE)
                   : start;
    *plan = json_pack("{ss sI so so so so so ss so}", "task", task->name, "step", (json_int_t)step,
                      "settings", json_deep_copy(hr_settings_resolved(config->settings)), "tensors",
                      hr_weights_shapes(parameters), "start", path_or_null(has_start, start),
                      "weights", path_or_null(has_weights, weights), "checkpoint",
                      path_or_null(checkpoint, hr_path_format("%s", checkpoint ? checkpoint : "")),
                      "published_type", hr_types[task->learner->published_type(replica->task)].name,
                      "model", task->outside->describe(replica->task));
    return *plan || hr_no_memory(err);
}
