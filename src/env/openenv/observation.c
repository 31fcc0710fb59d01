#include "env/openenv/observation.h"

#include "base/utf8.h"

#include <stdlib.h>
#include <string.h>

enum { SHOWN_BYTES = 300 };

static const json_t *item_at(const json_t *list, const char *name, size_t length) {
    char *end;
    long index = strtol(name, &end, 10);
    if (end != name + length)
        return NULL;
    return json_array_get(list, (size_t)index + (index < 0 ? json_array_size(list) : 0));
}

static const json_t *follow(const json_t *value, const char *path) {
    for (;; path++) {
        size_t length = strcspn(path, ".");
        value = json_is_array(value) ? item_at(value, path, length)
                                     : json_object_getn(value, path, length);
        path += length;
        if (!*path)
            return value;
    }
}

const json_t *hr_openenv_find(const json_t *data, const char *path) {
    const json_t *value = follow(json_object_get(data, "observation"), path);
    return value ? value : follow(data, path);
}

bool hr_openenv_show(const json_t *data, hr_error *err) {
    json_t *observation = json_object_get(data, "observation"), *value;
    hr_buf keys = {0}, shown = {0};
    const char *key;
    json_object_foreach(observation, key, value) {
        hr_buf_printf(&keys, "%s%s", keys.size ? ", " : "", key);
    }
    hr_json_append(&shown, observation ? observation : data);
    size_t size = shown.size < SHOWN_BYTES ? shown.size : SHOWN_BYTES;
    hr_error_set(err, err->status, "%s. The observation's keys are: %.300s. It is %.*s%s",
                 err->message, keys.size ? keys.data : "none",
                 (int)hr_utf8_valid_prefix(hr_buf_text(&shown), size), hr_buf_text(&shown),
                 size < shown.size ? "..." : "");
    hr_buf_free(&keys);
    hr_buf_free(&shown);
    return false;
}

static bool is_empty(const json_t *value) {
    return !value || json_is_null(value) || (json_is_string(value) && !json_string_length(value)) ||
           (json_is_array(value) && !json_array_size(value)) ||
           (json_is_object(value) && !json_object_size(value));
}

static void append_value(hr_buf *text, const json_t *value) {
    if (json_is_string(value))
        hr_buf_append(text, json_string_value(value), json_string_length(value));
    else if (value && !json_is_null(value))
        hr_json_append(text, value);
}

static bool is_for_model(const hr_openenv_settings *settings, const char *key,
                         const json_t *value) {
    const char *const hidden[] = {"metadata", "reward", "done",
                                  settings->success ? settings->success : "success"};
    for (size_t i = 0; i < HR_COUNT(hidden); i++)
        if (strcmp(key, hidden[i]) == 0)
            return false;
    return !is_empty(value);
}

// No member is known to be the text, so none is left out.
static void append_members(const hr_openenv_settings *settings, json_t *observation, hr_buf *text) {
    const char *key;
    json_t *value, *only = observation;
    size_t count = 0, start = text->size;
    json_object_foreach(observation, key, value) {
        if (is_for_model(settings, key, value))
            only = count++ ? NULL : value;
    }
    if (json_is_string(only) || !json_is_object(observation)) {
        append_value(text, only);
        return;
    }
    json_object_foreach(observation, key, value) {
        if (!is_for_model(settings, key, value))
            continue;
        hr_buf_printf(text, "%s%s: ", text->size > start ? "\n" : "", key);
        append_value(text, value);
    }
}

bool hr_openenv_text(const hr_openenv_settings *settings, const json_t *data, hr_buf *text,
                     hr_error *err) {
    const json_t *paths = settings->observation;
    if (!paths) {
        append_members(settings, json_object_get(data, "observation"), text);
        return true;
    }
    bool found = false;
    size_t start = text->size, count = json_is_array(paths) ? json_array_size(paths) : 1;
    for (size_t i = 0; i < count; i++) {
        const json_t *path = json_is_array(paths) ? json_array_get(paths, i) : paths;
        const json_t *value = hr_openenv_find(data, json_string_value(path));
        found |= value != NULL;
        if (is_empty(value))
            continue;
        hr_buf_puts(text, text->size > start ? "\n\n" : "");
        append_value(text, value);
    }
    if (found)
        return true;
    hr_buf shown = {0};
    hr_json_append(&shown, paths);
    hr_error_set(err, HR_BAD_INPUT, "env.options.observation is %.200s, which is not there",
                 hr_buf_text(&shown));
    hr_buf_free(&shown);
    return hr_openenv_show(data, err);
}

// The blocks of an MCP result. A picture's bytes would be of no use to the model.
static void append_blocks(hr_buf *text, const json_t *blocks) {
    for (size_t i = 0; i < json_array_size(blocks); i++) {
        const json_t *block = json_array_get(blocks, i);
        const char *type = hr_json_string_at(block, "type");
        hr_buf_puts(text, i ? "\n" : "");
        if (hr_json_string_at(block, "text"))
            append_value(text, json_object_get(block, "text"));
        else if (type)
            hr_buf_printf(text, "[%s]", type);
        else
            append_value(text, block);
    }
}

bool hr_openenv_tool_text(const hr_openenv_settings *settings, const json_t *data, hr_buf *text,
                          hr_error *err) {
    const json_t *observation = json_object_get(data, "observation"),
                 *result = json_object_get(observation, "result"),
                 *error = json_object_get(observation, "error"),
                 *blocks = json_object_get(result, "content");
    if (!is_empty(error)) {
        hr_buf_puts(text, "Error: ");
        append_value(text, hr_json_string_at(error, "message") ? json_object_get(error, "message")
                                                               : error);
        return true;
    }
    if (!result)
        return hr_openenv_text(settings, data, text, err);
    if (json_is_true(json_object_get(result, "is_error")) ||
        json_is_true(json_object_get(result, "isError")))
        hr_buf_puts(text, "Error: ");
    if (json_array_size(blocks))
        append_blocks(text, blocks);
    else
        append_value(text, json_is_array(blocks) ? json_object_get(result, "data") : result);
    return true;
}

void hr_openenv_error_text(const json_t *data, hr_buf *text) {
    const json_t *message = json_object_get(data, "message"),
                 *problems = json_object_get(data, "errors");
    append_value(text, is_empty(message) ? data : message);
    for (size_t i = 0; i < json_array_size(problems); i++) {
        const json_t *problem = json_array_get(problems, i),
                     *place = json_object_get(problem, "loc");
        hr_buf_puts(text, i ? "; " : ": ");
        for (size_t k = 0; k < json_array_size(place); k++) {
            append_value(text, json_array_get(place, k));
            hr_buf_puts(text, k + 1 < json_array_size(place) ? "." : ": ");
        }
        append_value(text, json_object_get(problem, "msg"));
    }
}

bool hr_openenv_blames_shape(const json_t *data) {
    const json_t *problems = json_object_get(data, "errors");
    const char *code = hr_json_string_at(data, "code");
    for (size_t i = 0; code && i < json_array_size(problems); i++) {
        const json_t *problem = json_array_get(problems, i);
        const char *type = hr_json_string_at(problem, "type");
        if (type && (strcmp(type, "missing") == 0 || strcmp(type, "extra_forbidden") == 0))
            return strcmp(code, "VALIDATION_ERROR") == 0;
    }
    return false;
}

bool hr_openenv_tools(const json_t *data, json_t **tools, hr_error *err) {
    const json_t *listed = hr_openenv_find(data, "tools");
    if (json_array_size(listed) == 0) {
        hr_error_set(err, HR_BAD_INPUT, "list_tools gave no tools");
        return hr_openenv_show(data, err);
    }
    *tools = json_array();
    for (size_t i = 0; i < json_array_size(listed); i++) {
        const json_t *tool = json_array_get(listed, i);
        json_t *parameters = json_object_get(tool, "input_schema");
        json_t *schema = json_pack("{ss s{ss ss* sO*}}", "type", "function", "function", "name",
                                   hr_json_string_at(tool, "name"), "description",
                                   hr_json_string_at(tool, "description"), "parameters",
                                   parameters ? parameters : json_object_get(tool, "inputSchema"));
        if (json_array_append_new(*tools, schema) != 0) {
            hr_error_set(err, HR_BAD_INPUT, "list_tools gave a tool without a name");
            return hr_openenv_show(data, err);
        }
    }
    return true;
}
