#include "base/values.h"

#include <malloc.h>
#include <stdlib.h>

static bool parses(const char *text, const char *expected) {
    json_t *value;
    if (!hr_json_parse(text, strlen(text), &value, &test_error))
        return false;
    assert_json(value, expected);
    json_decref(value);
    return true;
}

static void reads_what_python_writes(void **state) {
    (void)state;
    assert_ok(parses("\xef\xbb\xbf[1, \"a\\u0000b\"]\r\n", "[1,'a\\u0000b']"));
    assert_ok(parses("[1000000000000000019884624838656, 7]", "[1e+30,7]"));
    assert_ok(parses("[NaN, Infinity, -Infinity, 1e999, \"\\\\\", \"NaN\"]",
                     "[null,null,null,null,'\\\\','NaN']"));
    assert_ok(parses("[\"\\ud83d\", \"\\uDE00\\ud83d\\ud83d\\ude00\", \"\\\\ud83d\"]",
                     "['\ufffd','\ufffd\ufffd😀','\\\\ud83d']"));
}

static void refuses_what_is_not_json(void **state) {
    (void)state;
    static const char *const texts[] = {"",     "inf", "[nan]", "0x1p9999", "-NaN",    "{",
                                        "[1,]", "1 2", "\"\\",  "\"\\ud8",  "\"\xff\""};
    for (size_t i = 0; i < HR_COUNT(texts); i++)
        assert_fails(parses(texts[i], ""), "not valid JSON");
    assert_fails(parses("[1,\n2,\n?]", ""), "line 3, column 1");
}

static void writes_numbers_as_python_does(void **state) {
    (void)state;
    json_t *value = json_pack("[ffffffffoooo]", 0.1, 2.0, 1e-5, 1e-4, 1e16, 1e15, -0.0, 5e-324,
                              hr_json_float(0.1F), hr_json_float(16777216.0F), hr_json_float(NAN),
                              hr_json_number(-INFINITY));
    assert_json(value, "[0.1,2.0,1e-05,0.0001,1e+16,1000000000000000.0,-0.0,5e-324,"
                       "0.1,16777216.0,null,null]");
    json_decref(value);
}

static void repairs_text(void **state) {
    (void)state;
    json_t *object = json_pack("{sosi}", "text", hr_json_text("a\xff", 2), "number", 1);
    assert_string_equal(hr_json_string_at(object, "text"), "a\ufffd");
    assert_null(hr_json_string_at(object, "number"));
    assert_null(hr_json_string_at(NULL, "text"));
    json_decref(object);
}

static void saves_and_loads_objects(void **state) {
    (void)state;
    hr_path path = hr_path_join(scratch_folder().text, "x.json");
    json_t *value = json_pack("{s[f]s{}}", "a", 0.1, "b"), *back;
    hr_buf text = {0};
    assert_ok(hr_json_save(path.text, value, &test_error));
    assert_ok(hr_file_read(path.text, &text, &test_error));
    assert_string_equal(text.data, "{\n  \"a\": [\n    0.1\n  ],\n  \"b\": {}\n}\n");
    assert_ok(hr_json_load(path.text, &back, &test_error));
    require(json_equal(value, back));
    json_decref(value);
    json_decref(back);
    hr_buf_free(&text);
    assert_ok(hr_file_write(path.text, "[]", 2, &test_error));
    assert_fails(hr_json_load(path.text, &back, &test_error), "x.json: expected a JSON object");
    assert_ok(hr_file_write(path.text, "{", 1, &test_error));
    assert_fails(hr_json_load(path.text, &back, &test_error), "x.json: not valid JSON");
    assert_null(back);
}

// The NaN sends the text through the lenient second pass, which must change nothing else.
static void random_values_come_back_equal(void **state) {
    (void)state;
    hr_random random = {4};
    for (int trial = 0; trial < 2000; trial++) {
        json_t *value = random_value(&random, 3), *back;
        hr_buf text = {0};
        hr_buf_puts(&text, trial % 2 ? "[NaN," : "[0,");
        hr_json_append(&text, value);
        hr_buf_putc(&text, ']');
        assert_null(strpbrk(text.data, "\r\n"));
        assert_ok(hr_json_parse(text.data, text.size, &back, &test_error));
        require(json_equal(value, json_array_get(back, 1)));
        json_decref(value);
        json_decref(back);
        hr_buf_free(&text);
    }
}

static size_t allocated;

static void *counting_malloc(size_t size) {
    void *block = malloc(size);
    allocated += malloc_usable_size(block);
    return block;
}

static void counting_free(void *block) {
    allocated -= malloc_usable_size(block);
    free(block);
}

static void a_measure_covers_what_a_parsed_value_holds(void **state) {
    (void)state;
    hr_random random = {5};
    for (int trial = 0; trial < 500; trial++) {
        json_t *value = random_value(&random, 4), *back;
        hr_buf text = {0};
        hr_json_append(&text, value);
        allocated = 0;
        json_set_alloc_funcs(counting_malloc, counting_free);
        assert_ok(hr_json_parse(text.data, text.size, &back, &test_error));
        json_set_alloc_funcs(malloc, free);
        size_t bytes = hr_json_measure(text.data, text.size).bytes;
        require(allocated <= bytes && bytes <= 6 * allocated + 100);
        json_decref(value);
        json_decref(back);
        hr_buf_free(&text);
    }
    static const char nested[] = "[[],{\"\\\"[[\":[1]}]";
    assert_int_equal(hr_json_measure(nested, sizeof nested - 1).depth, 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_what_python_writes),
        cmocka_unit_test(refuses_what_is_not_json),
        cmocka_unit_test(writes_numbers_as_python_does),
        cmocka_unit_test(repairs_text),
        cmocka_unit_test(saves_and_loads_objects),
        cmocka_unit_test(random_values_come_back_equal),
        cmocka_unit_test(a_measure_covers_what_a_parsed_value_holds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
