#include "support/support.h"

#include "base/random.h"
#include "text/tokenizer.h"
#include "text/toolcall.h"

#include <string.h>

#define ADD "{\"name\": \"add\", \"arguments\": {\"a\": 1}}"
#define LLAMA_ADD "{\"name\": \"add\", \"parameters\": {\"a\": 1}}"

static json_t *parse(const char *text) {
    json_t *value;
    assert_ok(hr_json_parse(text, strlen(text), &value, &test_error));
    return value;
}

static json_t *message_from(const char *text, size_t size) {
    json_t *tools = parse("[{\"type\": \"function\", \"function\": {\"name\": \"add\"}}]"),
           *message;
    assert_ok(hr_message_from_text(text, size, tools, &message, &test_error));
    json_decref(tools);
    return message;
}

// `calls` lists each name with its arguments.
static void check(const char *text, const char *content, const char *calls) {
    json_t *message = message_from(text, strlen(text));
    const json_t *found = json_object_get(message, "tool_calls");
    hr_buf listed = {0};
    for (size_t i = 0; i < json_array_size(found); i++) {
        const json_t *function = json_object_get(json_array_get(found, i), "function");
        hr_buf_puts(&listed, hr_json_string_at(function, "name"));
        hr_json_append(&listed, json_object_get(function, "arguments"));
    }
    assert_string_equal(hr_buf_text(&listed), calls);
    assert_string_equal(hr_json_string_at(message, "content"), content);
    require(!found == !*calls);
    hr_buf_free(&listed);
    json_decref(message);
}

static void hermes_calls(void **state) {
    (void)state;
    check("Let me see.\n<tool_call>\n" ADD "\n</tool_call>\n", "Let me see.", "add{\"a\":1}");
    check("<tool_call>" ADD "</tool_call><tool_call>{\"name\": \"other\"}</tool_call>", "",
          "add{\"a\":1}other{}");
    check("<tool_call>" ADD "\n", "", "add{\"a\":1}");
    check("<tool_call>{\"name\": \"f\", \"arguments\": \"{\\\"a\\\": 2}\"}</tool_call>", "",
          "f{\"a\":2}");
    check("<tool_call>{\"name\": \"f\", \"arguments\": {\"a\": \"\\\"}</tool_call>\"}}</tool_call>",
          "", "f{\"a\":\"\\\"}</tool_call>\"}");
    check("<tool_call>{</tool_call> <tool_call>" ADD "</tool_call>", "<tool_call>{</tool_call>",
          "add{\"a\":1}");
    check("<think><tool_call>" ADD "</tool_call></think><tool_call>" ADD "</tool_call>",
          "<think><tool_call>" ADD "</tool_call></think>", "add{\"a\":1}");
}

static void granite_and_llama_calls(void **state) {
    (void)state;
    check("<|tool_call|>[" ADD ", " ADD "]", "", "add{\"a\":1}add{\"a\":1}");
    check(" " LLAMA_ADD "\n", "", "add{\"a\":1}");
    check(LLAMA_ADD "; " LLAMA_ADD, "", "add{\"a\":1}add{\"a\":1}");
    check("<|python_tag|>{\"name\": \"other\", \"parameters\": {}}", "", "other{}");
}

static void anything_else_stays_text(void **state) {
    (void)state;
    static const char *const texts[] = {
        "",
        " 1 < 2 \n",
        "<tool_call>",
        "<tool_call>{\"name\": \"add\", \"arguments\": {",
        "<tool_call>{\"name\": \"add\", \"arguments\": [1]}</tool_call>",
        "<tool_call>{\"name\": 1}</tool_call>",
        "<tool_call>{'name': 'add'}</tool_call>",
        ("<tool_call>" ADD " and then</tool_call>"),
        ("<think><tool_call>" ADD "</tool_call>"),
        "<|tool_call|>[]",
        ("<|tool_call|>[" ADD ", 1]"),
        "{\"name\": \"add\"}",
        "{\"name\": \"Ada\", \"parameters\": {}}",
        (LLAMA_ADD " is how to call it"),
    };
    for (size_t i = 0; i < HR_COUNT(texts); i++)
        check(texts[i], texts[i], "");
}

static void calls_from_tokens(void **state) {
    (void)state;
    json_t *definition =
        parse("{\"model\": {\"vocab\": {\"{\\\"name\\\":\\u0120\\\"f\\\"}\": 0, \"\\u00c3\": 1},"
              " \"merges\": []}, \"pre_tokenizer\": {\"type\": \"ByteLevel\"},"
              " \"added_tokens\": [{\"content\": \"<|tool_call|>\", \"special\": true}]}");
    hr_tokenizer *tokenizer;
    assert_ok(hr_tokenizer_open(&tokenizer, definition, NULL, &test_error));
    // Half a character, then ids that no token has.
    const int32_t ids[] = {1, 2, 0, 3, -1, INT32_MAX, INT32_MIN, 2, 0};
    json_t *message;
    hr_buf text = {0};
    hr_tokenizer_decode(tokenizer, ids, HR_COUNT(ids), HR_DECODE_START, &text);
    assert_ok(hr_message_from_text(hr_buf_text(&text), text.size, NULL, &message, &test_error));
    hr_buf_free(&text);
    json_t *wanted = parse("{\"role\": \"assistant\", \"content\": \"\\ufffd\", \"tool_calls\": ["
                           "{\"id\": \"call_0\", \"type\": \"function\","
                           " \"function\": {\"name\": \"f\", \"arguments\": {}}},"
                           "{\"id\": \"call_1\", \"type\": \"function\","
                           " \"function\": {\"name\": \"f\", \"arguments\": {}}}]}");
    require(json_equal(message, wanted));
    hr_tokens tokens = {0};
    assert_fails(hr_tokenizer_encode(tokenizer, "a\xff", 2, 0, &tokens, &test_error), "byte 1");
    json_decref(wanted);
    json_decref(message);
    json_decref(definition);
    hr_tokenizer_close(tokenizer);
}

static void a_text_without_calls_is_kept_whole(void **state) {
    (void)state;
    static const char *const pieces[] = {
        "<tool_call>",
        "</tool_call>",
        "<|tool_call|>",
        "<think>",
        "</think>",
        ADD,
        LLAMA_ADD,
        "{",
        "}",
        "[",
        "]",
        "\"",
        "\\",
        " ",
        ";",
        "\xc3",
        "",
    };
    hr_random random = {1};
    int with_calls = 0;
    for (int round = 0; round < 5000; round++) {
        hr_buf text = {0};
        for (int64_t left = hr_random_between(&random, 0, 8); left > 0; left--) {
            const char *piece = pieces[hr_random_between(&random, 0, HR_COUNT(pieces) - 1)];
            hr_buf_append(&text, piece, *piece ? strlen(piece) : 1); // the empty piece is a NUL
        }
        json_t *message = message_from(text.data, text.size);
        json_t *whole = hr_json_text(text.data, text.size);
        bool called = json_object_get(message, "tool_calls");
        require(json_equal(json_object_get(message, "content"), whole) != called);
        with_calls += called;
        json_decref(whole);
        json_decref(message);
        hr_buf_free(&text);
    }
    require(with_calls > 100);
}

static void a_call_nested_too_deep_stays_text(void **state) {
    (void)state;
    for (int depth = 64; depth <= 65; depth++) {
        hr_buf text = {0};
        hr_buf_puts(&text, "<tool_call>{\"name\": \"add\", \"arguments\": {\"a\": ");
        for (int i = 0; i < 2 * (depth - 2); i++)
            hr_buf_putc(&text, i < depth - 2 ? '[' : ']');
        hr_buf_puts(&text, "}}</tool_call>");
        json_t *message = message_from(text.data, text.size);
        require(hr_message_has_broken_call(message) == (depth > 64));
        json_decref(message);
        hr_buf_free(&text);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hermes_calls),
        cmocka_unit_test(granite_and_llama_calls),
        cmocka_unit_test(anything_else_stays_text),
        cmocka_unit_test(a_call_nested_too_deep_stays_text),
        cmocka_unit_test(calls_from_tokens),
        cmocka_unit_test(a_text_without_calls_is_kept_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
