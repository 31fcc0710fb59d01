// Writes YAML that means the same to readers of version 1.1, such as PyYAML, and of 1.2.
#include "base/yaml.h"

#include "base/utf8.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>
#include <yaml.h>

typedef struct {
    yaml_emitter_t emitter;
    yaml_event_t event;
    hr_error *err;
} writer;

static int append_piece(void *out, unsigned char *bytes, size_t size) {
    hr_buf_append(out, bytes, size);
    return !((hr_buf *)out)->failed;
}

// `made` is the result of the call that filled in w->event.
static bool emit(writer *w, int made) {
    return (made && yaml_emitter_emit(&w->emitter, &w->event)) || hr_no_memory(w->err);
}

static bool emit_scalar(writer *w, const char *text, size_t size, yaml_scalar_style_t style) {
    if (size > INT_MAX || hr_utf8_valid_prefix(text, size) != size)
        return hr_reject(w->err, "cannot write '%.200s' as YAML, which holds only UTF-8", text);
    return emit(w, yaml_scalar_event_initialize(&w->event, NULL, NULL, (const yaml_char_t *)text,
                                                (int)size, 1, 1, style));
}

// Double quotes escape these, so that a value stays on its line.
static bool has_line_break(const char *text) {
    return strchr(text, '\n') || strstr(text, "\xc2\x85") || strstr(text, "\u2028") ||
           strstr(text, "\u2029");
}

// Whatever some reader takes for a date, a number or a merge starts with a digit or punctuation.
static bool emit_text(writer *w, const char *text, size_t size) {
    json_t *meaning = hr_yaml_scalar(text);
    bool plain = json_is_string(meaning) && (isalpha((unsigned char)text[0]) || text[0] == '/') &&
                 !has_line_break(text);
    json_decref(meaning);
    return emit_scalar(w, text, size,
                       plain ? YAML_PLAIN_SCALAR_STYLE : YAML_DOUBLE_QUOTED_SCALAR_STYLE);
}

static bool emit_literal(writer *w, const json_t *value) {
    hr_buf json = {0}, text = {0};
    hr_json_append(&json, value);
    const char *digits = hr_buf_text(&json);
    size_t mantissa = strcspn(digits, "e");
    // Version 1.1 takes 1e-05 for text.
    bool needs_point = json_is_real(value) && !strchr(digits, '.');
    hr_buf_printf(&text, "%.*s%s%s", (int)mantissa, digits, needs_point ? ".0" : "",
                  digits + mantissa);
    bool ok = hr_buf_check(&json, w->err) && hr_buf_check(&text, w->err) &&
              emit_scalar(w, text.data, text.size, YAML_PLAIN_SCALAR_STYLE);
    hr_buf_free(&json);
    hr_buf_free(&text);
    return ok;
}

static bool emit_value(writer *w, const json_t *value);

static bool emit_list(writer *w, const json_t *list) {
    bool ok = emit(w, yaml_sequence_start_event_initialize(&w->event, NULL, NULL, 1,
                                                           YAML_BLOCK_SEQUENCE_STYLE));
    for (size_t i = 0; ok && i < json_array_size(list); i++)
        ok = emit_value(w, json_array_get(list, i));
    return ok && emit(w, yaml_sequence_end_event_initialize(&w->event));
}

static bool emit_map(writer *w, const json_t *map) {
    bool ok = emit(
        w, yaml_mapping_start_event_initialize(&w->event, NULL, NULL, 1, YAML_BLOCK_MAPPING_STYLE));
    const char *key;
    json_t *member;
    json_object_foreach((json_t *)map, key, member) {
        ok = ok && emit_text(w, key, strlen(key)) && emit_value(w, member);
    }
    return ok && emit(w, yaml_mapping_end_event_initialize(&w->event));
}

static bool emit_value(writer *w, const json_t *value) {
    if (json_is_object(value))
        return emit_map(w, value);
    if (json_is_array(value))
        return emit_list(w, value);
    if (json_is_string(value))
        return emit_text(w, json_string_value(value), json_string_length(value));
    return emit_literal(w, value);
}

bool hr_yaml_append(hr_buf *out, const json_t *value, hr_error *err) {
    writer w = {.err = err};
    if (!yaml_emitter_initialize(&w.emitter))
        return hr_no_memory(err);
    yaml_emitter_set_output(&w.emitter, append_piece, out);
    yaml_emitter_set_unicode(&w.emitter, 1);
    yaml_emitter_set_width(&w.emitter, -1);
    bool ok = emit(&w, yaml_stream_start_event_initialize(&w.event, YAML_UTF8_ENCODING)) &&
              emit(&w, yaml_document_start_event_initialize(&w.event, NULL, NULL, NULL, 1)) &&
              emit_value(&w, value) && emit(&w, yaml_document_end_event_initialize(&w.event, 1)) &&
              emit(&w, yaml_stream_end_event_initialize(&w.event));
    yaml_emitter_delete(&w.emitter);
    return ok;
}
