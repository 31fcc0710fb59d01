#include "api/request.h"

#include "api/messages.h"
#include "api/parameters.h"
#include "base/random.h"

#include <stdlib.h>
#include <unistd.h>

// The first is OpenAI's. The second keeps a reply to some tens of megabytes.
enum { COMPLETION_TOKENS = 16, MAX_LOGPROBS_A_REPLY = 1 << 18 };

static bool read_seed(hr_api_request *request, const json_t *body, hr_api_problem *problem) {
    const json_t *seed = hr_json_member(body, "seed");
    if (seed && !json_is_integer(seed))
        return hr_api_reject(problem, "seed", "must be a whole number that fits in 64 signed bits");
    if (getentropy(&request->nonce, sizeof request->nonce) != 0)
        return hr_fail_errno(&problem->error, "cannot get random bytes");
    request->seed = seed ? (uint64_t)json_integer_value(seed) : request->nonce;
    return true;
}

static bool read_sampling(hr_api_request *request, const json_t *body, hr_api_problem *problem) {
    int top_k = 0;
    double temperature = 1, top_p = 1;
    bool ok = hr_api_real(body, "temperature", 0, 100, &temperature, problem) &&
              hr_api_real(body, "top_p", 0, 1, &top_p, problem) &&
              hr_api_integer(body, "top_k", -1, INT32_MAX, &top_k, problem) &&
              hr_api_integer(body, "n", 1, HR_API_MAX_CHOICES, &request->n, problem) &&
              hr_api_integer(body, "max_tokens", 1, INT32_MAX, &request->max_tokens, problem) &&
              hr_api_integer(body, "max_completion_tokens", 1, INT32_MAX, &request->max_tokens,
                             problem) &&
              read_seed(request, body, problem);
    request->temperature = (float)temperature;
    request->options.cutoff = hr_cutoff_of(top_k, top_p);
    return ok;
}

static bool read_logprobs(hr_api_request *request, const json_t *body, hr_api_problem *problem) {
    int likeliest = 0;
    request->logprobs = hr_json_member(body, "logprobs");
    if ((request->is_chat && !hr_api_boolean(body, "logprobs", &request->logprobs, problem)) ||
        !hr_api_integer(body, request->is_chat ? "top_logprobs" : "logprobs", 0, HR_MAX_LIKELIEST,
                        &likeliest, problem))
        return false;
    request->options.likeliest = hr_min(likeliest, request->model->vocab);
    return request->logprobs || likeliest == 0 ||
           hr_api_reject(problem, "top_logprobs", "needs `logprobs` to be true");
}

static bool read_delivery(hr_api_request *request, const json_t *body, hr_api_problem *problem) {
    const json_t *options = hr_json_member(body, "stream_options");
    if (options && !json_is_object(options))
        return hr_api_reject(problem, "stream_options", "must be an object");
    return hr_api_boolean(body, "stream", &request->stream, problem) &&
           hr_api_boolean(options, "include_usage", &request->include_usage, problem);
}

static bool read_stops(hr_api_request *request, const json_t *body, hr_api_problem *problem) {
    json_t *given = hr_json_member(body, "stop");
    request->stops = json_is_array(given) ? json_incref(given) : json_pack("[O*]", given);
    bool ok = json_array_size(request->stops) <= HR_API_MAX_STOPS;
    for (size_t i = 0; ok && i < json_array_size(request->stops); i++) {
        size_t length = json_string_length(json_array_get(request->stops, i));
        ok = length > 0 && length <= HR_API_MAX_STOP_BYTES;
    }
    return (request->stops || hr_no_memory(&problem->error)) &&
           (ok ||
            hr_api_reject(problem, "stop",
                          "must be a string of 1 to %d bytes, or a list of at most %d of them",
                          HR_API_MAX_STOP_BYTES, HR_API_MAX_STOPS));
}

// *offered is what the template is to see.
static bool read_tools(hr_api_request *request, const json_t *body, const json_t **offered,
                       hr_api_problem *problem) {
    const json_t *tools = hr_json_member(body, "tools");
    const json_t *choice = hr_json_member(body, "tool_choice");
    bool none = hr_api_is_word(choice, "none"), parallel = true;
    if (choice && !none && !hr_api_is_word(choice, "auto"))
        return hr_api_reject(problem, "tool_choice",
                             "must be \"auto\" or \"none\"; forcing a call is not supported");
    if (!hr_api_boolean(body, "parallel_tool_calls", &parallel, problem) ||
        (tools && !hr_api_tool_names(tools, &request->tools, problem)))
        return false;
    request->single_call = !parallel;
    if (none || json_array_size(tools) == 0) {
        json_decref(request->tools);
        request->tools = NULL;
    }
    *offered = request->tools ? tools : NULL;
    return true;
}

static bool make_prompts(hr_api_request *request, size_t count, hr_api_problem *problem) {
    if (count * (size_t)request->n > HR_API_MAX_CHOICES)
        return hr_api_reject(problem, "prompt",
                             "and `n` ask for %zu choices, but a request may have at most %d",
                             count * (size_t)request->n, HR_API_MAX_CHOICES);
    request->prompts = calloc(count, sizeof *request->prompts);
    request->prompt_count = request->prompts ? (int)count : 0;
    return request->prompts || hr_no_memory(&problem->error);
}

static const char *prompt_param(const hr_api_request *request) {
    return request->is_chat ? "messages" : "prompt";
}

static bool refuse_length(const hr_api_request *request, size_t length, const char *unit,
                          hr_api_problem *problem) {
    problem->code = "context_length_exceeded";
    return hr_api_reject(problem, prompt_param(request),
                         "comes to %zu %s, but the maximum context length is %d tokens, "
                         "with the reply; shorten it, or raise the server's --context",
                         length, unit, request->model->context);
}

static bool check_bytes(const hr_api_request *request, size_t bytes, hr_api_problem *problem) {
    return bytes <= request->model->prompt_bytes || refuse_length(request, bytes, "bytes", problem);
}

static bool check_prompt(const hr_api_request *request, const hr_tokens *prompt,
                         hr_api_problem *problem) {
    if (prompt->failed)
        return hr_no_memory(&problem->error);
    if (prompt->count == 0)
        return hr_api_reject(problem, prompt_param(request), "is empty");
    return prompt->count < (size_t)request->model->context ||
           refuse_length(request, prompt->count, "tokens", problem);
}

// Not the assistant's, whose reasoning a template may drop.
static size_t content_bytes(const json_t *messages) {
    size_t bytes = 0;
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *message = json_array_get(messages, i);
        if (!hr_api_is_word(json_object_get(message, "role"), "assistant"))
            bytes += json_string_length(json_object_get(message, "content"));
    }
    return bytes;
}

// Tokenising costs far more than rendering, so the text is first rendered only to be measured.
static bool encode_messages(hr_api_request *request, const json_t *messages, const json_t *tools,
                            const json_t *args, hr_api_problem *problem) {
    const hr_chat *chat = request->model->chat;
    hr_buf text = {0};
    bool ok = check_bytes(request, content_bytes(messages), problem) &&
              hr_chat_render_with(chat, messages, tools, args, HR_CHAT_GENERATION_PROMPT, &text,
                                  NULL, &problem->error) &&
              check_bytes(request, text.size, problem);
    hr_buf_free(&text);
    return ok && hr_chat_render_with(chat, messages, tools, args,
                                     HR_CHAT_GENERATION_PROMPT | HR_CHAT_GUARDED, NULL,
                                     request->prompts, &problem->error);
}

static bool read_messages(hr_api_request *request, const json_t *body, const json_t *tools,
                          hr_api_problem *problem) {
    const json_t *messages = hr_json_member(body, "messages");
    const json_t *args = hr_json_member(body, "chat_template_kwargs");
    if (args && !json_is_object(args))
        return hr_api_reject(problem, "chat_template_kwargs", "must be an object");
    if (!hr_chat_has_template(request->model->chat))
        return hr_reject(&problem->error, "the model has no chat template; use /v1/completions, or "
                                          "start the server with --chat-template FILE");
    return make_prompts(request, 1, problem) &&
           encode_messages(request, messages, tools, args, problem) &&
           check_prompt(request, request->prompts, problem);
}

static bool encode_prompt(const hr_api_model *model, const json_t *given, hr_tokens *prompt,
                          hr_api_problem *problem) {
    if (json_is_string(given))
        return hr_tokenizer_encode(hr_chat_tokenizer(model->chat), json_string_value(given),
                                   json_string_length(given), HR_ENCODE_ADD_SPECIAL, prompt,
                                   &problem->error);
    bool ok = json_is_array(given);
    for (size_t i = 0; ok && i < json_array_size(given); i++) {
        const json_t *id = json_array_get(given, i);
        ok = json_is_integer(id) && json_integer_value(id) >= 0 &&
             json_integer_value(id) < model->vocab;
        hr_tokens_push(prompt, (int32_t)json_integer_value(id));
    }
    return ok || hr_api_reject(problem, "prompt",
                               "must be a string, a list of token ids from 0 to %d, or a list of "
                               "such prompts",
                               model->vocab - 1);
}

static bool keep_echo(hr_api_request *request, json_t *given, const hr_tokens *prompt,
                      hr_error *err) {
    hr_buf text = {0};
    if (!json_is_string(given))
        hr_tokenizer_decode(hr_chat_tokenizer(request->model->chat), prompt->ids, prompt->count,
                            HR_DECODE_START, &text);
    json_t *echo =
        json_is_string(given) ? json_incref(given) : hr_json_text(hr_buf_text(&text), text.size);
    bool ok = json_array_append_new(request->echoes, echo) == 0 && !text.failed;
    hr_buf_free(&text);
    return ok || hr_no_memory(err);
}

static bool read_prompts(hr_api_request *request, const json_t *body, hr_api_problem *problem) {
    json_t *given = hr_json_member(body, "prompt"), *first = json_array_get(given, 0);
    bool several = json_is_string(first) || json_is_array(first), echo = false;
    if (!hr_api_boolean(body, "echo", &echo, problem))
        return false;
    if (echo && request->logprobs)
        return hr_api_reject(problem, "echo",
                             "is not supported together with `logprobs`; `headrace score` gives "
                             "the log-probabilities of a prompt");
    request->echoes = echo ? json_array() : NULL;
    bool ok = make_prompts(request, several ? json_array_size(given) : 1, problem);
    for (int i = 0; ok && i < request->prompt_count; i++) {
        json_t *one = several ? json_array_get(given, (size_t)i) : given;
        hr_tokens *prompt = &request->prompts[i];
        ok = check_bytes(request, json_string_length(one), problem) &&
             encode_prompt(request->model, one, prompt, problem) &&
             check_prompt(request, prompt, problem) &&
             (!echo || keep_echo(request, one, prompt, &problem->error));
    }
    return ok;
}

static bool check_reply_size(const hr_api_request *request, hr_api_problem *problem) {
    size_t most = (size_t)hr_api_choice_count(request) * (size_t)(1 + request->options.likeliest) *
                  (size_t)hr_min(request->max_tokens, request->model->context);
    return !request->logprobs || most <= MAX_LOGPROBS_A_REPLY ||
           hr_api_reject(problem, "logprobs",
                         "could come to %zu values, but a reply may have at most %d; lower "
                         "`max_tokens`, `n` or the number for each token",
                         most, MAX_LOGPROBS_A_REPLY);
}

static bool read_parameters(hr_api_request *request, const json_t *body, hr_api_problem *problem) {
    request->n = 1;
    request->max_tokens = request->is_chat ? request->model->context : COMPLETION_TOKENS;
    return hr_api_check_names(body, request->is_chat, problem) &&
           read_sampling(request, body, problem) && read_logprobs(request, body, problem) &&
           read_delivery(request, body, problem) && read_stops(request, body, problem);
}

bool hr_api_request_read_chat(hr_api_request *request, json_t *body, size_t room,
                              const json_t **tools, hr_api_problem *problem) {
    return read_parameters(request, body, problem) &&
           hr_api_prepare_messages(hr_json_member(body, "messages"), &room, problem) &&
           read_tools(request, body, tools, problem);
}

bool hr_api_request_parse(hr_api_request *request, const hr_buf *body, size_t room,
                          hr_api_problem *problem) {
    json_t *json = NULL;
    const json_t *tools;
    bool ok = hr_api_afford(body->data, body->size, &room, problem) &&
              hr_api_parse_object(body, &json, problem) &&
              (request->is_chat ? hr_api_request_read_chat(request, json, room, &tools, problem) &&
                                      read_messages(request, json, tools, problem)
                                : read_parameters(request, json, problem) &&
                                      read_prompts(request, json, problem)) &&
              check_reply_size(request, problem);
    json_decref(json);
    return ok;
}

void hr_api_request_free(hr_api_request *request) {
    for (int i = 0; i < request->prompt_count; i++)
        hr_tokens_free(&request->prompts[i]);
    free(request->prompts);
    json_decref(request->stops);
    json_decref(request->tools);
    json_decref(request->echoes);
}

bool hr_api_request_start(const hr_api_request *request, int choice, hr_engine *engine,
                          hr_sequence **out, hr_error *err) {
    const hr_tokens *prompt = &request->prompts[choice / request->n];
    // A prompt's first choice is what `generate` gives with that seed.
    uint64_t member = (uint64_t)(choice % request->n);
    uint64_t seed = member ? hr_random_key(request->seed, member) : request->seed;
    if (!hr_engine_add(engine, seed, request->temperature, NULL, out, err))
        return false;
    hr_sequence_set_options(*out, request->options);
    if (hr_engine_prompt(engine, *out, prompt->ids, prompt->count, request->max_tokens, err))
        return true;
    hr_engine_remove(engine, *out);
    *out = NULL;
    return false;
}
