#include "cli/transcript.h"

#include "base/utf8.h"
#include "env/tools.h"

#include <string.h>

enum { LABEL_WIDTH = 13 };

static void append_plainly(hr_buf *out, const char *text) {
    hr_utf8_append_printable(out, text, strlen(text), "");
}

void hr_transcript_entry(hr_buf *out, const char *label, const char *text, size_t size) {
    size_t start = out->size;
    hr_buf_puts(out, "  ");
    append_plainly(out, label);
    size_t width = out->size - start;
    for (const char *end = text + size;; width = 0) {
        const char *stop = memchr(text, '\n', (size_t)(end - text));
        size_t length = (size_t)((stop ? stop : end) - text);
        if (length)
            hr_buf_printf(out, "%*s", width < LABEL_WIDTH ? LABEL_WIDTH - (int)width : 1, "");
        hr_utf8_append_printable(out, text, length, "\t");
        hr_buf_putc(out, '\n');
        if (!stop)
            return;
        text = stop + 1;
    }
}

static void append_built(hr_buf *out, const char *label, hr_buf *text) {
    hr_transcript_entry(out, label, hr_buf_text(text), text->size);
    out->failed |= text->failed;
    hr_buf_free(text);
}

static void append_message(hr_buf *out, const json_t *message) {
    const json_t *content = json_object_get(message, "content");
    const json_t *calls = json_object_get(message, "tool_calls");
    hr_buf text = {0};
    if (json_is_string(content))
        hr_buf_append(&text, json_string_value(content), json_string_length(content));
    else if (content && !json_is_null(content))
        hr_json_append(&text, content);
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const json_t *call = json_array_get(calls, i);
        hr_buf_printf(&text, "%s-> %s ", text.size ? "\n" : "", hr_tool_name(call));
        if (hr_tool_arguments(call))
            hr_json_append(&text, hr_tool_arguments(call));
    }
    append_built(out, hr_json_string_at(message, "role"), &text);
}

static void append_messages(hr_buf *out, const json_t *episode, size_t from, size_t to) {
    for (size_t i = from; i < to; i++)
        append_message(out, json_array_get(json_object_get(episode, "messages"), i));
}

static json_int_t integer_at(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static size_t message_count(const json_t *episode) {
    return json_array_size(json_object_get(episode, "messages"));
}

static size_t prompt_size(const json_t *episode) {
    const json_t *first = json_array_get(json_object_get(episode, "turns"), 0);
    return first ? (size_t)json_integer_value(first) : message_count(episode);
}

static bool share(const json_t *a, const json_t *b, const char *key) {
    const json_t *left = json_object_get(a, key), *right = json_object_get(b, key);
    return left == right || json_equal(left, right);
}

static bool share_prompt(const json_t *a, const json_t *b) {
    bool same = prompt_size(a) == prompt_size(b) && share(a, b, "tools");
    for (size_t i = 0; same && i < prompt_size(a); i++)
        same = json_equal(json_array_get(json_object_get(a, "messages"), i),
                          json_array_get(json_object_get(b, "messages"), i));
    return same;
}

static void append_heading(hr_buf *out, const json_t *episode) {
    bool held_out = strcmp(hr_json_string_at(episode, "split"), "eval") == 0;
    hr_buf_printf(out, "== %s %lld", held_out ? "Held-out group" : "Group",
                  integer_at(episode, "group"));
    static const char *const keys[] = {"env", "row"};
    for (size_t i = 0; i < HR_COUNT(keys); i++) {
        if (hr_json_string_at(episode, keys[i])) {
            hr_buf_puts(out, ", ");
            append_plainly(out, hr_json_string_at(episode, keys[i]));
        }
    }
    hr_buf_printf(out, ", seed %lld\n", integer_at(episode, "seed"));
}

static void append_prompt(hr_buf *out, const json_t *episode) {
    const json_t *tools = json_object_get(episode, "tools");
    hr_buf names = {0};
    for (size_t i = 0; i < json_array_size(tools); i++)
        hr_buf_printf(&names, "%s%s", i ? ", " : "", hr_tool_name(json_array_get(tools, i)));
    if (tools)
        append_built(out, "(tools)", &names);
    append_messages(out, episode, 0, prompt_size(episode));
}

static void append_branches(hr_buf *out, const json_t *episode) {
    const json_t *branches = json_object_get(episode, "branches");
    for (size_t i = 0; i < json_array_size(branches); i++) {
        const json_t *branch = json_array_get(branches, i);
        hr_buf_puts(out, "  (branch)   the history was rewritten as follows\n");
        append_messages(out, branch, 0, message_count(branch));
    }
}

static void append_outcome(hr_buf *out, const json_t *episode) {
    const json_t *error = json_object_get(episode, "error");
    if (error) {
        hr_transcript_entry(out, "(failed)", json_string_value(error), json_string_length(error));
        return;
    }
    hr_buf text = {0};
    hr_buf_printf(&text, "%g", json_number_value(json_object_get(episode, "reward")));
    const char *name, *before = " (";
    json_t *part, *parts = json_object_get(episode, "rewards");
    json_object_foreach(parts, name, part) {
        hr_buf_printf(&text, "%s%s %g", before, name, json_number_value(part));
        before = ", ";
    }
    hr_buf_puts(&text, json_object_size(parts) ? ")" : "");
    const json_t *success = json_object_get(episode, "success");
    if (json_is_boolean(success))
        hr_buf_puts(&text, json_is_true(success) ? ", success" : ", no success");
    if (json_is_true(json_object_get(episode, "cut")))
        hr_buf_puts(&text, ", cut by a limit");
    append_built(out, "(reward)", &text);
}

void hr_transcript_append(hr_buf *out, const json_t *episodes) {
    const json_t *previous = NULL;
    for (size_t i = 0, place = 0; i < json_array_size(episodes); i++) {
        const json_t *episode = json_array_get(episodes, i);
        bool opens = !share(episode, previous, "group") || !share(episode, previous, "split");
        place = opens ? 1 : place + 1;
        if (opens) {
            hr_buf_puts(out, previous ? "\n" : "");
            append_heading(out, episode);
            append_prompt(out, episode);
        }
        hr_buf_printf(out, "-- Episode %zu\n", place);
        if (!opens && !share_prompt(episode, previous))
            append_prompt(out, episode);
        append_messages(out, episode, prompt_size(episode), message_count(episode));
        append_branches(out, episode);
        append_outcome(out, episode);
        previous = episode;
    }
}
