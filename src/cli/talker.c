#include "cli/talker.h"

#include "engine/stop.h"

enum { USUAL_CONTEXT = 8192, CAPPED_CONTEXT = 2048, CONTEXTS_IN_CACHE = 4, MOST_TOKENS = 1 << 24 };

static bool plan_sizes(hr_talker *self, const hr_args *args, size_t room, hr_error *err) {
    const hr_model *model = self->runtime.model;
    int longest = hr_min(model->config.context, MOST_TOKENS);
    int64_t context = hr_min(longest, self->runtime.disk ? CAPPED_CONTEXT : USUAL_CONTEXT);
    if (!hr_args_integer(args, "context", 2, longest, &context, err))
        return false;
    int64_t cache = context * hr_min(self->plan.sequences, CONTEXTS_IN_CACHE);
    int64_t affordable = (int64_t)(room / 2 / hr_engine_token_bytes(model));
    cache = cache < affordable ? cache : affordable;
    if (!hr_args_integer(args, "cache", 2, MOST_TOKENS, &cache, err))
        return false;
    if (hr_args_text(args, "cache") && cache < context)
        return hr_reject(err,
                         "--cache is %d, but must hold a whole context of %d tokens; raise it, or "
                         "lower --context",
                         (int)cache, (int)context);
    self->plan.max_length = (int)context;
    self->plan.cache_tokens = hr_max((int)cache, (int)context);
    return true;
}

bool hr_talker_open(hr_talker *talker, const hr_args *args, int sequences, size_t other_bytes,
                    hr_error *err) {
    hr_runtime *runtime = &talker->runtime;
    // Taken first, since mapped weights would count as free memory afterwards.
    size_t available = hr_memory_available();
    if (!hr_runtime_open(runtime, args, err) || !hr_runtime_chat(runtime, args, &talker->chat, err))
        return false;
    const hr_model *model = runtime->model;
    talker->plan = (hr_engine_plan){.sequences = sequences,
                                    .rank = runtime->rank,
                                    .stop = hr_stop_tokens(&model->config, talker->chat)};
    // Under a cap, memory serves the experts better than further contexts.
    size_t fixed = (runtime->disk ? 0 : model->weights.size) + other_bytes;
    if (!plan_sizes(talker, args, available > fixed && !runtime->disk ? available - fixed : 0, err))
        return false;
    talker->bytes = fixed + hr_engine_bytes(model, &talker->plan, hr_team_threads(runtime->team));
    if (talker->bytes > available)
        return hr_fail(err,
                       "with a cache of %d tokens this needs %.1f GiB, but only %.1f are free; "
                       "lower %s, or try --quant q8",
                       talker->plan.cache_tokens, hr_gibibytes(talker->bytes),
                       hr_gibibytes(available),
                       hr_args_text(args, "cache") ? "--cache" : "--context");
    return hr_runtime_open_engine(
        runtime, &talker->engine, &talker->plan, other_bytes ? other_bytes : HR_CAPPED_LINE_ROOM,
        other_bytes ? "lower --context, --cache, --parallel, --queue or --max-body"
                    : "lower --context",
        err);
}

void hr_talker_close(hr_talker *talker) {
    hr_engine_close(talker->engine);
    hr_chat_close(talker->chat);
    hr_runtime_close(&talker->runtime);
}
