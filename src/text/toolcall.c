#include "text/toolcall.h"

#include "base/utf8.h"

#include <stdio.h>
#include <string.h>

// A call is stored and rendered within a conversation, which must stay within those limits.
enum { MAX_DEPTH = 64 };

// What is left to read of a repaired text, which ends with NUL but may also hold it.
typedef struct {
    const char *at, *end;
} cursor;

static bool is_space(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static void skip_spaces(cursor *text) {
    while (is_space(*text->at))
        text->at++;
}

// Passes over spaces, and then the word if it is there.
static bool take(cursor *text, const char *word) {
    skip_spaces(text);
    size_t length = strlen(word);
    if (strncmp(text->at, word, length) != 0)
        return false;
    text->at += length;
    return true;
}

// Where the object or array at `at` ends, or NULL. Tags inside its strings end nothing.
static const char *json_end(const char *at) {
    if (*at != '{' && *at != '[')
        return NULL;
    size_t depth = 0;
    for (bool quoted = false; *at; at++) {
        if (*at == '"')
            quoted = !quoted;
        else if (quoted)
            at += *at == '\\' && at[1];
        else if (*at == '{' || *at == '[')
            depth++;
        else if ((*at == '}' || *at == ']') && --depth == 0)
            return at + 1;
        else if (*at == '<' || *at == '\\')
            break; // not JSON; stopping here keeps many unclosed calls cheap
    }
    return NULL;
}

static json_t *parse(const char *text, size_t size) {
    json_t *value;
    hr_error malformed;
    bool ok = hr_json_measure(text, size).depth <= MAX_DEPTH &&
              hr_json_parse(text, size, &value, &malformed);
    return ok ? value : NULL;
}

static json_t *take_json(cursor *text) {
    skip_spaces(text);
    const char *start = text->at, *end = json_end(start);
    if (!end)
        return NULL;
    text->at = end;
    return parse(start, end - start);
}

static json_t *arguments_of(const json_t *call) {
    json_t *arguments = json_object_get(call, "arguments");
    return arguments ? arguments : json_object_get(call, "parameters");
}

// False unless `call` has a name, and arguments that are absent, an object or one in a string.
static bool add_call(json_t *calls, const json_t *call) {
    json_t *name = json_object_get(call, "name"), *given = arguments_of(call);
    if (json_string_length(name) == 0 || strlen(json_string_value(name)) < json_string_length(name))
        return false;
    json_t *arguments = json_is_string(given)
                            ? parse(json_string_value(given), json_string_length(given))
                        : given ? json_incref(given)
                                : json_object();
    if (!json_is_object(arguments)) {
        json_decref(arguments);
        return false;
    }
    char id[32];
    snprintf(id, sizeof id, "call_%zu", json_array_size(calls));
    return json_array_append_new(calls,
                                 json_pack("{ss ss s{sO so}}", "id", id, "type", "function",
                                           "function", "name", name, "arguments", arguments)) == 0;
}

static void keep_first(json_t *calls, size_t count) {
    while (json_array_size(calls) > count)
        json_array_remove(calls, json_array_size(calls) - 1);
}

// One call or a list of them, after Hermes's or Granite's tag.
static bool take_tagged_calls(cursor *text, json_t *calls) {
    bool needs_close = take(text, "<tool_call>");
    if (!needs_close && !take(text, "<|tool_call|>"))
        return false;
    json_t *value = take_json(text);
    bool ok = json_array_size(value) > 0 || add_call(calls, value);
    for (size_t i = 0; ok && i < json_array_size(value); i++)
        ok = add_call(calls, json_array_get(value, i));
    json_decref(value);
    return ok && (!needs_close || take(text, "</tool_call>") || text->at == text->end);
}

static bool is_offered(const json_t *tools, const json_t *name) {
    for (size_t i = 0; i < json_array_size(tools); i++) {
        const json_t *tool = json_array_get(tools, i);
        const json_t *function = json_object_get(tool, "function");
        if (json_equal(name, json_object_get(function ? function : tool, "name")))
            return true;
    }
    return false;
}

// Llama 3 writes nothing but JSON, so only an offered name tells a call from an answer.
static bool take_bare_calls(cursor text, const json_t *tools, json_t *calls) {
    bool tagged = take(&text, "<|python_tag|>"), ok;
    do {
        json_t *call = take_json(&text);
        ok = arguments_of(call) && (tagged || is_offered(tools, json_object_get(call, "name"))) &&
             add_call(calls, call);
        json_decref(call);
        take(&text, ";");
        skip_spaces(&text);
    } while (ok && text.at < text.end);
    if (!ok)
        keep_first(calls, 0);
    return ok;
}

// A call that the model only thinks about is not made.
static const char *after_thoughts(cursor text) {
    static const char close[] = "</think>";
    if (!take(&text, "<think>"))
        return text.at;
    const char *found = memmem(text.at, text.end - text.at, close, sizeof close - 1);
    return found ? found + sizeof close - 1 : text.end;
}

// Moves the calls to `calls` and the rest to `content`.
static void separate(cursor text, const json_t *tools, hr_buf *content, json_t *calls) {
    const char *done = text.at;
    text.at = after_thoughts(text);
    if (take_bare_calls(text, tools, calls)) {
        hr_buf_append(content, done, text.at - done);
        return;
    }
    for (const char *tag; (tag = memchr(text.at, '<', text.end - text.at));) {
        size_t count = json_array_size(calls);
        text.at = tag;
        if (take_tagged_calls(&text, calls)) {
            hr_buf_append(content, done, tag - done);
            done = text.at;
        } else {
            keep_first(calls, count);
            text.at = tag + 1;
        }
    }
    hr_buf_append(content, done, text.end - done);
}

// Also true if the text ends partway through the word.
static bool may_start_with(cursor text, const char *word) {
    return memcmp(text.at, word, strnlen(word, text.end - text.at)) == 0;
}

size_t hr_message_call_start(const char *text, size_t size) {
    cursor rest = {text, text + size};
    rest.at = after_thoughts(rest);
    skip_spaces(&rest);
    if (*rest.at == '{' || may_start_with(rest, "<|python_tag|>"))
        return rest.at - text;
    for (; (rest.at = memchr(rest.at, '<', rest.end - rest.at)); rest.at++)
        if (may_start_with(rest, "<tool_call>") || may_start_with(rest, "<|tool_call|>"))
            return rest.at - text;
    return size;
}

bool hr_message_has_broken_call(const json_t *message) {
    const json_t *content = json_object_get(message, "content");
    if (!json_is_string(content) || json_object_get(message, "tool_calls"))
        return false;
    cursor rest = {json_string_value(content),
                   json_string_value(content) + json_string_length(content)};
    rest.at = after_thoughts(rest);
    return strstr(rest.at, "<tool_call>") || strstr(rest.at, "<|tool_call|>") ||
           take(&rest, "<|python_tag|>");
}

bool hr_message_from_text(const char *text, size_t size, const json_t *tools, json_t **message,
                          hr_error *err) {
    hr_buf repaired = {0}, content = {0};
    json_t *calls = json_array();
    hr_utf8_append_repaired(&repaired, text, size);
    const char *start = hr_buf_text(&repaired);
    separate((cursor){start, start + repaired.size}, tools, &content, calls);

    cursor rest = {hr_buf_text(&content), hr_buf_text(&content) + content.size};
    bool called = json_array_size(calls) > 0;
    // Templates put their own line breaks around calls.
    if (called) {
        skip_spaces(&rest);
        while (rest.end > rest.at && is_space(rest.end[-1]))
            rest.end--;
    }
    *message = NULL;
    if (calls && !repaired.failed && !content.failed)
        *message = json_pack("{ss ss% sO*}", "role", "assistant", "content", rest.at,
                             (size_t)(rest.end - rest.at), "tool_calls", called ? calls : NULL);
    json_decref(calls);
    hr_buf_free(&repaired);
    hr_buf_free(&content);
    return *message || hr_no_memory(err);
}
