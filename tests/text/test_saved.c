#include "support/support.h"
#include "text/tokenizer.h"

#include <stdlib.h>
#include <string.h>

static const char definition[] =
    "{\"added_tokens\": [{\"content\": \"<s>\", \"special\": true}],"
    " \"normalizer\": {\"type\": \"Replace\", \"pattern\": {\"String\": \" \"}, \"content\": "
    "\"_\"},"
    " \"decoder\": {\"type\": \"ByteFallback\"},"
    " \"model\": {\"byte_fallback\": true, \"merges\": [\"a é\", \"_ aé\"],"
    "  \"vocab\": {\"a\": 0, \"é\": 1, \"aé\": 2, \"_\": 3, \"_aé\": 4, \"<0x21>\": 6}}}";
static const char text[] = "aé aé!<s>";

static hr_buf save(void) {
    json_t *parsed;
    hr_tokenizer *tokenizer;
    hr_buf saved = {0};
    assert_ok(hr_json_parse(definition, strlen(definition), &parsed, &test_error));
    assert_ok(hr_tokenizer_open(&tokenizer, parsed, NULL, &test_error));
    hr_tokenizer_save(tokenizer, &saved);
    hr_tokenizer_close(tokenizer);
    json_decref(parsed);
    return saved;
}

static void test_it_opens_from_unaligned_bytes_that_it_does_not_keep(void **state) {
    (void)state;
    hr_buf saved = save(), shifted = {0};
    hr_buf_putc(&shifted, 'x');
    hr_buf_append(&shifted, saved.data, saved.size);
    hr_tokenizer *tokenizer;
    assert_ok(hr_tokenizer_open_saved(&tokenizer, shifted.data + 1, saved.size, &test_error));
    hr_buf_free(&shifted);
    hr_buf_free(&saved);

    hr_tokens tokens = {0};
    assert_ok(hr_tokenizer_encode(tokenizer, text, strlen(text), 0, &tokens, &test_error));
    const int32_t expected[] = {2, 4, 6, 7};
    assert_int_equal(tokens.count, HR_COUNT(expected));
    assert_memory_equal(tokens.ids, expected, sizeof expected);
    hr_tokens_free(&tokens);
    hr_tokenizer_close(tokenizer);
}

static void test_another_length_or_version_is_refused(void **state) {
    (void)state;
    hr_buf saved = save();
    hr_tokenizer *tokenizer;
    for (size_t size = 0; size <= saved.size + 1; size++)
        if (size != saved.size)
            assert_fails(hr_tokenizer_open_saved(&tokenizer, saved.data, size, &test_error),
                         "convert the model again");
    saved.data[4] = 2;
    assert_fails(hr_tokenizer_open_saved(&tokenizer, saved.data, saved.size, &test_error),
                 "version 2");
    hr_buf_free(&saved);
}

static void use(const hr_tokenizer *tokenizer) {
    hr_tokens tokens = {0};
    hr_buf decoded = {0};
    assert_ok(hr_tokenizer_encode(tokenizer, text, strlen(text), 0, &tokens, &test_error));
    for (size_t i = 0; i < tokens.count; i++)
        require(tokens.ids[i] >= 0 && tokens.ids[i] < hr_tokenizer_size(tokenizer));
    for (int32_t id = 0; id < 16; id++)
        hr_tokenizer_decode(tokenizer, &id, 1, HR_DECODE_START, &decoded);
    json_t *rewritten;
    assert_ok(hr_tokenizer_definition(tokenizer, &rewritten, &test_error));
    json_decref(rewritten);
    hr_tokens_free(&tokens);
    hr_buf_free(&decoded);
}

static void test_any_flipped_bit_is_refused_or_harmless(void **state) {
    (void)state;
    hr_buf saved = save();
    // Of the exact size, so that a sanitizer sees a read past the end.
    uint8_t *bytes = malloc(saved.size);
    require(bytes);
    size_t refused = 0;
    for (size_t bit = 0; bit < 8 * saved.size; bit++) {
        memcpy(bytes, saved.data, saved.size);
        bytes[bit / 8] ^= 1 << bit % 8;
        hr_tokenizer *tokenizer;
        if (hr_tokenizer_open_saved(&tokenizer, bytes, saved.size, &test_error)) {
            use(tokenizer);
        } else {
            assert_int_equal(test_error.status, HR_BAD_INPUT);
            refused++;
        }
        hr_tokenizer_close(tokenizer);
    }
    require(refused > 0 && refused < 8 * saved.size);
    free(bytes);
    hr_buf_free(&saved);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_it_opens_from_unaligned_bytes_that_it_does_not_keep),
        cmocka_unit_test(test_another_length_or_version_is_refused),
        cmocka_unit_test(test_any_flipped_bit_is_refused_or_harmless),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
