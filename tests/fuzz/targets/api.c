// The body of a request, as one for a chat, one for completions, and an agent's in training.
#include "api/gateway/call.h"
#include "api/request.h"
#include "fuzz/fuzz.h"

static const hr_api_model *api_model(void) {
    static hr_api_model model;
    if (model.chat)
        return &model;
    json_t *tokenizer,
        *config = json_pack("{ss}", "chat_template",
                            "{{ tools|tojson if tools }}{% for m in messages %}<|im_start|>"
                            "{{ m.role }}\n{{ m.content }}{% for c in m.tool_calls or [] %}"
                            "{{ c.function|tojson }}{% endfor %}<|im_end|>{% endfor %}");
    hr_chat *chat;
    assert_ok(hr_json_load(TESTS_DIR "/../examples/blank/tokenizer.json", &tokenizer, &test_error));
    assert_ok(hr_chat_open(&chat, tokenizer, config, NULL, &test_error));
    assert_ok(hr_api_model_init(&model, "tiny", chat, 259, 1024, &test_error));
    json_decref(tokenizer);
    json_decref(config);
    return &model;
}

// Whatever is wrong with a body, the client is to blame, and is told so in JSON.
static void require_client_blamed(const hr_api_problem *problem) {
    hr_buf answer = {0};
    json_t *told;
    hr_api_problem_append(&answer, problem);
    if (hr_api_problem_status(problem) / 100 != 4)
        fail_at(__FILE__, __LINE__, "%s", answer.data);
    assert_ok(hr_json_parse(answer.data, answer.size, &told, &test_error));
    json_decref(told);
    hr_buf_free(&answer);
}

static void read_as_gateway(const hr_buf *body) {
    hr_gateway_call *call = NULL;
    hr_api_problem problem = {0};
    const char *ignored = NULL;
    if (hr_gateway_call_read(&call, body, &ignored, &problem)) {
        require(json_is_object(call->reply));
        hr_gateway_call_free(call, NULL);
    } else {
        require_client_blamed(&problem);
    }
}

static void run(fuzz_bytes input) {
    hr_buf body = {0};
    hr_buf_append(&body, input.data, input.size);
    for (int is_chat = 0; is_chat < 2; is_chat++) {
        hr_api_request request = {.model = api_model(), .is_chat = is_chat};
        hr_api_problem problem = {0};
        if (hr_api_request_parse(&request, &body, 4096 + 32 * input.size, &problem)) {
            require(hr_api_choice_count(&request) > 0 &&
                    hr_api_choice_count(&request) <= HR_API_MAX_CHOICES);
        } else {
            require_client_blamed(&problem);
        }
        hr_api_request_free(&request);
    }
    read_as_gateway(&body);
    hr_buf_free(&body);
}

const fuzz_target fuzz_api = {"api", run, NULL, 1000};
