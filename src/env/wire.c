#include "env/wire.h"

#include "base/bounded.h"
#include "base/utf8.h"
#include "env/reply.h"
#include "text/toolcall.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

// ASCII reads the same in every locale, and has no U+2028 for a line reader to split at.
void hr_wire_line_of(hr_buf *out, const json_t *value) {
    hr_json_append_dump(out, value, JSON_COMPACT | JSON_ENSURE_ASCII);
    hr_buf_putc(out, '\n');
}

static void append_request(hr_buf *out, json_t *request) {
    hr_wire_line_of(out, request);
    json_decref(request);
}

void hr_wire_reset(hr_buf *out, const hr_env_start *start, const json_t *more) {
    json_t *request = json_pack(
        "{s:I,s:s,s:I,s:s,s:O?,s:I,s:i}", "id", (json_int_t)start->id, "op", "reset", "seed",
        (json_int_t)start->seed, "split", start->split == HR_SPLIT_EVAL ? "eval" : "train", "task",
        start->task, "group", (json_int_t)start->group, "group_size", start->group_size);
    out->failed |= more && json_object_update(request, (json_t *)more) != 0;
    append_request(out, request);
}

void hr_wire_step(hr_buf *out, int64_t id, const hr_env_turn *turn, bool with_tokens) {
    json_t *ids = NULL;
    if (with_tokens && turn->length > turn->prompt_length) {
        ids = hr_json_integers(turn->tokens + turn->prompt_length,
                               turn->length - turn->prompt_length);
        out->failed |= !ids;
    }
    append_request(out,
                   json_pack("{s:I,s:s,s:O,s:s?,s:o*,s:o*,s:O*,s:o*}", "id", (json_int_t)id, "op",
                             "step", "message", turn->message, "finish_reason", turn->finish_reason,
                             "last", turn->last ? json_true() : NULL, "malformed_call",
                             hr_message_has_broken_call(turn->message) ? json_true() : NULL,
                             "earlier", turn->earlier, "completion_ids", ids));
}

void hr_wire_close(hr_buf *out, int64_t id) {
    append_request(out, json_pack("{s:I,s:s}", "id", (json_int_t)id, "op", "close"));
}

// Moves past `word`, and the blanks after it, if it comes next.
static bool skip(const char **at, const char *word) {
    if (strncmp(*at, word, strlen(word)) != 0)
        return false;
    *at += strlen(word);
    *at += strspn(*at, " \t");
    return true;
}

static bool skip_opening_brace(const char **at) {
    skip(at, "\xef\xbb\xbf");
    return skip(at, "") && skip(at, "{");
}

bool hr_wire_leading_id(const char *line, int64_t *id) {
    if (!skip_opening_brace(&line) || !skip(&line, "\"id\"") || !skip(&line, ":") ||
        !isdigit((unsigned char)*line))
        return false;
    *id = strtoll(line, NULL, 10);
    return true;
}

// A tool's raw output inside a string need not cost the episode.
static bool parse_repaired(const char *line, size_t size, json_t **value, hr_error *err) {
    if (hr_utf8_valid_prefix(line, size) == size)
        return hr_json_parse(line, size, value, err);
    hr_buf repaired = {0};
    hr_utf8_append_repaired(&repaired, line, size);
    bool ok =
        hr_buf_check(&repaired, err) && hr_json_parse(repaired.data, repaired.size, value, err);
    hr_buf_free(&repaired);
    return ok;
}

// 7.0 counts, as some languages have no integers.
static bool read_id(const json_t *object, int64_t *id) {
    const json_t *value = json_object_get(object, "id");
    double number = json_number_value(value);
    if (!json_is_number(value) || number < 0 || number >= 0x1p53)
        return false;
    *id = (int64_t)number;
    return (double)*id == number;
}

hr_wire_line hr_wire_read(const char *line, size_t size, int64_t *id, json_t **object,
                          hr_error *problem) {
    *object = NULL;
    const char *start = line;
    if (!skip_opening_brace(&start))
        return HR_WIRE_STRAY;
    if (!hr_json_check_bounded(line, size, HR_MAX_PARSED_REPLY_MIB, problem) ||
        !parse_repaired(line, size, object, problem))
        return hr_wire_leading_id(line, id) ? HR_WIRE_BROKEN : HR_WIRE_STRAY;
    bool is_reply = hr_env_looks_like_reply(*object);
    bool echoed_request = json_object_get(*object, "op") && !is_reply;
    bool waits = json_is_true(json_object_get(*object, "wait")) && !is_reply;
    if (read_id(*object, id) && !echoed_request)
        return waits ? HR_WIRE_WAIT : HR_WIRE_REPLY;
    if (hr_json_string_at(*object, "notice"))
        return HR_WIRE_NOTICE;
    json_decref(*object);
    *object = NULL;
    return HR_WIRE_STRAY;
}
