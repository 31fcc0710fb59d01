#include "base/clock.h"
#include "base/random.h"
#include "cli/commands.h"
#include "cli/runtime.h"
#include "engine/cache.h"
#include "lm/traffic.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

// Together they keep the cache's slots countable in an int.
enum { MOST_PROMPT = 1 << 24, MOST_GENERATE = 1 << 16, MOST_PARALLEL = 1 << 12 };

typedef struct {
    hr_runtime runtime;
    hr_engine *engine;
    int64_t prompt, generate, parallel;
    int32_t *tokens;         // the prompt, then room for a stream's own token
    hr_sequence **sequences; // the one that computes the prompt, then the streams
    double prefill_tps, decode_tps;
    int round;
    hr_expert_counts reads; // of the decoding, with --memory
} bench;

static bool check_sizes(const bench *self, hr_error *err) {
    const hr_lm_config *config = &self->runtime.model->config;
    if (self->prompt + self->generate >= config->context)
        return hr_reject(err,
                         "--prompt %" PRId64 " and --generate %" PRId64
                         " must add up to less than the model's context of %d",
                         self->prompt, self->generate, config->context);
    return self->parallel <= config->vocab ||
           hr_reject(err,
                     "--parallel is %" PRId64 ", but must be at most %d: each stream starts with "
                     "another token of the model's vocabulary",
                     self->parallel, config->vocab);
}

// With cache for every stream, so that nothing is evicted, and with no stop tokens.
static bool open_engine(bench *self, hr_error *err) {
    const hr_runtime *runtime = &self->runtime;
    int prompt = (int)self->prompt, generate = (int)self->generate, parallel = (int)self->parallel;
    hr_engine_plan plan = {.max_length = prompt + 1 + generate,
                           .sequences = parallel,
                           .cache_tokens = hr_round_up(prompt, HR_PAGE_SLOTS) +
                                           parallel * hr_round_up(generate, HR_PAGE_SLOTS),
                           .rank = runtime->rank};
    size_t needed = hr_engine_bytes(runtime->model, &plan, hr_team_threads(runtime->team));
    size_t available = hr_memory_available();
    if (needed > available)
        return hr_fail(err,
                       "the streams need %.1f GiB, but only %.1f are free; lower --parallel or "
                       "--generate",
                       hr_gibibytes(needed), hr_gibibytes(available));
    return hr_runtime_open_engine(runtime, &self->engine, &plan, 0,
                                  "lower --prompt, --generate or --parallel", err);
}

static bool draw_prompt(bench *self, hr_error *err) {
    self->tokens = calloc((size_t)self->prompt + 1, sizeof *self->tokens);
    self->sequences = calloc((size_t)self->parallel + 1, sizeof(hr_sequence *));
    if (!self->tokens || !self->sequences)
        return hr_no_memory(err);
    hr_random random = {1};
    for (int i = 0; i < self->prompt; i++)
        self->tokens[i] =
            (int32_t)hr_random_between(&random, 0, self->runtime.model->config.vocab - 1);
    return true;
}

// Temperature 1, as in rollouts, so that sampling is paid for in full. Each round draws other
// tokens, or a cache of experts would know them.
static bool start_sequence(bench *self, int index, int64_t length, int64_t max_tokens,
                           hr_error *err) {
    hr_sequence **sequence = &self->sequences[index];
    return hr_engine_add(self->engine, hr_random_key((uint64_t)self->round, (uint64_t)index), 1,
                         NULL, sequence, err) &&
           hr_engine_prompt(self->engine, *sequence, self->tokens, (size_t)length, (int)max_tokens,
                            err);
}

// Runs the sequences to their ends, and refuses a rate that counts other work than was done.
static bool time_tokens(bench *self, int64_t tokens, double *rate, hr_error *err) {
    int64_t before = hr_engine_count(self->engine).computed_rows;
    double start = hr_now();
    for (hr_step_result step = {.advanced = true}; step.advanced;) {
        if (!hr_engine_step(self->engine, &step, err))
            return false;
        for (int i = 0; i < step.finished_count; i++)
            if (step.finished[i]->state == HR_SEQUENCE_NOT_FINITE)
                return hr_reject(err, HR_NOT_FINITE);
    }
    *rate = (double)tokens / (hr_now() - start);
    int64_t rows = hr_engine_count(self->engine).computed_rows - before;
    return rows == tokens ||
           hr_fail(err,
                   "the engine computed %" PRId64 " rows for %" PRId64 " tokens; this is a bug",
                   rows, tokens);
}

static void count_reads(bench *self) {
    if (self->runtime.disk)
        self->reads = hr_expert_cache_count(hr_disk_cache(self->runtime.disk));
}

static bool run_round(bench *self, hr_error *err) {
    hr_engine_set_weights(self->engine, self->runtime.adapter, 0); // forgets the last round
    bool ok = start_sequence(self, 0, self->prompt, 1, err) &&
              time_tokens(self, self->prompt, &self->prefill_tps, err);
    // Streams that sampled alike would be computed once, so each is given its own first token.
    for (int stream = 0; ok && stream < self->parallel; stream++) {
        self->tokens[self->prompt] = stream;
        ok = start_sequence(self, stream + 1, self->prompt + 1, self->generate, err);
    }
    count_reads(self);
    if (!ok || !time_tokens(self, self->parallel * self->generate, &self->decode_tps, err))
        return false;
    count_reads(self);
    for (int i = 0; i <= self->parallel; i++)
        hr_engine_remove(self->engine, self->sequences[i]);
    return true;
}

static double share_of_uses(const hr_expert_counts *reads, int64_t count) {
    return (double)count / fmax(1, (double)(reads->hits + reads->right_guesses + reads->misses));
}

static json_t *describe_reads(const bench *self) {
    const hr_disk *disk = self->runtime.disk;
    const hr_expert_counts *reads = &self->reads;
    double tokens = (double)(self->parallel * self->generate);
    if (!disk)
        return json_null();
    return json_pack(
        "{ss si si so so so so so}", "method", hr_reader_method(hr_disk_reader(disk)),
        "cached_experts", hr_disk_slots(disk), "experts", hr_expert_total(self->runtime.model),
        "hit_rate", hr_json_float((float)share_of_uses(reads, reads->hits)), "guessed_rate",
        hr_json_float((float)share_of_uses(reads, reads->right_guesses)), "wrong_guess_rate",
        hr_json_float((float)share_of_uses(reads, reads->guesses - reads->right_guesses)),
        "bytes_per_token", hr_json_float((float)((double)reads->bytes / tokens)),
        "wait_s_per_token", hr_json_float((float)(reads->wait_s / tokens)));
}

static void print_reads(const bench *self) {
    const hr_disk *disk = self->runtime.disk;
    const hr_expert_counts *reads = &self->reads;
    double tokens = (double)(self->parallel * self->generate);
    printf("experts  %d of %d fit in memory; %.0f%% of uses hit, and %.0f%% were guessed\n",
           hr_disk_slots(disk), hr_expert_total(self->runtime.model),
           100 * share_of_uses(reads, reads->hits),
           100 * share_of_uses(reads, reads->right_guesses));
    printf("disk     %.1f MB and %.1f ms of waiting a token (%s)\n",
           (double)reads->bytes / tokens / 1e6, 1e3 * reads->wait_s / tokens,
           hr_reader_method(hr_disk_reader(disk)));
}

static bool report(const bench *self, bool as_json, hr_error *err) {
    const hr_model *model = self->runtime.model;
    const char *quant = hr_types[hr_model_type(model)].name;
    size_t bytes = hr_traffic_bytes(model).all, cache_bytes = hr_engine_token_bytes(model);
    int threads = hr_team_threads(self->runtime.team);
    if (as_json)
        return hr_print_json(
            json_pack("{s:o,s:o,s:I,s:I,s:I,s:I,s:I,s:I,s:I,s:s,s:i,s:s,s:o}", "prefill_tps",
                      hr_json_float((float)self->prefill_tps), "decode_tps",
                      hr_json_float((float)self->decode_tps), "bytes_per_token", (json_int_t)bytes,
                      "weights_per_token", (json_int_t)hr_traffic_weights(model), "head_weights",
                      (json_int_t)model->config.vocab * model->config.hidden,
                      "cache_bytes_per_token", (json_int_t)cache_bytes, "prompt",
                      (json_int_t)self->prompt, "generate", (json_int_t)self->generate, "parallel",
                      (json_int_t)self->parallel, "quant", quant, "threads", threads, "kernels",
                      hr_kernels.name, "disk", describe_reads(self)),
            err);
    printf("prefill  %.1f tokens/s (%" PRId64 " tokens)\n", self->prefill_tps, self->prompt);
    printf("decode   %.1f tokens/s (%" PRId64 " x %" PRId64 " tokens)\n", self->decode_tps,
           self->parallel, self->generate);
    printf("a token  reads %.1f MB of %s weights and adds %.1f kB of cache\n", (double)bytes / 1e6,
           quant, (double)cache_bytes / 1e3);
    if (self->runtime.disk)
        print_reads(self);
    printf("threads  %d, with %s kernels\n", threads, hr_kernels.name);
    return true;
}

static bool run(const hr_args *args, hr_error *err) {
    bench self = {.prompt = 128, .generate = 32, .parallel = 1};
    bool ok = hr_args_integer(args, "prompt", 1, MOST_PROMPT, &self.prompt, err) &&
              hr_args_integer(args, "generate", 1, MOST_GENERATE, &self.generate, err) &&
              hr_args_integer(args, "parallel", 1, MOST_PARALLEL, &self.parallel, err) &&
              hr_runtime_open(&self.runtime, args, err) && check_sizes(&self, err) &&
              open_engine(&self, err) && draw_prompt(&self, err);
    // The first round is the warm-up, and touches all the memory that the second will.
    for (; ok && self.round < 2; self.round++)
        ok = run_round(&self, err);
    ok = ok && report(&self, hr_args_text(args, "json"), err);
    free(self.tokens);
    free(self.sequences);
    hr_engine_close(self.engine);
    hr_runtime_close(&self.runtime);
    return ok;
}

const hr_command hr_bench_command = {
    .name = "bench",
    .subject = "MODEL",
    .summary = "Measure prefill and decode speed",
    .details = "Computes one random prompt, then streams that share it and nothing else. It all\n"
               "runs twice, the first time to warm up. The decode rate is over all streams, and\n"
               "includes sampling. bytes_per_token is the weights that a token passes through;\n"
               "the streams of a step read them together. Needs no tokenizer.",
    .example = "headrace bench HuggingFaceTB/SmolLM2-135M-Instruct --quant q8 --parallel 32",
    .flags = {{"prompt", "N", "tokens in the shared prompt (default: 128)"},
              {"generate", "N", "tokens that each stream samples (default: 32)"},
              {"parallel", "N", "streams (default: 1)"},
              HR_FLAG_QUANT,
              HR_FLAG_ADAPTER,
              HR_FLAG_MEMORY,
              HR_FLAG_THREADS,
              HR_FLAG_JSON},
    .run = run,
};
