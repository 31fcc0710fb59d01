#include "base/utf8.h"
#include "cli/commands.h"
#include "cli/sampling.h"
#include "cli/talker.h"
#include "engine/stop.h"

#include <stdio.h>
#include <unistd.h>

typedef struct {
    hr_runtime runtime;
    hr_chat *chat;
    hr_engine *engine;
    hr_sequence *sequence;
    hr_tokens prompt;
    hr_buf text;
    hr_sampling sampling;
    unsigned first_decode; // flags: an answer starts a text of its own
} generator;

static bool encode_prompt(generator *self, const hr_args *args, hr_error *err) {
    const char *prompt = hr_args_text(args, "prompt");
    if (hr_utf8_valid_prefix(prompt, strlen(prompt)) < strlen(prompt))
        return hr_reject(err, "--prompt is not valid UTF-8");
    if (!hr_args_text(args, "chat"))
        return hr_tokenizer_encode(hr_chat_tokenizer(self->chat), prompt, strlen(prompt),
                                   HR_ENCODE_ADD_SPECIAL, &self->prompt, err);
    if (!hr_chat_has_template(self->chat))
        return hr_reject(
            err, "%s has no chat template; give one with --chat-template FILE, or leave out --chat",
            args->subject);
    self->first_decode = HR_DECODE_START;
    json_t *messages = json_pack("[{s:s,s:s}]", "role", "user", "content", prompt);
    bool ok = (messages || hr_no_memory(err)) &&
              hr_chat_render(self->chat, messages, NULL,
                             HR_CHAT_GENERATION_PROMPT | HR_CHAT_GUARDED, NULL, &self->prompt, err);
    json_decref(messages);
    return ok;
}

static bool start(generator *self, hr_error *err) {
    const hr_runtime *runtime = &self->runtime;
    int context = runtime->model->config.context;
    if (self->prompt.count >= (size_t)context)
        return hr_reject(err,
                         "the prompt has %zu tokens, but the model's context is %d; shorten it",
                         self->prompt.count, context);
    hr_engine_plan plan = {
        .max_length = hr_min(context, (int)self->prompt.count + (int)self->sampling.max_tokens),
        .sequences = 1,
        .rank = runtime->rank,
        .stop = hr_stop_tokens(&runtime->model->config, self->chat)};
    return hr_runtime_open_engine(runtime, &self->engine, &plan, 0, "lower --max-tokens", err) &&
           hr_sampling_add(&self->sampling, self->engine, &self->sequence, err) &&
           hr_engine_prompt(self->engine, self->sequence, self->prompt.ids, self->prompt.count,
                            (int)self->sampling.max_tokens, err);
}

static bool print_result(const generator *self, hr_error *err) {
    const hr_sequence *sequence = self->sequence;
    size_t start = self->prompt.count, count = sequence->length - start;
    return hr_print_json(json_pack("{s:o,s:o,s:o,s:I,s:s}", "text",
                                   hr_json_text(hr_buf_text(&self->text), self->text.size),
                                   "tokens", hr_json_integers(sequence->tokens + start, count),
                                   "logprobs", hr_json_floats(sequence->logprobs + start, count),
                                   "prompt_tokens", (json_int_t)start, "finish_reason",
                                   sequence->state == HR_SEQUENCE_STOPPED ? "stop" : "length"),
                         err);
}

static bool generate(generator *self, bool as_json, hr_error *err) {
    hr_showing plain = isatty(STDOUT_FILENO) ? HR_SHOW_PRINTABLE : HR_SHOW_TEXT;
    hr_sampled_turn turn = {.engine = self->engine,
                            .sequence = self->sequence,
                            .tokenizer = hr_chat_tokenizer(self->chat),
                            .first_decode = self->first_decode,
                            .show = as_json ? HR_SHOW_NOTHING : plain};
    if (!hr_sample_turn(&turn, &self->text, err))
        return false;
    return as_json ? print_result(self, err)
                   : putchar('\n') != EOF || hr_fail_errno(err, "cannot write the output");
}

static bool run(const hr_args *args, hr_error *err) {
    generator self = {.sampling = {.max_tokens = 256, .temperature = 0}};
    if (!hr_args_text(args, "prompt"))
        return hr_reject(err, "--prompt is missing; see `headrace generate --help`");
    if (hr_args_text(args, "chat-template") && !hr_args_text(args, "chat"))
        return hr_reject(err,
                         "--chat-template needs --chat, or the prompt would not pass through it");
    bool ok =
        hr_args_sampling(args, &self.sampling, err) && hr_runtime_open(&self.runtime, args, err) &&
        hr_runtime_chat(&self.runtime, args, &self.chat, err) && encode_prompt(&self, args, err) &&
        start(&self, err) && generate(&self, hr_args_text(args, "json"), err);
    hr_buf_free(&self.text);
    hr_tokens_free(&self.prompt);
    hr_engine_close(self.engine);
    hr_chat_close(self.chat);
    hr_runtime_close(&self.runtime);
    return ok;
}

const hr_command hr_generate_command = {
    .name = "generate",
    .subject = "MODEL",
    .summary = "Continue a text, or answer one message",
    .example =
        "headrace generate HuggingFaceTB/SmolLM2-135M-Instruct --chat --prompt 'Name a river.'",
    .flags = {{"prompt", "TEXT", "the text to continue"},
              {"chat", NULL, "send the prompt as a user's message, through the chat template"},
              {"max-tokens", "N", "the most tokens to sample (default: 256)"},
              {"temperature", "T", "0 takes the likeliest token (default: 0)"},
              HR_FLAG_TOP_P,
              HR_FLAG_TOP_K,
              {"seed", "N", "for sampling (default: 0)"},
              HR_FLAG_CHAT_TEMPLATE,
              HR_FLAG_QUANT,
              HR_FLAG_ADAPTER,
              HR_FLAG_MEMORY,
              HR_FLAG_THREADS,
              HR_FLAG_JSON},
    .run = run,
};
