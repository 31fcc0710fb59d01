#include "task/agent/turn.h"

#include "base/json.h"
#include "text/toolcall.h"

#include <string.h>

// The turn's text from the token at `first` on, without its stop token.
static hr_buf decode(const hr_tokenizer *tokenizer, const hr_sequence *sequence, int first) {
    int end = sequence->length - (sequence->state == HR_SEQUENCE_STOPPED);
    hr_buf text = {0};
    hr_tokenizer_decode(tokenizer, sequence->tokens + first, (size_t)hr_max(0, end - first),
                        first == sequence->turn_start ? HR_DECODE_START : 0, &text);
    return text;
}

static size_t before_stops(const hr_buf *text, const json_t *stops) {
    size_t first = text->size;
    for (size_t i = 0; i < json_array_size(stops); i++) {
        const json_t *stop = json_array_get(stops, i);
        const char *found = memmem(hr_buf_text(text), text->size, json_string_value(stop),
                                   json_string_length(stop));
        if (found && (size_t)(found - text->data) < first)
            first = (size_t)(found - text->data);
    }
    return first;
}

bool hr_turn_met_stop(const hr_tokenizer *tokenizer, const hr_sequence *sequence,
                      const json_t *stops) {
    // A string spans no more tokens than it has bytes.
    int longest = 0;
    for (size_t i = 0; i < json_array_size(stops); i++)
        longest = hr_max(longest, (int)json_string_length(json_array_get(stops, i)));
    hr_buf text =
        decode(tokenizer, sequence, hr_max(sequence->turn_start, sequence->length - longest));
    bool met = before_stops(&text, stops) < text.size;
    hr_buf_free(&text);
    return met;
}

bool hr_turn_message(const hr_tokenizer *tokenizer, const hr_sequence *sequence,
                     hr_turn_format format, json_t **message, hr_error *err) {
    hr_buf text = decode(tokenizer, sequence, sequence->turn_start);
    size_t size = before_stops(&text, format.stops);
    *message = NULL;
    bool ok = hr_buf_check(&text, err);
    if (ok && format.plain) {
        *message = json_pack("{s:s,s:o}", "role", "assistant", "content",
                             hr_json_text(hr_buf_text(&text), size));
        ok = *message || hr_no_memory(err);
    } else if (ok) {
        ok = hr_message_from_text(hr_buf_text(&text), size, format.tools, message, err);
    }
    hr_buf_free(&text);
    return ok;
}
