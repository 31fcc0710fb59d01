// Tokenizers, templates and tool calls.
#include "base/utf8.h"
#include "fuzz/targets/models.h"
#include "text/jinja/jinja.h"
#include "text/toolcall.h"

static void require_saved_alike(const hr_tokenizer *tokenizer) {
    hr_buf saved = {0};
    hr_tokenizer *again;
    uint64_t before, after;
    hr_tokenizer_save(tokenizer, &saved);
    assert_ok(hr_tokenizer_open_saved(&again, saved.data, saved.size, &test_error));
    require(hr_tokenizer_fingerprint(tokenizer, &before) &&
            hr_tokenizer_fingerprint(again, &after) && before == after);
    hr_tokenizer_close(again);
    hr_buf_free(&saved);
}

// A tokenizer.json or its saved form, a tokenizer_config.json, and a text.
static void run_tokenizer(fuzz_bytes input) {
    bool is_saved = fuzz_starts_with(input, "HRTK");
    fuzz_bytes saved = is_saved ? fuzz_part(&input) : (fuzz_bytes){0};
    const json_t *definition = is_saved ? NULL : fuzz_json(&input), *config = fuzz_json(&input);
    hr_chat_options options = {.time = 1};
    hr_chat *chat;
    if (!json_is_object(config))
        config = NULL;
    if (!fuzz_ok(is_saved ? hr_chat_open_saved(&chat, saved.data, saved.size, config, &options,
                                               &test_error)
                          : hr_chat_open(&chat, definition, config, &options, &test_error)))
        return;
    if (!is_saved)
        require_saved_alike(hr_chat_tokenizer(chat));
    json_t *written;
    if (fuzz_ok(hr_tokenizer_definition(hr_chat_tokenizer(chat), &written, &test_error)))
        json_decref(written);
    fuzz_use_chat(chat, fuzz_text(&input));
}

static void add_saved_forms(fuzz_list *seeds) {
    for (size_t i = 0, count = seeds->count; i < count; i++) {
        const char *text = seeds->items[i].data, *rest = strstr(text, FUZZ_SEPARATOR);
        json_t *definition;
        hr_tokenizer *tokenizer;
        assert_ok(hr_json_parse(text, rest - text, &definition, &test_error));
        if (hr_tokenizer_open(&tokenizer, definition, NULL, &test_error)) {
            hr_buf *seed = fuzz_add(seeds);
            hr_tokenizer_save(tokenizer, seed);
            hr_buf_puts(seed, rest);
        }
        hr_tokenizer_close(tokenizer);
        json_decref(definition);
    }
}

const fuzz_target fuzz_tokenizer = {"tokenizer", run_tokenizer, add_saved_forms, 500};

// A template and its variables.
static void run_jinja(fuzz_bytes input) {
    fuzz_bytes source = fuzz_part(&input);
    const json_t *variables = fuzz_json(&input);
    hr_jinja *jinja;
    if (!fuzz_ok(hr_jinja_compile(&jinja, "template", source.data, source.size, &test_error)))
        return;
    hr_buf out = {0};
    if (fuzz_ok((source.size % 8 ? hr_jinja_render : hr_jinja_render_strictly)(
            jinja, json_is_object(variables) ? variables : NULL, 1e9, &out, &test_error)))
        require(hr_utf8_valid_prefix(hr_buf_text(&out), out.size) == out.size);
    else
        require(out.size == 0);
    hr_buf_free(&out);
    hr_jinja_free(jinja);
}

const fuzz_target fuzz_jinja = {"jinja", run_jinja, NULL, 2000};

// What a model wrote, and the tools that it was offered.
static void run_toolcall(fuzz_bytes input) {
    fuzz_bytes again = input, turn = fuzz_part(&input), text = fuzz_text(&again);
    const json_t *tools = fuzz_json(&input);
    json_t *message, *read_back;
    assert_ok(hr_message_from_text(turn.data, turn.size, tools, &message, &test_error));
    // A stream has sent all that comes before this place as content.
    size_t start = hr_message_call_start(text.data, text.size);
    require(start < text.size || (start == text.size && !json_object_get(message, "tool_calls")));
    hr_message_has_broken_call(message);
    hr_buf line = {0};
    hr_json_append(&line, message);
    assert_ok(hr_json_parse(line.data, line.size, &read_back, &test_error));
    require(json_equal(message, read_back));
    hr_buf_free(&line);
    json_decref(read_back);
    json_decref(message);
}

const fuzz_target fuzz_toolcall = {"toolcall", run_toolcall, NULL, 2000};
