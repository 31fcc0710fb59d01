#include "api/service.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/door.h"
#include "cli/signals.h"
#include "cli/talker.h"

#include <stdio.h>

// Beyond those with a request in progress: idle ones, and those about to get 429.
enum { SPARE_CONNECTIONS = 256 };

static const hr_door_terms door_terms = {8000, "api-key", "HEADRACE_API_KEY", "API key"};

static bool read_limits(const hr_args *args, hr_api_settings *settings, hr_error *err) {
    size_t cap;
    if (!hr_args_memory(args, &cap, err))
        return false;
    bool capped = cap > 0;
    int64_t parallel = 32, queue = capped ? 32 : 256, body = capped ? 128 << 10 : 2 << 20;
    double timeout = 30;
    if (!hr_args_integer(args, "parallel", 1, 1024, &parallel, err) ||
        !hr_args_integer(args, "queue", 0, 8192, &queue, err) ||
        !hr_args_integer(args, "max-body", 256, 1 << 28, &body, err) ||
        !hr_args_real(args, "timeout", 0.1, 86400, &timeout, err))
        return false;
    settings->parallel = (int)parallel;
    settings->queue = (int)queue;
    settings->limits = (hr_server_limits){(int)(parallel + queue) + SPARE_CONNECTIONS, (size_t)body,
                                          timeout, false, .frugal = capped};
    return true;
}

static bool announce(const hr_api_model *model, const hr_listener *listener, bool as_json,
                     hr_error *err) {
    bool ok = true;
    if (as_json)
        ok = hr_print_json(json_pack("{s:s+,s:o,s:i}", "url", listener->url, "/v1", "model",
                                     hr_json_text(model->name, strlen(model->name)), "context",
                                     model->context),
                           err);
    else
        printf("%s/v1\n", listener->url);
    return ok && (fflush(stdout) == 0 || hr_fail_errno(err, "cannot write the output"));
}

static bool serve(const hr_talker *talker, const hr_args *args, hr_api_settings *settings,
                  hr_listener *listener, hr_error *err) {
    if (!hr_api_model_init(&settings->model, args->subject, talker->chat,
                           talker->runtime.model->config.vocab, talker->plan.max_length, err))
        return false;
    hr_catch_stop_signals();
    hr_log("Serving %s: context %d, cache %d tokens, %d sequences at once, %.1f GiB planned. "
           "Ctrl-C stops.",
           settings->model.name, talker->plan.max_length, talker->plan.cache_tokens,
           settings->parallel,
           hr_gibibytes(talker->runtime.disk ? hr_disk_cap(talker->runtime.disk) : talker->bytes));
    return announce(&settings->model, listener, hr_args_text(args, "json"), err) &&
           hr_api_serve(settings, listener, talker->engine, &hr_stop_asked, err);
}

static bool run(const hr_args *args, hr_error *err) {
    hr_api_settings settings = {0};
    hr_address address;
    hr_listener listener = {.fd = -1};
    hr_talker talker = {0};
    bool ok =
        hr_args_door(args, &door_terms, &address, &settings.key, err) &&
        read_limits(args, &settings, err) && hr_listener_open(&listener, address, err) &&
        hr_talker_open(&talker, args, settings.parallel, hr_api_bytes(settings.limits), err) &&
        serve(&talker, args, &settings, &listener, err);
    hr_talker_close(&talker);
    hr_listener_close(&listener);
    return ok;
}

const hr_command hr_serve_command = {
    .name = "serve",
    .subject = "MODEL",
    .summary = "Serve a model through an OpenAI-style API",
    .details = "Prints the base URL once it is ready. The routes are /v1/models, /v1/completions\n"
               "and /v1/chat/completions.",
    .example = "headrace serve HuggingFaceTB/SmolLM2-135M-Instruct --quant q8 --port 8000",
    .flags =
        {{"port", "P", "0 picks a free one (default: 8000)"},
         {"host", "ADDRESS", "any but loopback needs a key (default: 127.0.0.1)"},
         {"api-key", "KEY", "what clients must bear (default: $HEADRACE_API_KEY, or none)"},
         HR_FLAG_CONTEXT,
         {"cache", "N",
          "tokens cached for all requests (default: 4 contexts, if they fit; 1 under --memory)"},
         {"parallel", "N", "sequences that generate at once (default: 32)"},
         {"queue", "N",
          "further requests that may wait; more get 429 (default: 256; 32 under --memory)"},
         {"max-body", "BYTES", "the largest request (default: 2097152; 131072 under --memory)"},
         {"timeout", "SECONDS", "for a client to send, or to read on (default: 30)"},
         HR_FLAG_CHAT_TEMPLATE,
         HR_FLAG_QUANT,
         HR_FLAG_ADAPTER,
         HR_FLAG_MEMORY,
         HR_FLAG_THREADS,
         {"json", NULL, "print the URL, the model's name and the context as JSON"}},
    .run = run,
};
