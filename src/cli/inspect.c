#include "cli/commands.h"
#include "cli/runtime.h"
#include "engine/estimate.h"
#include "lm/tiles.h"
#include "lm/traffic.h"

#include <stdio.h>

enum { DEFAULT_LENGTH = 4096 };

typedef struct {
    const hr_model *model;
    int length;
    size_t memory;
    int cached_experts;
    hr_traffic traffic;
    hr_estimate estimate;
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
    size_t engine_bytes = hr_engine_bytes(model, &plan, hr_team_threads(runtime->team));
    self->memory = model->weights.size + engine_bytes;
    self->traffic = hr_traffic_bytes(model);
    self->cached_experts = hr_expert_total(model);
    if (runtime->disk &&
        !hr_disk_plan(runtime->disk, engine_bytes, "lower --length", &self->cached_experts, err))
        return false;
    for (size_t i = 0; i < model->weights.count; i++) {
        const hr_tensor *tensor = &model->weights.tensors[i];
        self->tensors[tensor->type]++;
        self->bytes[tensor->type] += hr_tensor_bytes(tensor);
    }
    return hr_estimate_decode(&self->estimate, model, self->cached_experts, runtime->team, err);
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

static json_t *describe_pipeline(const hr_lm_config *config) {
    const hr_pipeline *pipeline = &config->pipeline;
    if (!pipeline->on)
        return json_null();
    return json_pack("{si si ss si}", "dense_delay", pipeline->dense_delay, "expert_delay",
                     pipeline->expert_delay, "routing",
                     pipeline->routes_early ? "before_dense" : "after_dense", "blocks",
                     config->blocks);
}

static json_t *describe_speed(const survey *self) {
    const hr_traffic *traffic = &self->traffic;
    const hr_estimate *estimate = &self->estimate;
    json_t *disk = self->model->disk
                       ? json_pack("{si si so so}", "cached_experts", self->cached_experts,
                                   "experts", hr_expert_total(self->model), "bytes_per_token",
                                   hr_json_float((float)estimate->disk_bytes), "bytes_per_s",
                                   hr_json_float((float)estimate->disk_rate))
                       : json_null();
    return json_pack(
        "{so s{sI sI sI sI} sI so so so}", "pipeline", describe_pipeline(&self->model->config),
        "bytes_per_token_by_part", "attention", (json_int_t)traffic->attention, "dense",
        (json_int_t)traffic->dense, "experts", (json_int_t)traffic->experts, "head",
        (json_int_t)traffic->head, "critical_path_bytes", (json_int_t)traffic->critical_path,
        "memory_bytes_per_s", hr_json_float((float)estimate->memory_rate), "disk", disk,
        "expected_decode_tps", hr_json_float((float)estimate->tokens_per_s));
}

static json_t *describe(const survey *self) {
    const hr_model *model = self->model;
    json_t *all = json_pack(
        "{s:s,s:s,s:o,s:I,s:s,s:o,s:I,s:I,s:I,s:i,s:I,s:b}", "format", model->package.format,
        "family", model->config.family->model_type, "geometry", describe_geometry(&model->config),
        "parameters", (json_int_t)hr_weights_value_count(&model->weights), "quant",
        hr_types[hr_model_type(model)].name, "types", describe_types(self), "weight_bytes",
        (json_int_t)model->weights.size, "bytes_per_token", (json_int_t)self->traffic.all,
        "cache_bytes_per_token", (json_int_t)hr_engine_token_bytes(model), "length", self->length,
        "memory_bytes", (json_int_t)self->memory, "verified", hr_tiles_of(&model->package) != NULL);
    if (json_object_update_new(all, describe_speed(self)) == 0)
        return all;
    json_decref(all);
    return NULL;
}

static double megabytes(size_t bytes) {
    return (double)bytes / 1e6;
}

static void print_speed(const survey *self) {
    const hr_traffic *traffic = &self->traffic;
    const hr_estimate *estimate = &self->estimate;
    printf("a token     reads %.1f MB of weights and adds %.1f kB of cache\n",
           megabytes(traffic->all), (double)hr_engine_token_bytes(self->model) / 1e3);
    printf("  of which  attention %.1f, dense %.1f, experts %.1f, head %.1f\n",
           megabytes(traffic->attention), megabytes(traffic->dense), megabytes(traffic->experts),
           megabytes(traffic->head));
    printf("critical    %.1f MB if each layer's blocks ran side by side; a model of overlap, not "
           "bytes read\n",
           traffic->critical_path / 1e6);
    if (self->model->disk && estimate->disk_bytes == 0)
        printf("disk        all the weights fit under the cap, so decoding reads none\n");
    else if (self->model->disk)
        printf("disk        %d of %d experts fit; at even routing a token reads %.1f MB, at %.1f "
               "GB/s\n",
               self->cached_experts, hr_expert_total(self->model), estimate->disk_bytes / 1e6,
               estimate->disk_rate / 1e9);
    printf(
        "speed       about %.0f tokens/s for one stream here, from the bytes read at %.1f GB/s%s\n",
        estimate->tokens_per_s, estimate->memory_rate / 1e9,
        estimate->disk_bytes > 0 ? " and the disk" : "");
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
    if (config->pipeline.on)
        printf(
            "pipeline    dense delay %d, expert delay %d, routing %s the dense block, %d blocks\n",
            config->pipeline.dense_delay, config->pipeline.expert_delay,
            config->pipeline.routes_early ? "before" : "after", config->blocks);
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
    print_speed(self);
    printf("memory      %.1f MB for one sequence of %d tokens%s\n", megabytes(self->memory),
           self->length, model->disk ? " without the cap, under which it runs too" : "");
}

static bool run(const hr_args *args, hr_error *err) {
    hr_runtime runtime;
    survey self = {0};
    hr_chat *chat = NULL;
    hr_error ignored;
    bool ok = hr_runtime_open_unloaded(&runtime, args, err);
    if (ok && runtime.disk) // the tokenizer, if there is one, counts against the cap
        hr_package_chat(&runtime.model->package, &chat, NULL, &ignored);
    ok = ok && take_survey(&self, &runtime, args, err) &&
         hr_model_verify(runtime.model, runtime.team, err);
    if (ok && hr_args_text(args, "json"))
        ok = hr_print_json(describe(&self), err);
    else if (ok)
        print(&self);
    hr_chat_close(chat);
    hr_runtime_close(&runtime);
    return ok;
}

const hr_command hr_inspect_command = {
    .name = "inspect",
    .subject = "MODEL",
    .summary = "Show a model's geometry, its bytes a token, its memory and the speed to expect",
    .details = "Loads no weights, so the model need not fit in memory. Checks every checksum of a\n"
               ".tiles file.",
    .example = "headrace inspect HuggingFaceTB/SmolLM2-135M-Instruct --quant q8",
    .flags = {{"length", "N", "tokens to plan memory for (default: 4096, or the context if less)"},
              HR_FLAG_QUANT,
              HR_FLAG_MEMORY,
              HR_FLAG_THREADS,
              HR_FLAG_JSON},
    .run = run,
};
