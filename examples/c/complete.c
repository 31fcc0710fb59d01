// Continues a text, and says how likely the model finds that text.
//   cc complete.c -lheadrace -o complete && ./complete MODEL "A river is"
#include <headrace.h>

#include <stdio.h>

static headrace_status complete(headrace_model *model, const char *prompt) {
    const char *text;
    headrace_status status = headrace_generate(model, prompt, 24, 0, 0, &text);
    if (status != HEADRACE_OK)
        return status;
    printf("%s\n", text);

    size_t count;
    const int32_t *tokens;
    const float *logprobs;
    status = headrace_score(model, prompt, &count, &tokens, &logprobs);
    if (status != HEADRACE_OK)
        return status;
    double sum = 0;
    for (size_t i = 1; i < count; i++)
        sum += logprobs[i - 1];
    printf("The prompt has %zu tokens, and a log-probability of %.4f\n", count, sum);
    return HEADRACE_OK;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: complete MODEL PROMPT\n");
        return HEADRACE_BAD_INPUT;
    }
    headrace_model *model;
    headrace_status status = headrace_model_load(&model, argv[1], NULL, NULL, 0);
    if (status == HEADRACE_OK)
        status = complete(model, argv[2]);
    if (status != HEADRACE_OK)
        fprintf(stderr, "error: %s\n", headrace_error());
    headrace_model_close(model);
    return (int)status;
}
