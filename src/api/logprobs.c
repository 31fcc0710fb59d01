#include "api/logprobs.h"

#include "base/utf8.h"

#include <math.h>

typedef struct {
    hr_buf *out;
    const hr_tokenizer *tokenizer;
    const hr_api_choice *choice;
    size_t first, row;
    hr_buf bytes; // of the token last written
} writer;

// A token that is not whole characters is spelled as OpenAI spells it: "bytes:\xe2\x82".
static void write_token(writer *to, int32_t token) {
    hr_buf *bytes = &to->bytes;
    hr_buf_truncate(bytes, 0);
    hr_tokenizer_decode(to->tokenizer, &token, 1, 0, bytes);
    if (hr_utf8_valid_prefix(hr_buf_text(bytes), bytes->size) == bytes->size) {
        hr_api_append_string(to->out, hr_buf_text(bytes), bytes->size);
        return;
    }
    hr_buf_puts(to->out, "\"bytes:");
    for (size_t i = 0; i < bytes->size; i++)
        hr_buf_printf(to->out, "\\\\x%02x", (unsigned char)bytes->data[i]);
    hr_buf_putc(to->out, '"');
}

// JSON has no infinity; the floor is OpenAI's.
static void write_logprob(writer *to, float logprob) {
    hr_buf_printf(to->out, "%#.9g", fmaxf(logprob, -9999));
}

static void write_members(writer *to, hr_scored_token scored) {
    hr_buf_puts(to->out, "\"token\":");
    write_token(to, scored.token);
    hr_buf_puts(to->out, ",\"logprob\":");
    write_logprob(to, scored.logprob);
    hr_buf_puts(to->out, ",\"bytes\":[");
    for (size_t i = 0; i < to->bytes.size; i++)
        hr_buf_printf(to->out, "%s%d", i ? "," : "", (unsigned char)to->bytes.data[i]);
    hr_buf_putc(to->out, ']');
}

static void chat_entry(writer *to, size_t sample) {
    hr_buf_putc(to->out, '{');
    write_members(to, to->choice->samples[sample].scored);
    hr_buf_puts(to->out, ",\"top_logprobs\":[");
    for (size_t i = 0; i < to->row; i++) {
        hr_buf_puts(to->out, i ? ",{" : "{");
        write_members(to, to->choice->likeliest[sample * to->row + i]);
        hr_buf_putc(to->out, '}');
    }
    hr_buf_puts(to->out, "]}");
}

static void token_entry(writer *to, size_t sample) {
    write_token(to, to->choice->samples[sample].scored.token);
}

static void logprob_entry(writer *to, size_t sample) {
    write_logprob(to, to->choice->samples[sample].scored.logprob);
}

static void offset_entry(writer *to, size_t sample) {
    hr_buf_printf(to->out, "%zu", to->choice->samples[sample].character);
}

// The likeliest tokens, and the sampled one if it is not among them.
static void likeliest_entry(writer *to, size_t sample) {
    hr_scored_token sampled = to->choice->samples[sample].scored;
    bool listed = false;
    for (size_t i = 0; i < to->row + !listed; i++) {
        hr_scored_token scored =
            i < to->row ? to->choice->likeliest[sample * to->row + i] : sampled;
        listed |= scored.token == sampled.token;
        hr_buf_putc(to->out, i ? ',' : '{');
        write_token(to, scored.token);
        hr_buf_putc(to->out, ':');
        write_logprob(to, scored.logprob);
    }
    hr_buf_putc(to->out, '}');
}

static void write_list(writer *to, const char *before, void (*entry)(writer *to, size_t sample)) {
    hr_buf_printf(to->out, "%s[", before);
    for (size_t i = to->first; i < to->choice->settled_samples; i++) {
        hr_buf_puts(to->out, i > to->first ? "," : "");
        entry(to, i);
    }
    hr_buf_putc(to->out, ']');
}

void hr_api_append_logprobs(hr_buf *out, const hr_api_request *request, const hr_api_choice *choice,
                            size_t first) {
    if (!request->logprobs) {
        hr_buf_puts(out, "null");
        return;
    }
    writer to = {.out = out,
                 .tokenizer = hr_chat_tokenizer(request->model->chat),
                 .choice = choice,
                 .first = first,
                 .row = (size_t)request->options.likeliest};
    if (request->is_chat) {
        write_list(&to, "{\"refusal\":null,\"content\":", chat_entry);
    } else {
        write_list(&to, "{\"tokens\":", token_entry);
        write_list(&to, ",\"token_logprobs\":", logprob_entry);
        write_list(&to, ",\"top_logprobs\":", likeliest_entry);
        write_list(&to, ",\"text_offset\":", offset_entry);
    }
    hr_buf_putc(out, '}');
    out->failed |= to.bytes.failed;
    hr_buf_free(&to.bytes);
}
