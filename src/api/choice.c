#include "api/choice.h"

#include "base/utf8.h"
#include "text/toolcall.h"

#include <stdlib.h>
#include <string.h>

static const char spaces[] = " \t\n\v\f\r";

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

static bool keep_sample(hr_api_choice *choice, const hr_api_request *request,
                        const hr_sequence *sequence) {
    size_t count = choice->sample_count, row = (size_t)request->options.likeliest;
    if (!hr_grow(&choice->samples, &choice->sample_capacity, count + 1, sizeof *choice->samples) ||
        !hr_grow(&choice->likeliest, &choice->likeliest_capacity, (count + 1) * row + 1,
                 sizeof *choice->likeliest))
        return false;
    int last = sequence->length - 1;
    choice->samples[choice->sample_count++] = (hr_api_sample){
        {sequence->tokens[last], sequence->logprobs[last]}, choice->text.size, choice->characters};
    memcpy(choice->likeliest + count * row, sequence->likeliest, row * sizeof *choice->likeliest);
    return true;
}

// Moves bytes from `unfinished` to the text, but for half a character that may yet be completed.
static void take_characters(hr_api_choice *choice, bool last) {
    hr_buf *bytes = &choice->unfinished, *text = &choice->text;
    size_t kept = last ? 0 : hr_utf8_unfinished(hr_buf_text(bytes), bytes->size), at = text->size;
    hr_utf8_append_repaired(text, hr_buf_text(bytes), bytes->size - kept);
    if (kept)
        memmove(bytes->data, bytes->data + bytes->size - kept, kept);
    hr_buf_truncate(bytes, kept);
    for (; at < text->size; at++)
        choice->characters += (text->data[at] & 0xc0) != 0x80;
}

// Where the first stop string that ends after `old_size` starts, or the text's size. With
// `partial`, one may run past the end of the text.
static size_t find_stop(const hr_buf *text, size_t old_size, const json_t *stops, bool partial) {
    size_t first = text->size;
    for (size_t i = 0; i < json_array_size(stops); i++) {
        const json_t *stop = json_array_get(stops, i);
        size_t length = json_string_length(stop);
        for (size_t at = old_size - smaller(old_size, length - 1); at < first; at++) {
            size_t room = smaller(length, text->size - at);
            if ((partial || room == length) &&
                memcmp(text->data + at, json_string_value(stop), room) == 0)
                first = at;
        }
    }
    return first;
}

static size_t without_last_spaces(const hr_api_choice *choice, size_t end) {
    while (end > choice->start && memchr(spaces, choice->text.data[end - 1], sizeof spaces - 1))
        end--;
    return end;
}

static void settle_samples(hr_api_choice *choice, size_t end) {
    while (choice->settled_samples < choice->sample_count &&
           choice->samples[choice->settled_samples].offset < end)
        choice->settled_samples++;
}

// Spaces around a call are not content, so with tools they wait for what follows them.
static void settle(hr_api_choice *choice, const hr_api_request *request) {
    const hr_buf *text = &choice->text;
    size_t end = find_stop(text, text->size, request->stops, true);
    if (request->tools) {
        end = smaller(end, hr_message_call_start(hr_buf_text(text), text->size));
        choice->start = smaller(end, strspn(hr_buf_text(text), spaces));
        end = without_last_spaces(choice, end);
    }
    choice->settled = end;
    settle_samples(choice, end);
}

// The content starts with what was settled, so a stream can go on from there.
static bool separate_calls(hr_api_choice *choice, const hr_api_request *request, bool cut,
                           hr_error *err) {
    hr_buf *text = &choice->text;
    json_t *message;
    if (!hr_message_from_text(hr_buf_text(text), text->size, request->tools, &message, err))
        return false;
    const json_t *content = json_object_get(message, "content");
    size_t skipped = strspn(json_string_value(content), spaces);
    choice->start = strspn(hr_buf_text(text), spaces);
    hr_buf_truncate(text, choice->start);
    hr_buf_append(text, json_string_value(content) + skipped,
                  json_string_length(content) - skipped);
    choice->calls = json_incref(json_object_get(message, "tool_calls"));
    json_decref(message);
    while (request->single_call && json_array_size(choice->calls) > 1)
        json_array_remove(choice->calls, 1);
    if (choice->calls && !cut)
        choice->finish_reason = "tool_calls";
    // Half a call is not content. Bare JSON is left, as it may be half an answer.
    size_t call = hr_message_call_start(hr_buf_text(text), text->size);
    if (cut && hr_buf_text(text)[call] == '<' && call >= choice->settled)
        hr_buf_truncate(text, without_last_spaces(choice, call));
    return hr_buf_check(text, err);
}

bool hr_api_choice_add(hr_api_choice *choice, const hr_api_request *request,
                       const hr_sequence *sequence, hr_error *err) {
    hr_buf *text = &choice->text;
    size_t old_size = text->size;
    bool last = sequence->state != HR_SEQUENCE_GENERATING;
    if (sequence->state != HR_SEQUENCE_STOPPED) {
        if (request->logprobs && !keep_sample(choice, request, sequence))
            return hr_no_memory(err);
        // A message starts a text of its own, but a completion goes on from its prompt.
        bool first = request->is_chat && sequence->length == sequence->turn_start + 1;
        hr_tokenizer_decode(hr_chat_tokenizer(request->model->chat),
                            &sequence->tokens[sequence->length - 1], 1, first ? HR_DECODE_START : 0,
                            &choice->unfinished);
    }
    take_characters(choice, last);
    if (!hr_buf_check(&choice->unfinished, err) || !hr_buf_check(text, err))
        return false;
    size_t stop = find_stop(text, old_size, request->stops, false);
    bool stopped = stop < text->size;
    if (!stopped && !last) {
        settle(choice, request);
        return true;
    }
    bool cut = !stopped && sequence->state == HR_SEQUENCE_AT_LIMIT;
    choice->finish_reason = cut ? "length" : "stop";
    settle_samples(choice, stopped ? stop : SIZE_MAX);
    hr_buf_truncate(text, stop);
    bool ok = !request->tools || separate_calls(choice, request, cut, err);
    choice->settled = text->size;
    return ok;
}

void hr_api_choice_free(hr_api_choice *choice) {
    hr_buf_free(&choice->text);
    hr_buf_free(&choice->unfinished);
    json_decref(choice->calls);
    free(choice->samples);
    free(choice->likeliest);
    *choice = (hr_api_choice){0};
}
