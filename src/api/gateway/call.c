#include "api/gateway/call.h"

#include "api/jobs.h"
#include "api/parameters.h"
#include "api/reply.h"

#include <stdio.h>
#include <stdlib.h>

enum { JSON_ROOM = 32 << 20 };

// The learner needs draws from the policy's whole distribution at the run's temperature.
static const char *const ignored_parameters[] = {
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "seed",
    "frequency_penalty",
    "presence_penalty",
    "repetition_penalty",
    "reasoning_effort",
    "verbosity",
};

bool hr_gateway_parse(const hr_buf *body, json_t **object, size_t *room, hr_api_problem *problem) {
    *object = NULL;
    *room = JSON_ROOM;
    if (!hr_api_afford(body->data, body->size, room, problem))
        return hr_api_problem_status(problem) == 413
                   ? hr_api_fail(problem, 413, "request_too_large",
                                 "the request's body has too many JSON values; send fewer")
                   : false;
    return hr_api_parse_object(body, object, problem);
}

static bool check_trainable(const hr_api_request *request, const json_t *body,
                            hr_api_problem *problem) {
    if (request->n > 1)
        return hr_api_reject(problem, "n", "must be 1 in training; make a request for each answer");
    if (request->logprobs)
        return hr_api_reject(problem, "logprobs",
                             "is not supported in training; `headrace episodes` shows them");
    return json_object_size(hr_json_member(body, "chat_template_kwargs")) == 0 ||
           hr_api_reject(problem, "chat_template_kwargs",
                         "is not supported in training; put them in the config's template_args");
}

static bool read_body(hr_gateway_call *call, json_t *body, size_t room, const char **ignored,
                      hr_api_problem *problem) {
    for (size_t i = HR_COUNT(ignored_parameters); i-- > 0;) {
        if (hr_json_member(body, ignored_parameters[i]))
            *ignored = ignored_parameters[i];
        json_object_del(body, ignored_parameters[i]);
    }
    const char *name = hr_json_string_at(body, "model");
    snprintf(call->model_name, sizeof call->model_name, "%s", name ? name : "policy");
    call->model = (hr_api_model){.name = call->model_name, .context = INT32_MAX};
    hr_api_request *request = &call->request;
    *request = (hr_api_request){.model = &call->model, .is_chat = true};
    const json_t *tools;
    if (!hr_api_request_read_chat(request, body, room, &tools, problem) ||
        !check_trainable(request, body, problem))
        return false;
    call->reply = json_pack("{s:b,s:O,s:o,s:b,s:i,s:O}", "rewrite", true, "messages",
                            json_object_get(body, "messages"), "tools",
                            tools ? json_incref((json_t *)tools) : json_array(), "plain", !tools,
                            "max_tokens", request->max_tokens, "stop", request->stops);
    return call->reply || hr_no_memory(&problem->error);
}

bool hr_gateway_call_read(hr_gateway_call **out, const hr_buf *body, const char **ignored,
                          hr_api_problem *problem) {
    hr_gateway_call *call = calloc(1, sizeof *call);
    if (!call)
        return hr_no_memory(&problem->error);
    json_t *json;
    size_t room;
    bool ok = hr_gateway_parse(body, &json, &room, problem) &&
              read_body(call, json, room, ignored, problem);
    json_decref(json);
    if (ok)
        *out = call;
    else
        hr_gateway_call_free(call, NULL);
    return ok;
}

void hr_gateway_call_free(hr_gateway_call *call, const hr_api_problem *problem) {
    if (call->exchange)
        hr_api_send_problem(call->exchange, problem);
    json_decref(call->reply);
    hr_api_request_free(&call->request);
    hr_buf_free(&call->answer);
    free(call);
}

void hr_gateway_call_attach(hr_gateway_call *call, hr_exchange *exchange) {
    call->exchange = call->answered ? NULL : exchange;
    if (!call->answered) {
        hr_exchange_hold(exchange, &call->exchange);
        return;
    }
    hr_buf copy = {0};
    hr_buf_append(&copy, call->answer.data, call->answer.size);
    if (call->request.stream)
        hr_exchange_stream(exchange, &copy, true);
    else
        hr_exchange_reply(exchange, 200, "application/json", &copy);
    call->delivered = true;
}

bool hr_gateway_call_answer(hr_gateway_call *call, const hr_env_turn *turn) {
    hr_api_finished_turn finished = {turn->message, turn->finish_reason, (int)turn->turn_start,
                                     (int)(turn->length - turn->turn_start)};
    call->answered = hr_api_reply_whole(&call->request, &finished, &call->answer);
    if (call->answered && call->exchange)
        hr_gateway_call_attach(call, call->exchange);
    return call->answered;
}
