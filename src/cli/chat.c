#include "base/bounded.h"
#include "base/clock.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/sampling.h"
#include "cli/talker.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// One sequence holds the whole conversation, so no turn is computed or tokenized twice.
typedef struct {
    hr_talker talker;
    hr_sampling sampling;
    const char *system;
    bool interactive, as_json;
    json_t *history; // empty before the first turn
    hr_sequence *sequence;
} conversation;

static volatile sig_atomic_t interrupted;

static void interrupt(int signal_number) {
    (void)signal_number;
    interrupted = 1;
}

static json_t *message_of(const char *role, const char *text, size_t size) {
    return json_pack("{s:s,s:o}", "role", role, "content", hr_json_text(text, size));
}

static bool start_over(conversation *self, hr_error *err) {
    json_array_clear(self->history);
    hr_engine_remove(self->talker.engine, self->sequence);
    return hr_sampling_add(&self->sampling, self->talker.engine, &self->sequence, err);
}

static bool encode(const conversation *self, const json_t *messages, hr_tokens *tokens,
                   hr_error *err) {
    const hr_sequence *sequence = self->sequence;
    if (sequence->length == 0)
        return hr_chat_render(self->talker.chat, messages, NULL,
                              HR_CHAT_GENERATION_PROMPT | HR_CHAT_GUARDED, NULL, tokens, err);
    int32_t stop =
        sequence->state == HR_SEQUENCE_STOPPED ? sequence->tokens[sequence->length - 1] : -1;
    return hr_chat_continue(self->talker.chat, self->history, NULL, messages, stop, tokens, err);
}

static bool sample_reply(const conversation *self, hr_buf *text, hr_error *err) {
    hr_sampled_turn turn = {.engine = self->talker.engine,
                            .sequence = self->sequence,
                            .tokenizer = hr_chat_tokenizer(self->talker.chat),
                            .first_decode = HR_DECODE_START,
                            .show = self->as_json ? HR_SHOW_NOTHING : HR_SHOW_PRINTABLE,
                            .cut = &interrupted};
    return hr_sample_turn(&turn, text, err);
}

static bool finish_reply(const conversation *self, const hr_buf *text, hr_error *err) {
    const hr_sequence *sequence = self->sequence;
    bool ok =
        self->as_json
            ? hr_print_json(json_pack("{s:o,s:i,s:i,s:i,s:s}", "text",
                                      hr_json_text(hr_buf_text(text), text->size), "prompt_tokens",
                                      sequence->turn_start, "cached_tokens", sequence->reused,
                                      "completion_tokens", sequence->length - sequence->turn_start,
                                      "finish_reason",
                                      sequence->state == HR_SEQUENCE_AT_LIMIT ? "length" : "stop"),
                            err)
            : (putchar('\n') != EOF && fflush(stdout) == 0) ||
                  hr_fail_errno(err, "cannot write the output");
    if (sequence->state == HR_SEQUENCE_AT_LIMIT)
        hr_log("[the reply was cut: %s]", sequence->length == self->talker.plan.max_length
                                              ? "the context is full"
                                              : "it reached --max-tokens");
    return ok;
}

static bool reply(conversation *self, const hr_tokens *prompt, hr_error *err) {
    hr_buf text = {0};
    interrupted = 0;
    if (self->interactive)
        signal(SIGINT, interrupt);
    bool ok = hr_engine_prompt(self->talker.engine, self->sequence, prompt->ids, prompt->count,
                               (int)self->sampling.max_tokens, err) &&
              sample_reply(self, &text, err) && finish_reply(self, &text, err) &&
              (json_array_append_new(self->history,
                                     message_of("assistant", hr_buf_text(&text), text.size)) == 0 ||
               hr_no_memory(err));
    if (self->interactive)
        signal(SIGINT, SIG_DFL);
    hr_buf_free(&text);
    return ok;
}

// At a terminal the conversation stays as it was, and the user may go on.
static bool refuse_message(const conversation *self, size_t tokens, hr_error *err) {
    hr_error_set(err, HR_BAD_INPUT,
                 "the context is full: the conversation has %d tokens and this message %zu, of "
                 "%d; type /new to start over, send less, or raise --context",
                 self->sequence->length, tokens, self->talker.plan.max_length);
    if (self->interactive)
        hr_log("[%s]", err->message);
    return self->interactive;
}

static bool take_turn(conversation *self, const char *text, size_t size, hr_error *err) {
    json_t *user = message_of("user", text, size);
    json_t *messages =
        self->system && self->sequence->length == 0
            ? json_pack("[oo]", message_of("system", self->system, strlen(self->system)), user)
            : json_pack("[o]", user);
    hr_tokens prompt = {0};
    bool ok = (messages || hr_no_memory(err)) && encode(self, messages, &prompt, err);
    if (ok && self->sequence->length + prompt.count >= (size_t)self->talker.plan.max_length)
        ok = refuse_message(self, prompt.count, err);
    else if (ok)
        ok = (json_array_extend(self->history, messages) == 0 || hr_no_memory(err)) &&
             reply(self, &prompt, err);
    hr_tokens_free(&prompt);
    json_decref(messages);
    return ok;
}

enum { LONGEST_LINE = HR_MAX_ROW_MIB << 20 };

// A carriage return within a line is text. Under a cap, what is over the limit is dropped, and
// *size counts it all the same.
static bool read_line(hr_buf *line, size_t most, size_t *size) {
    hr_buf_truncate(line, *size = 0);
    int c;
    while ((c = getchar()) != EOF && c != '\n' && *size <= LONGEST_LINE)
        if (++*size <= most)
            hr_buf_putc(line, (char)c);
    while (line->size > 0 && line->data[line->size - 1] == '\r')
        hr_buf_truncate(line, line->size - 1);
    return c != EOF || *size > 0;
}

static bool take_line(conversation *self, const hr_buf *line, hr_error *err) {
    const char *start = hr_buf_text(line), *end = start + line->size;
    const char *text = start + (strncmp(start, "\xef\xbb\xbf", 3) == 0 ? 3 : 0);
    if (strcmp(text, "/new") == 0)
        return start_over(self, err);
    return text + strspn(text, " \t") == end || take_turn(self, text, (size_t)(end - text), err);
}

static bool converse(conversation *self, hr_error *err) {
    hr_buf line = {0};
    size_t size, most = self->talker.runtime.disk ? HR_CAPPED_LINE : LONGEST_LINE;
    bool ok = start_over(self, err);
    if (self->interactive)
        hr_log("A line is a message. /new starts over, Ctrl-C cuts a reply, and Ctrl-D ends.");
    while (ok) {
        fputs(self->interactive ? "\n> " : "", stderr);
        if (!read_line(&line, most, &size))
            break;
        ok = (size <= LONGEST_LINE ||
              hr_reject(err, "a message is over %d MiB; shorten it", HR_MAX_ROW_MIB)) &&
             (size <= most ||
              hr_reject(err,
                        "a message has %zu bytes, and under --memory the most is %zu; shorten it",
                        size, most)) &&
             hr_buf_check(&line, err) && take_line(self, &line, err);
    }
    fputs(self->interactive ? "\n" : "", stderr);
    hr_buf_free(&line);
    return ok && (!ferror(stdin) || hr_fail_errno(err, "cannot read standard input"));
}

static bool run(const hr_args *args, hr_error *err) {
    conversation self = {.sampling = {.max_tokens = 1024,
                                      .seed = (int64_t)(hr_wall_time() * 1e6),
                                      .temperature = 0.7},
                         .system = hr_args_text(args, "system"),
                         .interactive = isatty(STDIN_FILENO),
                         .as_json = hr_args_text(args, "json"),
                         .history = json_array()};
    bool ok = (self.history || hr_no_memory(err)) && hr_args_sampling(args, &self.sampling, err) &&
              hr_talker_open(&self.talker, args, 1, 0, err) &&
              (hr_chat_has_template(self.talker.chat) ||
               hr_reject(err,
                         "%s has no chat template; give one with --chat-template FILE, or continue "
                         "a text with `headrace generate`",
                         args->subject)) &&
              converse(&self, err);
    json_decref(self.history);
    hr_talker_close(&self.talker);
    return ok;
}

const hr_command hr_chat_command = {
    .name = "chat",
    .subject = "MODEL",
    .summary = "Talk with a model in the terminal",
    .details = "Each line of standard input is a message, and /new starts over.",
    .example = "headrace chat HuggingFaceTB/SmolLM2-135M-Instruct --system 'Answer briefly.'",
    .flags = {{"system", "TEXT", "a system message"},
              {"max-tokens", "N", "the most tokens in a reply (default: 1024)"},
              {"temperature", "T", "0 takes the likeliest token (default: 0.7)"},
              HR_FLAG_TOP_P,
              HR_FLAG_TOP_K,
              {"seed", "N", "for sampling (default: a new one each time)"},
              HR_FLAG_CONTEXT,
              HR_FLAG_CHAT_TEMPLATE,
              HR_FLAG_QUANT,
              HR_FLAG_ADAPTER,
              HR_FLAG_MEMORY,
              HR_FLAG_THREADS,
              {"json", NULL, "print each reply as a line of JSON"}},
    .run = run,
};
