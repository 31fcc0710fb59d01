#include "base/utf8.h"
#include "engine/engine.h"
#include "engine/stop.h"
#include "lib/status.h"
#include "lm/scorer.h"
#include "task/common/settings.h"

#include <stdlib.h>

struct headrace_model {
    hr_runtime runtime;
    hr_chat *chat;
    hr_tokens tokens;
    hr_buf result;
};

static bool find_type(const char *quant, hr_type *type, hr_error *err) {
    int choice = 0;
    while (quant && hr_quant_names[choice] && strcmp(quant, hr_quant_names[choice]) != 0)
        choice++;
    if (!hr_quant_names[choice])
        return hr_reject(err, "quant is '%s', but must be f32, bf16, q8, q4 or NULL", quant);
    *type = hr_quant_type(choice, HR_AS_STORED);
    return true;
}

static bool load(headrace_model *self, const char *name, const char *quant, const char *adapter,
                 int threads, hr_error *err) {
    hr_type type;
    if (threads < 0 || threads > HR_MAX_THREADS)
        return hr_reject(err, "threads is %d, but must be from 0 to %d", threads, HR_MAX_THREADS);
    return hr_lib_start(err) && find_type(quant, &type, err) &&
           hr_runtime_lay_out(&self->runtime, name, type, threads ? threads : hr_core_count(), 0,
                              err) &&
           hr_package_chat(&self->runtime.model->package, &self->chat, NULL, err) &&
           hr_runtime_load(&self->runtime, adapter, err);
}

headrace_status headrace_model_load(headrace_model **model, const char *name, const char *quant,
                                    const char *adapter, int threads) {
    hr_error *err = hr_lib_error();
    *model = calloc(1, sizeof **model);
    bool ok = *model ? load(*model, name, quant, adapter, threads, err) : hr_no_memory(err);
    if (!ok) {
        headrace_model_close(*model);
        *model = NULL;
    }
    return hr_lib_status(ok);
}

void headrace_model_close(headrace_model *model) {
    if (!model)
        return;
    hr_tokens_free(&model->tokens);
    hr_buf_free(&model->result);
    hr_chat_close(model->chat);
    hr_runtime_close(&model->runtime);
    free(model);
}

// The text may be the last result.
static bool encode(headrace_model *self, const char *text, hr_error *err) {
    const hr_lm_config *config = &self->runtime.model->config;
    self->tokens.count = 0;
    if (!hr_tokenizer_encode(hr_chat_tokenizer(self->chat), text, strlen(text),
                             HR_ENCODE_ADD_SPECIAL, &self->tokens, err))
        return false;
    hr_buf_truncate(&self->result, 0);
    for (size_t i = 0; i < self->tokens.count; i++)
        if (self->tokens.ids[i] >= config->vocab)
            return hr_reject(err, "the tokenizer gives token %d, which the model lacks",
                             self->tokens.ids[i]);
    return self->tokens.count <= (size_t)config->context ||
           hr_reject(err, "the text has %zu tokens, but the model's context is %d; shorten it",
                     self->tokens.count, config->context);
}

static bool sample(headrace_model *self, hr_engine *engine, hr_sequence *sequence, hr_error *err) {
    for (hr_step_result step; sequence->state == HR_SEQUENCE_GENERATING;)
        if (!hr_engine_step(engine, &step, err))
            return false;
    hr_buf bytes = {0};
    int count = sequence->length - sequence->turn_start - (sequence->state == HR_SEQUENCE_STOPPED);
    hr_tokenizer_decode(hr_chat_tokenizer(self->chat), sequence->tokens + sequence->turn_start,
                        (size_t)count, 0, &bytes);
    hr_utf8_append_repaired(&self->result, hr_buf_text(&bytes), bytes.size);
    bool ok = hr_buf_check(&bytes, err) && hr_buf_check(&self->result, err) &&
              (sequence->state != HR_SEQUENCE_NOT_FINITE || hr_reject(err, HR_NOT_FINITE));
    hr_buf_free(&bytes);
    return ok;
}

headrace_status headrace_generate(headrace_model *model, const char *prompt, int max_tokens,
                                  float temperature, uint64_t seed, const char **text) {
    hr_error *err = hr_lib_error();
    if (max_tokens < 1 || !(temperature >= 0 && temperature <= 100))
        return hr_lib_status(hr_reject(
            err,
            "max_tokens is %d and temperature %g, but they must be at least 1, and from 0 to 100",
            max_tokens, temperature));
    if (!encode(model, prompt, err))
        return hr_lib_status(false);
    const hr_runtime *runtime = &model->runtime;
    const hr_lm_config *config = &runtime->model->config;
    max_tokens = hr_min(max_tokens, config->context);
    hr_engine_plan plan = {.max_length =
                               hr_min(config->context, (int)model->tokens.count + max_tokens),
                           .sequences = 1,
                           .rank = runtime->rank,
                           .stop = hr_stop_tokens(config, model->chat)};
    hr_engine *engine = NULL;
    hr_sequence *sequence;
    bool ok = hr_engine_open(&engine, runtime->model, &plan, runtime->team, err);
    if (ok)
        hr_engine_set_weights(engine, runtime->adapter, 0);
    ok = ok && hr_engine_add(engine, seed, temperature, NULL, &sequence, err) &&
         hr_engine_prompt(engine, sequence, model->tokens.ids, model->tokens.count, max_tokens,
                          err) &&
         sample(model, engine, sequence, err);
    hr_engine_close(engine);
    *text = hr_buf_text(&model->result);
    return hr_lib_status(ok);
}

headrace_status headrace_score(headrace_model *model, const char *text, size_t *count,
                               const int32_t **tokens, const float **logprobs) {
    hr_error *err = hr_lib_error();
    if (!encode(model, text, err))
        return hr_lib_status(false);
    hr_scorer scorer = {.runtime = &model->runtime};
    bool ok = hr_scorer_run(&scorer, &model->tokens, err);
    for (size_t i = 0; ok && i < scorer.packer.target_count; i++)
        hr_buf_append(&model->result, &scorer.packer.targets[i].logprob, sizeof(float));
    ok = ok && hr_buf_check(&model->result, err);
    hr_scorer_close(&scorer);
    *count = model->tokens.count;
    *tokens = model->tokens.ids;
    *logprobs = (const float *)model->result.data;
    return hr_lib_status(ok);
}
