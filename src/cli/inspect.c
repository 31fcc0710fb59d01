#include "cli/commands.h"
#include "cli/runtime.h"
#include "engine/engine.h"
#include "lm/tiles.h"

#include <stdio.h>

enum { DEFAULT_LENGTH = 4096 };

typedef struct {
    const hr_model *model;
    int length;
    size_t memory;
    size_t tensors[HR_TYPE_COUNT], bytes[HR_TYPE_COUNT];
} survey;

static bool take_survey(survey *self, const hr_runtime *runtime, const hr_args *args,
                        hr_error *err) {
    const hr_model *model = self->model = runtime->model;
    int64_t length = hr_min(DEFAULT_LENGTH, model->config.context);
    if (!hr_args_integer(args, "length", 1, model->config.context, &length, err))
        return false;
    self->length = (int)length;
    hr_engine_plan plan = {.max_length = self->length, .sequences = 1};
    self->memory =
        model->weights.size + hr_engine_bytes(model, &plan, hr_team_threads(runtime->team));
    for (size_t i = 0; i < model->weights.count; i++) {
        const hr_tensor *tensor = &model->weights.tensors[i];
        self->tensors[tensor->type]++;
        self->bytes[tensor->type] += hr_tensor_bytes(tensor);
    }
    return true;
}

static json_t *describe_types(const survey *self) {
    json_t *types = json_object();
    for (int type = 0; type < HR_TYPE_COUNT; type++)
        if (self->tensors[type])
            json_object_set_new(types, hr_types[type].name,
                                json_pack("{s:I,s:I}", "tensors", (json_int_t)self->tensors[type],
                                          "bytes", (json_int_t)self->bytes[type]));
    return types;
}

static json_t *describe_geometry(const hr_lm_config *config) {
    return json_pack("{s:i,s:i,s:i,s:i,s:i,s:i,s:i,s:i,s:b,s:i,s:i,s:i,s:i}", "layers",
                     config->layers, "hidden", config->hidden, "ffn", config->ffn, "heads",
                     config->shape.heads, "kv_heads", config->shape.kv_heads, "head_dim",
                     config->shape.head_dim, "vocab", config->vocab, "context", config->context,
                     "tied", config->tied, "window", config->window, "experts",
                     config->mixture.count, "chosen_experts", config->mixture.chosen, "expert_ffn",
                     config->mixture.ffn);
}

static json_t *describe(const survey *self) {
    const hr_model *model = self->model;
    return json_pack(
        "{s:s,s:s,s:o,s:I,s:s,s:o,s:I,s:I,s:I,s:i,s:I,s:b}", "format", model->package.format,
        "family", model->config.family->model_type, "geometry", describe_geometry(&model->config),
        "parameters", (json_int_t)hr_weights_value_count(&model->weights), "quant",
        hr_types[hr_model_type(model)].name, "types", describe_types(self), "weight_bytes",
        (json_int_t)model->weights.size, "bytes_per_token",
        (json_int_t)hr_model_bytes_a_token(model), "cache_bytes_per_token",
        (json_int_t)hr_engine_token_bytes(model), "length", self->length, "memory_bytes",
        (json_int_t)self->memory, "verified", hr_tiles_of(&model->package) != NULL);
}

static double megabytes(size_t bytes) {
    return (double)bytes / 1e6;
}

static void print(const survey *self) {
    const hr_model *model = self->model;
    const hr_lm_config *config = &model->config;
    printf("format      %s%s\n", model->package.format,
           hr_tiles_of(&model->package) ? ", and every checksum is right" : "");
    printf("family      %s, %.1f M parameters\n", config->family->model_type,
           (double)hr_weights_value_count(&model->weights) / 1e6);
    printf("layers      %d of width %d, feed-forward %d\n", config->layers, config->hidden,
           config->ffn);
    if (config->mixture.count)
        printf("experts     %d a layer, %d chosen, feed-forward %d\n", config->mixture.count,
               config->mixture.chosen, config->mixture.ffn);
    printf("attention   %d heads of %d, %d for keys and values; context %d\n", config->shape.heads,
           config->shape.head_dim, config->shape.kv_heads, config->context);
    if (config->window)
        printf("window      %d tokens, in the layers that slide\n", config->window);
    printf("vocabulary  %d, with %s\n", config->vocab,
           config->tied ? "the embedding as the head" : "a head of its own");
    printf("weights     %.1f MB\n", megabytes(model->weights.size));
    for (int type = 0; type < HR_TYPE_COUNT; type++)
        if (self->tensors[type])
            printf("  %-9s %.1f MB in %zu tensor%s\n", hr_types[type].name,
                   megabytes(self->bytes[type]), self->tensors[type],
                   self->tensors[type] == 1 ? "" : "s");
    printf("a token     reads %.1f MB of weights and adds %.1f kB of cache\n",
           megabytes(hr_model_bytes_a_token(model)), (double)hr_engine_token_bytes(model) / 1e3);
    printf("memory      %.1f MB for one sequence of %d tokens\n", megabytes(self->memory),
           self->length);
}

static bool run(const hr_args *args, hr_error *err) {
    hr_runtime runtime;
    survey self = {0};
    bool ok = hr_runtime_open_unloaded(&runtime, args, err) &&
              take_survey(&self, &runtime, args, err) &&
              hr_model_verify(runtime.model, runtime.team, err);
    if (ok && hr_args_text(args, "json"))
        ok = hr_print_json(describe(&self), err);
    else if (ok)
        print(&self);
    hr_runtime_close(&runtime);
    return ok;
}

const hr_command hr_inspect_command = {
    .name = "inspect",
    .subject = "MODEL",
    .summary = "Show a model's geometry, its bytes a token and the memory it needs",
    .details = "Loads no weights, so the model need not fit in memory. Checks every checksum of a\n"
               ".tiles file.",
    .example = "headrace inspect HuggingFaceTB/SmolLM2-135M-Instruct --quant q8",
    .flags = {{"length", "N", "tokens to plan memory for (default: 4096, or the context if less)"},
              HR_FLAG_QUANT,
              HR_FLAG_THREADS,
              HR_FLAG_JSON},
    .run = run,
};
