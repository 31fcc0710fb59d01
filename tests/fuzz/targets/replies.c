// What environments, MCP and OpenEnv servers, Go programs and models send, and their addresses. One
// text goes to every reader, and a second part is the row that an answer is checked against.
#include "env/answer.h"
#include "env/code/fence.h"
#include "env/expression.h"
#include "env/mcp/content.h"
#include "env/mcp/link.h"
#include "env/mcp/sse.h"
#include "env/mcp/turn.h"
#include "env/openenv/action.h"
#include "env/openenv/observation.h"
#include "env/reply.h"
#include "env/wire.h"
#include "fuzz/fuzz.h"
#include "lm/hub_name.h"
#include "net/websocket_address.h"
#include "store/redis.h"
#include "task/go/match/engine.h"

static void read_line(fuzz_bytes line) {
    int64_t id;
    json_t *object = NULL;
    hr_env_reply reply;
    if (hr_wire_read(line.data, line.size, &id, &object, &test_error) == HR_WIRE_REPLY) {
        fuzz_ok(hr_env_read_reset_reply(object, &reply, &test_error));
        fuzz_ok(hr_env_read_step_reply(object, &reply, &test_error));
    }
    json_decref(object);
}

static void keep_event(void *events, const char *data, size_t size) {
    hr_buf_append(events, data, size + 1);
}

// The events must not depend on where the network cuts the stream.
static void read_events(fuzz_bytes stream) {
    hr_buf events[2] = {0};
    for (int cut = 0; cut < 2; cut++) {
        hr_sse sse = {.limit = 256};
        for (size_t at = 0, step = cut ? 1 : stream.size; at < stream.size; at += step)
            hr_sse_feed(&sse, stream.data + at, step, keep_event, &events[cut]);
        hr_sse_clear(&sse);
    }
    fuzz_require_equal(&events[0], &events[1]);
    hr_buf_free(&events[0]);
    hr_buf_free(&events[1]);
}

static void read_server_message(const json_t *message) {
    json_t *call = json_pack("{ss s{ss}}", "id", "call_0", "function", "name", "add"),
           *tools = NULL;
    json_t *answer = hr_mcp_tool_message(call, message);
    require(answer);
    json_decref(answer);
    json_decref(call);
    if (hr_json_string_at(message, "name"))
        json_decref(hr_mcp_tool_schema(message));
    hr_openenv_settings settings = {.observation = json_object_get(message, "paths")};
    json_t *options = json_pack("{sO*}", "observation", settings.observation);
    hr_buf text = {0};
    if (fuzz_ok(hr_openenv_settings_read(&settings, options, &test_error))) {
        fuzz_ok(hr_openenv_text(&settings, message, &text, &test_error));
        fuzz_ok(hr_openenv_tool_text(&settings, message, &text, &test_error));
    }
    hr_openenv_error_text(message, &text);
    hr_openenv_blames_shape(message);
    fuzz_ok(hr_openenv_tools(message, &tools, &test_error));
    json_decref(tools);
    json_decref(options);
    hr_buf_free(&text);
}

static void count_message(void *count, const json_t *message) {
    require(json_is_object(message));
    ++*(int *)count;
}

static void read_mcp_line(fuzz_bytes line) {
    int count = 0;
    hr_mcp_link link = {.listener = {.context = &count, .message = count_message}};
    hr_mcp_receipt receipt = hr_mcp_link_receive(&link, line.data, line.size);
    require((receipt == HR_MCP_GOT_MESSAGE) == (count > 0));
    hr_mcp_leading_id(line.data);
}

static void read_gtp_answer(fuzz_bytes text) {
    hr_buf received = {0};
    hr_buf_puts(&received, text.data);
    const char *answer = hr_gtp_find_answer(&received);
    require(!answer || (strspn(answer, "=?") > 0 && !strstr(answer, "\n\n")));
    hr_buf_free(&received);
}

// As the arguments of a tool call, and as each kind of action.
static void read_model_text(fuzz_bytes text) {
    json_t *message = json_pack("{so}", "content", hr_json_text(text.data, text.size));
    json_t *call = json_pack("{s{ss sO}}", "function", "name", "add", "arguments",
                             json_object_get(message, "content"));
    json_t *arguments = hr_mcp_call_arguments(call), *request;
    require(!arguments || json_is_object(arguments));
    const hr_openenv_settings kinds[] = {{.format = HR_ACTION_TEXT, .action = "a"},
                                         {.format = HR_ACTION_JSON, .action = "a.b"},
                                         {.format = HR_ACTION_JSON}};
    for (size_t i = 0; i < HR_COUNT(kinds); i++)
        if (fuzz_ok(hr_openenv_step_request(&kinds[i], message, &request, &test_error))) {
            require(request);
            json_decref(request);
        }
    json_decref(arguments);
    json_decref(call);
    json_decref(message);
}

static void read_answer(fuzz_bytes text, const json_t *row) {
    hr_buf code = {0};
    double value;
    hr_code_extract(&code, text.data, text.size);
    hr_buf_free(&code);
    hr_expression_value(text.data, &value);
    for (hr_match match = 0; json_is_object(row) && match <= HR_MATCH_JSON; match++) {
        hr_matcher *matcher;
        json_t *expected;
        assert_ok(hr_matcher_open(&matcher, &(hr_answer_options){.match = match}, &test_error));
        if (fuzz_ok(hr_matcher_expect_row(matcher, row, &expected, &test_error))) {
            hr_matcher_accepts(matcher, expected, text.data, text.size);
            json_decref(expected);
        }
        hr_matcher_close(matcher);
    }
}

// Nothing here connects.
static void read_addresses(const char *text) {
    hr_websocket_address address = {0};
    hr_hub_id id;
    hr_buf request = {0};
    if (fuzz_ok(hr_websocket_address_read(&address, text, NULL, &test_error)))
        hr_websocket_request(&request, &address);
    hr_websocket_address_free(&address);
    hr_buf_free(&request);
    fuzz_ok(hr_websocket_check_reply(text, &(hr_websocket_proof){"proof"}, &test_error));
    fuzz_ok(hr_hub_id_parse(text, &id, &test_error));
    fuzz_ok(hr_redis_check_url(text, &test_error));
}

static void add_handshake(fuzz_list *seeds) {
    hr_buf_puts(fuzz_add(seeds), "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n"
                                 "Connection: Upgrade\r\nSec-WebSocket-Accept: proof");
}

static void run(fuzz_bytes input) {
    read_events(fuzz_part(&(fuzz_bytes){input.data, input.size}));
    const json_t *message = fuzz_json(&(fuzz_bytes){input.data, input.size});
    if (json_is_object(message))
        read_server_message(message);
    fuzz_bytes text = fuzz_text(&input);
    read_line(text);
    read_mcp_line(text);
    read_gtp_answer(text);
    read_model_text(text);
    read_addresses(text.data);
    read_answer(text, fuzz_json(&input));
}

const fuzz_target fuzz_replies = {"replies", run, add_handshake, 1500};
