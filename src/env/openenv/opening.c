#include "env/openenv/opening.h"

#include <string.h>

static bool append_observation(json_t *messages, json_t *observation, hr_error *err) {
    json_t *last = json_array_get(messages, json_array_size(messages) - 1);
    const char *content = hr_json_string_at(last, "content");
    if (!content || strcmp(hr_json_string_at(last, "role"), "user") != 0) {
        json_t *message = json_pack("{ss sO}", "role", "user", "content", observation);
        return json_array_append_new(messages, message) == 0 || hr_no_memory(err);
    }
    json_t *joined = json_pack("s++%", content, "\n\n", json_string_value(observation),
                               json_string_length(observation));
    return json_object_set_new(last, "content", joined) == 0 || hr_no_memory(err);
}

static bool render_with(const hr_prompt *prompt, const json_t *row, const char *name,
                        json_t *observation, json_t **messages, hr_error *err) {
    json_t *wider = json_is_object(row) ? json_copy((json_t *)row) : json_object();
    bool ok = (json_object_set(wider, name, observation) == 0 || hr_no_memory(err)) &&
              hr_prompt_render(prompt, wider, NULL, messages, err);
    json_decref(wider);
    return ok;
}

bool hr_openenv_opening(const hr_openenv_settings *settings, const hr_prompt *prompt,
                        const json_t *row, json_t *observation, json_t **messages, hr_error *err) {
    bool silent = json_string_length(observation) == 0;
    if (!settings->prompt.prompt && !silent)
        return render_with(prompt, row, "prompt", observation, messages, err);
    // Templates are strict, so one that renders without the observation has no place for it.
    if (hr_prompt_render(prompt, row, NULL, messages, err))
        return silent || append_observation(*messages, observation, err);
    if (!settings->prompt.prompt)
        return hr_reject(err, "the reset gave no text, and no row gives a prompt; set "
                              "env.options.observation to a path, or env.options.prompt");
    return render_with(prompt, row, "observation", observation, messages, err);
}
