#include "env/answer.h"

#include "base/log.h"
#include "env/answer_number.h"
#include "env/answer_text.h"
#include "env/row.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

const char *const hr_match_names[] = {"auto", "exact", "text", "number", "regex", "json", NULL};

struct hr_matcher {
    hr_answer_options options;
    hr_tolerance tolerance;
    hr_pattern *answer_pattern, *reply_pattern;
};

static hr_span span_of(const json_t *text) {
    return (hr_span){json_string_value(text), json_string_length(text)};
}

static hr_span span_of_text(const char *text) {
    return (hr_span){text, strlen(text)};
}

static bool compile_option(hr_pattern **out, const char *name, const char *source, hr_error *err) {
    return !source || hr_pattern_compile(out, span_of_text(source), err) ||
           hr_fail_in(err, "env.options.%s", name);
}

bool hr_matcher_open(hr_matcher **out, const hr_answer_options *options, hr_error *err) {
    hr_matcher *self = *out = calloc(1, sizeof *self);
    if (!self)
        return hr_no_memory(err);
    self->options = *options;
    self->options.column = options->column ? options->column : "answer";
    self->tolerance = (hr_tolerance){options->tolerance, options->relative_tolerance};
    if (compile_option(&self->answer_pattern, "answer_pattern", options->answer_pattern, err) &&
        compile_option(&self->reply_pattern, "reply_pattern", options->reply_pattern, err))
        return true;
    hr_matcher_close(self);
    *out = NULL;
    return false;
}

void hr_matcher_close(hr_matcher *matcher) {
    if (!matcher)
        return;
    hr_pattern_free(matcher->answer_pattern);
    hr_pattern_free(matcher->reply_pattern);
    free(matcher);
}

// What is expected. Each alternative is kept as [its hr_match, its value]. The value is text,
// except for HR_MATCH_JSON.

static bool add_alternative(json_t *expected, hr_match match, json_t *value, hr_error *err) {
    return json_array_append_new(expected, json_pack("[io]", (int)match, value)) == 0 ||
           hr_no_memory(err);
}

// Shows the end, where an answer usually is.
static bool refuse_answer(hr_span text, const char *problem, hr_error *err) {
    size_t skipped = text.size > 100 ? text.size - 100 : 0;
    return hr_reject(err, "the answer '%s%.*s' %s", skipped ? "..." : "",
                     (int)(text.size - skipped), text.data + skipped, problem);
}

static hr_match match_for(hr_span text) {
    if (hr_number_is_all_of(hr_span_unboxed(text)))
        return HR_MATCH_NUMBER;
    json_t *value = text.data[0] == '{' || text.data[0] == '[' ? hr_json_within(text, NULL) : NULL;
    hr_match match = value ? HR_MATCH_JSON : HR_MATCH_TEXT;
    json_decref(value);
    return match;
}

static bool expect_text(hr_match match, hr_span text, json_t *expected, hr_error *err) {
    text = hr_span_trimmed(text);
    if (!text.size)
        return hr_reject(err, "the answer is empty");
    match = match == HR_MATCH_AUTO ? match_for(text) : match;
    if (match == HR_MATCH_JSON) {
        json_t *value = hr_json_within(text, NULL);
        return value ? add_alternative(expected, match, value, err)
                     : refuse_answer(text, "is not JSON, as env.options.match needs", err);
    }
    if (match == HR_MATCH_REGEX) {
        hr_pattern *pattern;
        if (!hr_pattern_compile(&pattern, text, err))
            return hr_fail_in(err, "the answer");
        hr_pattern_free(pattern);
    } else if (match != HR_MATCH_EXACT) {
        text = hr_span_unboxed(text);
    }
    hr_written_number number;
    if (match == HR_MATCH_NUMBER && !(hr_number_last(text, &number) && isfinite(number.value)))
        return refuse_answer(text, "has no number, as env.options.match needs", err);
    if (match == HR_MATCH_NUMBER && hr_number_is_fragment(text, &number))
        return refuse_answer(
            text,
            "ends in more than one number; write it as 1234.5, or set env.options.match to text",
            err);
    return add_alternative(expected, match, json_stringn(text.data, text.size), err);
}

static bool expect_one(const hr_matcher *self, const json_t *value, json_t *expected,
                       hr_error *err) {
    hr_match match = self->options.match;
    if (json_is_string(value)) {
        hr_span text = span_of(value);
        if (self->answer_pattern &&
            hr_pattern_last(self->answer_pattern, span_of(value), &text) != HR_PATTERN_FOUND)
            return refuse_answer(span_of(value), "does not match env.options.answer_pattern", err);
        return expect_text(match, text, expected, err);
    }
    if (json_is_null(value))
        return hr_reject(err, "the answer is null");
    if (match == HR_MATCH_JSON)
        return add_alternative(expected, match, json_deep_copy(value), err);
    if (json_is_boolean(value) && (match == HR_MATCH_AUTO || match == HR_MATCH_TEXT) &&
        !expect_text(match, span_of_text(json_is_true(value) ? "yes" : "no"), expected, err))
        return false;
    hr_buf text = {0};
    hr_json_append(&text, value);
    bool ok = hr_buf_check(&text, err) &&
              expect_text(match, (hr_span){text.data, text.size}, expected, err);
    hr_buf_free(&text);
    return ok;
}

// A list holds alternatives, unless `match` is json.
static bool expect_any(const hr_matcher *matcher, const json_t *value, json_t **expected,
                       hr_error *err) {
    bool several = json_is_array(value) && matcher->options.match != HR_MATCH_JSON;
    size_t count = several ? json_array_size(value) : 1;
    *expected = json_array();
    bool ok = count || hr_reject(err, "the list of answers is empty");
    for (size_t i = 0; ok && i < count; i++)
        ok = expect_one(matcher, several ? json_array_get(value, i) : value, *expected, err);
    if (!ok) {
        json_decref(*expected);
        *expected = NULL;
    }
    return ok;
}

static const json_t *column_at(const json_t *row, const char *path) {
    const json_t *value = json_object_get(row, path);
    const char *dot = strchr(path, '.');
    if (value || !dot)
        return value;
    return column_at(json_object_getn(row, path, (size_t)(dot - path)), dot + 1);
}

bool hr_matcher_expect_row(const hr_matcher *matcher, const json_t *row, json_t **expected,
                           hr_error *err) {
    const char *column = matcher->options.column;
    const json_t *value = column_at(row, column);
    *expected = NULL;
    if (value)
        return expect_any(matcher, value, expected, err) ||
               hr_fail_in(err, "the column `%.100s`", column);
    hr_error_set(err, HR_BAD_INPUT, "there is no column `%.100s` (env.options.answer names it)",
                 column);
    return hr_row_explain(row, err);
}

// What was given.

static bool find(const hr_pattern *pattern, hr_span text, hr_span *found) {
    static atomic_bool warned;
    hr_pattern_outcome outcome = hr_pattern_last(pattern, text, found);
    if (outcome == HR_PATTERN_TOO_COSTLY && !atomic_exchange(&warned, true))
        hr_log("env: a regular expression took too long on a reply, and such replies count as "
               "wrong; look for a repeat within a repeat, such as (a+)+");
    return outcome == HR_PATTERN_FOUND;
}

static bool has_pattern(hr_span text, hr_span source) {
    hr_pattern *pattern;
    hr_error ignored;
    hr_span found;
    bool has = hr_pattern_compile(&pattern, source, &ignored) && find(pattern, text, &found);
    hr_pattern_free(pattern);
    return has;
}

static bool same_json(const json_t *given, const json_t *expected, hr_tolerance tolerance) {
    bool whole = json_is_integer(given) && json_is_integer(expected) && !tolerance.absolute &&
                 !tolerance.relative;
    if (json_is_number(given) && json_is_number(expected) && !whole)
        return hr_number_is_near(json_number_value(given), json_number_value(expected), tolerance);
    if (json_is_array(given) && json_is_array(expected)) {
        bool same = json_array_size(given) == json_array_size(expected);
        for (size_t i = 0; same && i < json_array_size(given); i++)
            same = same_json(json_array_get(given, i), json_array_get(expected, i), tolerance);
        return same;
    }
    if (!json_is_object(given) || !json_is_object(expected))
        return json_equal(given, expected);
    const char *key;
    json_t *member;
    json_object_foreach((json_t *)expected, key, member) {
        if (!same_json(json_object_get(given, key), member, tolerance))
            return false;
    }
    return json_object_size(given) == json_object_size(expected);
}

static bool matches(const hr_matcher *self, hr_match match, const json_t *value, hr_span text) {
    hr_span wanted = span_of(value);
    hr_written_number given, expected;
    switch (match) {
    case HR_MATCH_EXACT:
        return text.size == wanted.size && memcmp(text.data, wanted.data, text.size) == 0;
    case HR_MATCH_NUMBER:
        return hr_number_last(hr_span_unboxed(text), &given) && hr_number_last(wanted, &expected) &&
               hr_number_equals(&given, &expected, self->tolerance);
    case HR_MATCH_REGEX:
        return has_pattern(text, wanted);
    case HR_MATCH_JSON: {
        json_t *found = hr_json_within(text, value);
        bool same = same_json(found, value, self->tolerance);
        json_decref(found);
        return same;
    }
    default:
        return hr_text_reads_same(hr_span_unboxed(text), wanted);
    }
}

bool hr_matcher_accepts(const hr_matcher *matcher, const json_t *expected, const char *text,
                        size_t size) {
    hr_span given = hr_span_trimmed((hr_span){text, size});
    for (size_t i = 0; i < json_array_size(expected); i++) {
        const json_t *alternative = json_array_get(expected, i);
        if (matches(matcher, (hr_match)json_integer_value(json_array_get(alternative, 0)),
                    json_array_get(alternative, 1), given))
            return true;
    }
    return false;
}

bool hr_matcher_accepts_turn(const hr_matcher *matcher, const json_t *expected,
                             const hr_env_turn *turn) {
    const json_t *content = json_object_get(turn->message, "content");
    bool cut = turn->finish_reason && strcmp(turn->finish_reason, "length") == 0;
    if (!json_is_string(content) || (cut && !matcher->options.score_cut) ||
        json_array_size(json_object_get(turn->message, "tool_calls")) > 0)
        return false;
    hr_span reply = hr_span_trimmed(hr_span_after_thoughts(span_of(content)));
    return (!matcher->reply_pattern || find(matcher->reply_pattern, reply, &reply)) &&
           hr_matcher_accepts(matcher, expected, reply.data, reply.size);
}
