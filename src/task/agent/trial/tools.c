// Findings on tools: their schemas, whether the model hears of them, and how its calls fare.
#include "env/tools.h"
#include "task/agent/trial/state.h"
#include "text/chat_turns.h"

#include <inttypes.h>

static const char *parameters_fault(const json_t *parameters) {
    const json_t *properties = json_object_get(parameters, "properties");
    const json_t *required = json_object_get(parameters, "required");
    const char *type = hr_json_string_at(parameters, "type"), *name;
    if (!json_is_object(parameters) || (json_object_size(parameters) && !type && !properties) ||
        (type && strcmp(type, "object") != 0))
        return "has \"parameters\" that are no JSON schema of an object";
    if (properties && !json_is_object(properties))
        return "has \"properties\" that are no object";
    json_t *property;
    json_object_foreach((json_t *)properties, name, property) {
        if (!json_is_object(property) && !json_is_boolean(property))
            return "has a property that is no JSON schema";
    }
    if (required && !json_is_array(required))
        return "has a \"required\" that is no list";
    for (size_t i = 0; i < json_array_size(required); i++) {
        name = json_string_value(json_array_get(required, i));
        if (!name || !json_object_get(properties, name))
            return "requires an argument that is not among its \"properties\"";
    }
    return NULL;
}

static const char *schema_fault(const json_t *tools, size_t index) {
    const json_t *tool = json_array_get(tools, index),
                 *function = json_object_get(tool, "function");
    function = function ? function : tool;
    if (!*hr_tool_name(tool))
        return "has no name";
    for (size_t i = 0; i < index; i++)
        if (strcmp(hr_tool_name(json_array_get(tools, i)), hr_tool_name(tool)) == 0)
            return "has the name of an earlier one";
    const json_t *parameters = json_object_get(function, "parameters");
    if (parameters)
        return parameters_fault(parameters);
    bool misplaced = json_object_get(function, "input_schema") ||
                     json_object_get(function, "inputSchema") ||
                     json_object_get(function, "properties") || json_object_get(tool, "parameters");
    return misplaced ? "has its arguments elsewhere than in the function's \"parameters\"" : NULL;
}

static void judge_schemas(hr_trial *trial, const hr_trial_episode *episode) {
    for (size_t i = 0; i < json_array_size(episode->tools); i++) {
        const char *fault = schema_fault(episode->tools, i);
        if (fault)
            hr_trial_find(trial, HR_MISTAKE, "bad_tool_schema",
                          "Write a tool as {\"type\": \"function\", \"function\": {\"name\": ..., "
                          "\"description\": ..., \"parameters\": {\"type\": \"object\", "
                          "\"properties\": {...}}}}.",
                          "Tool %zu (\"%.100s\") of %s %s.", i + 1,
                          hr_tool_name(json_array_get(episode->tools, i)),
                          hr_trial_label_of(episode).text, fault);
    }
}

// A prompt that names a tool may well show how to call it.
static void judge_template(hr_trial *trial, const hr_trial_episode *episode) {
    hr_buf with = {0}, without = {0}, unnamed = {0};
    hr_error ignored;
    bool dropped =
        hr_chat_render(trial->chat, episode->prompt, episode->tools, 0, &with, NULL, &ignored) &&
        hr_chat_render(trial->chat, episode->prompt, NULL, 0, &without, NULL, &ignored) &&
        with.size == without.size;
    size_t count = json_array_size(episode->tools), missing = 0;
    for (size_t i = 0; dropped && i < count; i++) {
        const char *name = hr_tool_name(json_array_get(episode->tools, i));
        if (!memmem(hr_buf_text(&with), with.size, name, strlen(name)))
            hr_buf_printf(&unnamed, "%s%s", missing++ ? ", " : "", name);
    }
    if (missing)
        hr_trial_find(trial, missing == count ? HR_MISTAKE : HR_ADVICE, "tools_dropped",
                      "Describe them in the prompt and show a call, such as <tool_call>{\"name\": "
                      "..., \"arguments\": {...}}</tool_call>. Or use a model or a `chat_template: "
                      "FILE` that shows tools.",
                      "The chat template leaves out tools, so the model never hears of: %.300s.",
                      hr_buf_text(&unnamed));
    hr_buf_free(&with);
    hr_buf_free(&without);
    hr_buf_free(&unnamed);
}

typedef struct {
    size_t offered, calls, broken_calls, results, errors, cut_results;
    const char *last_error;
} usage;

static void count_use(usage *sums, const hr_trial_episode *episode) {
    sums->offered += episode->tools && episode->turn_count;
    sums->calls += (size_t)episode->calls;
    sums->broken_calls += (size_t)episode->broken_calls;
    for (size_t i = json_array_size(episode->prompt); i < json_array_size(episode->messages); i++) {
        const json_t *message = json_array_get(episode->messages, i);
        const char *text = hr_json_string_at(message, "content");
        if (text && hr_message_is_from(message, "tool")) {
            bool error = strncmp(text, "Error", strlen("Error")) == 0;
            sums->results++;
            sums->errors += error;
            sums->cut_results += strstr(text, "\n[output cut: ") != NULL;
            sums->last_error = error ? text : sums->last_error;
        }
    }
}

static void judge_use(hr_trial *trial, const usage *sums) {
    if (sums->offered && !sums->calls)
        hr_trial_find(trial, HR_ADVICE, "tools_unused",
                      "It cannot be rewarded for what it never tries. Show a call and its result "
                      "in the prompt; a small model may also need a lower rollout.temperature.",
                      "The model made no valid tool call in %zu episodes (malformed calls: %zu).",
                      sums->offered, sums->broken_calls);
    else if (sums->calls && sums->results && sums->errors == sums->results)
        hr_trial_find(trial, HR_ADVICE, "tools_fail",
                      "Read above whether the calls or the tools are at fault.",
                      "All %zu tool results were errors. The last: %.300s", sums->results,
                      sums->last_error);
    if (2 * sums->cut_results > sums->results)
        hr_trial_find(trial, HR_ADVICE, "results_cut",
                      "Have the tools say less, or raise env.max_output and rollout.max_length.",
                      "%zu of %zu tool results were cut to %" PRId64 " bytes.", sums->cut_results,
                      sums->results, trial->entry->env.max_output);
}

void hr_trial_judge_tools(hr_trial *trial) {
    usage sums = {0};
    HR_TRIAL_EACH(trial, episode) {
        if (episode->round == HR_TRIAL_AGAIN)
            continue;
        count_use(&sums, episode);
        if (episode->tools) {
            judge_schemas(trial, episode);
            judge_template(trial, episode);
        }
    }
    judge_use(trial, &sums);
}
