#include "cli/commands.h"
#include "cli/runtime.h"
#include "lm/scorer.h"
#include "text/chat.h"

typedef struct {
    hr_runtime runtime;
    hr_chat *chat; // loaded for the first text, since rows of tokens need no tokenizer
    hr_scorer scorer;
    hr_tokens tokens;
} scoring;

static bool open_tokenizer(scoring *self, hr_error *err) {
    return hr_package_chat(&self->runtime.model->package, &self->chat, NULL, err);
}

static bool read_tokens(scoring *self, const json_t *row, hr_error *err) {
    const json_t *ids = json_object_get(row, "tokens"), *text = json_object_get(row, "text");
    self->tokens.count = 0;
    if (!json_is_array(ids)) {
        if (!json_is_string(text))
            return hr_reject(err, "the row needs \"tokens\", a list of ids, or \"text\", a string");
        return (self->chat || open_tokenizer(self, err)) &&
               hr_tokenizer_encode(hr_chat_tokenizer(self->chat), json_string_value(text),
                                   json_string_length(text), HR_ENCODE_ADD_SPECIAL, &self->tokens,
                                   err);
    }
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const json_t *id = json_array_get(ids, i);
        if (!json_is_integer(id) || json_integer_value(id) != (int32_t)json_integer_value(id))
            return hr_reject(err, "item %zu of \"tokens\" is not a token id", i + 1);
        hr_tokens_push(&self->tokens, (int32_t)json_integer_value(id));
    }
    return !self->tokens.failed || hr_no_memory(err);
}

static bool check_tokens(const hr_tokens *tokens, const hr_lm_config *config, hr_error *err) {
    if (tokens->count > (size_t)config->context)
        return hr_reject(err, "%zu tokens are more than the model's context of %d; split the row",
                         tokens->count, config->context);
    for (size_t i = 0; i < tokens->count; i++)
        if (tokens->ids[i] < 0 || tokens->ids[i] >= config->vocab)
            return hr_reject(err, "token %d is outside the model's vocabulary, 0 to %d",
                             tokens->ids[i], config->vocab - 1);
    return true;
}

static bool answer(void *context, const json_t *row, hr_error *err) {
    scoring *self = context;
    const hr_packer *packer = &self->scorer.packer;
    if (!read_tokens(self, row, err) ||
        !check_tokens(&self->tokens, &self->runtime.model->config, err) ||
        !hr_scorer_run(&self->scorer, &self->tokens, err))
        return false;
    json_t *logprobs = json_array();
    for (size_t i = 0; i < packer->target_count; i++)
        json_array_append_new(logprobs, hr_json_float(packer->targets[i].logprob));
    return hr_print_json(json_pack("{s:o,s:o}", "tokens",
                                   hr_json_integers(self->tokens.ids, self->tokens.count),
                                   "logprobs", logprobs),
                         err);
}

// So that the least which is named at the start serves any short row. A file may lack a tokenizer.
static bool prepare_for_cap(scoring *self, hr_error *err) {
    hr_error ignored;
    open_tokenizer(self, &ignored);
    return hr_scorer_make_room(&self->scorer, 1, err);
}

static bool run(const hr_args *args, hr_error *err) {
    scoring self = {.scorer = {.runtime = &self.runtime, .other_bytes = HR_CAPPED_LINE_ROOM}};
    bool ok = hr_runtime_open(&self.runtime, args, err) &&
              (!self.runtime.disk || prepare_for_cap(&self, err)) &&
              hr_answer_rows(answer, &self, self.runtime.disk ? HR_CAPPED_LINE : 0, err);
    hr_tokens_free(&self.tokens);
    hr_scorer_close(&self.scorer);
    hr_chat_close(self.chat);
    hr_runtime_close(&self.runtime);
    return ok;
}

const hr_command hr_score_command = {
    .name = "score",
    .subject = "MODEL",
    .summary = "Give the log-probability of each token of a text",
    .details = "Reads JSON Lines of {\"tokens\"} or {\"text\"}, and writes {\"tokens\", "
               "\"logprobs\"},\nwith one log-probability for each token after the first.",
    .example =
        "echo '{\"text\": \"Hello there\"}' | headrace score HuggingFaceTB/SmolLM2-135M-Instruct",
    .flags = {HR_FLAG_QUANT,
              HR_FLAG_ADAPTER,
              HR_FLAG_MEMORY,
              HR_FLAG_THREADS,
              {"json", NULL, "has no effect: the output is JSON already"}},
    .run = run,
};
