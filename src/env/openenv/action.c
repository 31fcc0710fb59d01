#include "env/openenv/action.h"

#include "env/tools.h"

#include <ctype.h>
#include <string.h>

bool hr_openenv_needs_schema(const hr_openenv_settings *settings) {
    return !settings->action &&
           (settings->format == HR_ACTION_AUTO || settings->format == HR_ACTION_TEXT);
}

// The package's servers take tool actions if they declare one of those, or its bare base class.
static bool takes_tools(const json_t *schema) {
    const json_t *type = json_object_get(json_object_get(schema, "properties"), "type");
    const char *kind = hr_json_string_at(type, "const"),
               *title = hr_json_string_at(schema, "title");
    if (kind)
        return strcmp(kind, "call_tool") == 0 || strcmp(kind, "list_tools") == 0;
    return title && strcmp(title, "Action") == 0 &&
           json_object_size(json_object_get(schema, "properties")) <= 1;
}

static bool is_required(const json_t *schema, const char *name) {
    const json_t *names = json_object_get(schema, "required");
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *required = json_string_value(json_array_get(names, i));
        if (required && strcmp(required, name) == 0)
            return true;
    }
    return false;
}

// The one member left for the model to fill, or NULL.
static const char *open_member(const hr_openenv_settings *settings, const json_t *schema) {
    const char *name, *any = NULL, *needed = NULL;
    int count = 0, needed_count = 0;
    json_t *member;
    json_object_foreach(json_object_get(schema, "properties"), name, member) {
        if (strcmp(name, "metadata") == 0 || json_object_get(settings->action_extra, name))
            continue;
        count++;
        any = name;
        if (is_required(schema, name)) {
            needed_count++;
            needed = name;
        }
    }
    return needed_count == 1 ? needed : count == 1 ? any : NULL;
}

static bool holds_structure(const json_t *schema, const char *name) {
    const json_t *member = json_object_get(json_object_get(schema, "properties"), name);
    const char *reference = hr_json_string_at(member, "$ref");
    if (reference && strrchr(reference, '/'))
        member = json_object_get(json_object_get(schema, "$defs"), strrchr(reference, '/') + 1);
    const char *type = hr_json_string_at(member, "type");
    return type && (strcmp(type, "object") == 0 || strcmp(type, "array") == 0);
}

bool hr_openenv_apply_schema(hr_openenv_settings *settings, const json_t *schema, hr_error *err) {
    if (settings->format == HR_ACTION_AUTO && takes_tools(schema)) {
        settings->format = HR_ACTION_TOOLS;
        return true;
    }
    const char *name = open_member(settings, schema);
    if (name && !holds_structure(schema, name)) {
        settings->format = HR_ACTION_TEXT;
        settings->action = name;
        return true;
    }
    hr_buf names = {0};
    json_t *member;
    json_object_foreach(json_object_get(schema, "properties"), name, member) {
        hr_buf_printf(&names, "%s%s%s", names.size ? ", " : "", name,
                      is_required(schema, name) ? " (required)" : "");
    }
    hr_error_set(err, HR_BAD_INPUT,
                 "%s%.600s. Set env.options.action to the path at which the model's text goes "
                 "(with action_extra for other members), or action_format to json or tools",
                 names.size ? "its action has the members " : "its /schema describes no action",
                 hr_buf_text(&names));
    hr_buf_free(&names);
    return false;
}

static json_t *request_of(const char *type, json_t *data) {
    return json_pack("{ss so}", "type", type, "data", data);
}

json_t *hr_openenv_reset_request(const hr_openenv_settings *settings, const hr_env_start *start) {
    json_t *data = json_pack("{sI}", "seed", (json_int_t)start->seed), *value;
    const char *name;
    bool ok = data;
    json_object_foreach((json_t *)start->task, name, value) {
        if (!json_is_null(value) || strcmp(name, "seed") != 0)
            ok = ok && json_object_set(data, name, value) == 0;
    }
    json_object_foreach((json_t *)settings->reset, name, value) {
        if (json_is_null(value))
            json_object_del(data, name);
        else
            ok = ok && json_object_set(data, name, value) == 0;
    }
    if (ok)
        return request_of("reset", data);
    json_decref(data);
    return NULL;
}

json_t *hr_openenv_list_request(void) {
    return request_of("step", json_pack("{ss}", "type", "list_tools"));
}

json_t *hr_openenv_call_request(const json_t *call) {
    const json_t *arguments = hr_tool_arguments(call);
    return request_of("step", json_pack("{ss ss so}", "type", "call_tool", "tool_name",
                                        hr_tool_name(call), "arguments",
                                        arguments ? json_deep_copy(arguments) : json_object()));
}

// Takes over the value.
static json_t *nest(const char *path, json_t *value) {
    if (!path)
        return value;
    size_t length = strcspn(path, ".");
    return json_pack("{s%o}", path, length, nest(path[length] ? path + length + 1 : NULL, value));
}

typedef struct {
    const char *start, *end;
} span;

// What the model says after any thoughts, without blanks around it.
static span spoken(const json_t *message) {
    static const char thought_end[] = "</think>";
    const json_t *content = json_object_get(message, "content");
    const char *text = json_is_string(content) ? json_string_value(content) : "";
    span said = {text, text + json_string_length(content)};
    for (const char *at; (at = strstr(said.start, thought_end));)
        said.start = at + strlen(thought_end);
    while (said.start < said.end && isspace((unsigned char)*said.start))
        said.start++;
    while (said.start < said.end && isspace((unsigned char)said.end[-1]))
        said.end--;
    return said;
}

// Models like to put words or a code fence around their JSON.
static json_t *find_json(span said) {
    json_t *value;
    hr_error ignored;
    if (hr_json_parse(said.start, (size_t)(said.end - said.start), &value, &ignored))
        return value;
    for (const char *opener = "{["; *opener; opener++) {
        const char *at = memchr(said.start, *opener, (size_t)(said.end - said.start));
        if (at)
            return json_loadb(at, (size_t)(said.end - at), JSON_DISABLE_EOF_CHECK, NULL);
    }
    return NULL;
}

bool hr_openenv_step_request(const hr_openenv_settings *settings, const json_t *message,
                             json_t **request, hr_error *err) {
    span said = spoken(message);
    bool as_json = settings->format == HR_ACTION_JSON;
    json_t *value =
        as_json ? find_json(said) : hr_json_text(said.start, (size_t)(said.end - said.start));
    if (as_json && !(settings->action ? value != NULL : json_is_object(value))) {
        json_decref(value);
        return hr_reject(err, "the reply must be %s.",
                         settings->action ? "JSON" : "one JSON object");
    }
    json_t *action = nest(settings->action, value);
    if (action && settings->action_extra &&
        json_object_update_recursive(action, (json_t *)settings->action_extra) != 0) {
        json_decref(action);
        action = NULL;
    }
    *request = request_of("step", action);
    return true;
}
