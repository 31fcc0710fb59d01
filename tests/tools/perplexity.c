// usage: perplexity MODEL TEXT_FILE f32|words|bytes
// The last two are q8 with that form of inputs, by the scalar kernel if this CPU has no other.
#include "base/file.h"
#include "lm/packer.h"
#include "text/chat.h"

#include <math.h>
#include <stdio.h>

static bool report(const hr_model *model, hr_team *team, const hr_tokens *tokens, hr_error *err) {
    if (tokens->failed || tokens->count < 2 || tokens->count > (size_t)model->config.context)
        return hr_reject(err, "the text needs 2 to %d tokens", model->config.context);
    int length = (int)tokens->count;
    hr_pass_plan plan = {.rows = length, .context = length, .logit_rows = 96};
    hr_packed_sequence sequence = {.tokens = tokens->ids, .length = length, .temperature = 1};
    hr_pass *pass = NULL;
    hr_packer packer = {0};
    bool ok = hr_pass_open(&pass, model, &plan, team, err) && hr_packer_open(&packer, length, err);
    if (ok) {
        hr_packer_start(&packer, &sequence, 1);
        ok = hr_packer_next(&packer, err);
    }
    if (ok) {
        hr_pass_forward(pass, &packer.batch);
        hr_pass_targets(pass, packer.targets, packer.target_count, NULL, NULL);
        double sum = 0;
        for (size_t i = 0; i < packer.target_count; i++)
            sum += packer.targets[i].logprob;
        printf("%.4f on %zu tokens\n", exp(-sum / packer.target_count), packer.target_count);
    }
    hr_packer_close(&packer);
    hr_pass_close(pass);
    return ok;
}

static bool measure(const char *name, const char *file, const char *form, hr_error *err) {
    bool floats = strcmp(form, "f32") == 0, bytes = strcmp(form, "bytes") == 0;
    if (!floats && !bytes && strcmp(form, "words") != 0)
        return hr_reject(err, "'%s' is not f32, words or bytes", form);
    hr_kernels.input_form[HR_Q8] = bytes ? HR_INPUT_BYTES : HR_INPUT_WORDS;
    hr_model *model = NULL;
    hr_pool *pool = NULL;
    hr_chat *chat = NULL;
    hr_buf text = {0};
    hr_tokens tokens = {0};
    bool ok = hr_file_read(file, &text, err) &&
              hr_model_open(&model, name, floats ? HR_F32 : HR_Q8, err) &&
              hr_package_chat(&model->package, &chat, NULL, err) &&
              hr_tokenizer_encode(hr_chat_tokenizer(chat), text.data, text.size,
                                  HR_ENCODE_ADD_SPECIAL, &tokens, err) &&
              hr_pool_open(&pool, hr_core_count(), -1, err) &&
              hr_model_load(model, hr_pool_team(pool, 0), err) &&
              report(model, hr_pool_team(pool, 0), &tokens, err);
    hr_tokens_free(&tokens);
    hr_buf_free(&text);
    hr_chat_close(chat);
    hr_model_close(model);
    hr_pool_close(pool);
    return ok;
}

int main(int argc, char **argv) {
    hr_error err;
    if ((argc == 4 || hr_reject(&err, "usage: perplexity MODEL TEXT_FILE f32|words|bytes")) &&
        hr_kernels_init(&err) && measure(argv[1], argv[2], argv[3], &err))
        return 0;
    fprintf(stderr, "%s\n", err.message);
    return 1;
}
