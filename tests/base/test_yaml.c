#include "base/values.h"
#include "base/yaml.h"

static bool parses_bytes(const char *text, size_t size, const char *expected) {
    hr_yaml yaml;
    if (!hr_yaml_parse(&yaml, text, size, "x.yaml", &test_error)) {
        require(!yaml.value && !yaml.spelling && !yaml.lines && test_error.status == HR_BAD_INPUT);
        return false;
    }
    assert_json(yaml.value, expected);
    hr_yaml_free(&yaml);
    return true;
}

static bool parses(const char *text, const char *expected) {
    return parses_bytes(text, strlen(text), expected);
}

static void gives_scalars_their_meaning(void **state) {
    (void)state;
    assert_ok(
        parses("[1e-4, 1.0e-4, 1E3, .5, -2., 1_000, 0x1f, 0o17, 010, +3, 99999999999999999999]",
               "[0.0001,0.0001,1000.0,0.5,-2.0,1000,31,15,10,3,1e+20]"));
    assert_ok(
        parses("[yes, Off, TRUE, ~, null, y, tRue]", "[true,false,true,null,null,'y','tRue']"));
    assert_ok(parses("[1e, e3, ., +, _1, 0x, 1.2.3, 1e999, .inf, nan, 2024-01-02, 1 000]",
                     "['1e','e3','.','+','_1','0x','1.2.3','1e999','.inf','nan','2024-01-02',"
                     "'1 000']"));
    assert_ok(parses("['1', \"no\", !!str 2, !!float 3, !!int '4']", "['1','no','2',3.0,4]"));
    assert_ok(parses("on: |\n  1\n2: >-\n  a\n  b\n", "{'on':'1\\n','2':'a b'}"));
}

static void keeps_spellings_and_lines(void **state) {
    (void)state;
    const char *text =
        "# note\nbase: &b {lr: 1e-4, x: no}\nlearn:\n  <<: *b\n\n  x: 007\ncopy: *b\n";
    hr_yaml yaml;
    assert_ok(hr_yaml_parse(&yaml, text, strlen(text), "x.yaml", &test_error));
    assert_json(json_object_get(yaml.spelling, "learn"), "{'lr':'1e-4','x':'007'}");
    assert_json(yaml.lines, "{'base':2,'base.lr':2,'base.x':2,'learn':3,'learn.lr':4,'learn.x':6,"
                            "'copy':7,'copy.lr':7,'copy.x':7}");
    require(json_object_get(yaml.value, "base") != json_object_get(yaml.value, "copy"));
    hr_yaml_free(&yaml);
}

static void merges_with_own_keys_first(void **state) {
    (void)state;
    assert_ok(parses("- &a {x: 1, y: 1}\n- &b {y: 2, z: 2}\n- {x: 0, <<: [*a, *b], '<<': 3}",
                     "[{'x':1,'y':1},{'y':2,'z':2},{'x':0,'y':1,'z':2,'<<':3}]"));
}

static void reads_files_as_people_save_them(void **state) {
    (void)state;
    static const char *const texts[] = {"\ufeffa:\r\n  b: é\r\n", "a:\r  b: é",
                                        "---\na:\n    b:\té\t# note\n---\n",
                                        "{\"a\":{\"b\":\"é\"}}"};
    for (size_t i = 0; i < HR_COUNT(texts); i++)
        assert_ok(parses(texts[i], "{'a':{'b':'é'}}"));
    assert_ok(parses_bytes("\xff\xfek\0:\0 \0\xe9\0", 10, "{'k':'é'}"));
    assert_ok(parses_bytes("\xfe\xff\0k\0:\0 \0\xe9", 10, "{'k':'é'}"));
    assert_ok(parses_bytes(NULL, 0, "null"));
    assert_ok(parses("# only a note\n", "null"));
}

static void errors_name_the_line_and_the_way_out(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"a:\n  b: 1\n  b: 2\n", "x.yaml:3: ", "'a.b' is repeated (first on line 2)"},
        {"a:\n\tb: 1\n", "x.yaml:2: ", "spaces, not tabs"},
        {"a:\xc2\xa0x\nb: 1\n", "x.yaml:2: ", "no-break spaces"},
        {"```yaml\na: 1\n```\n", "x.yaml:1: ", "Markdown"},
        {"a: 1\nb: caf\xe9 x\n", "x.yaml:2: ", "UTF-8"},
        {"a: \"C:\\Users\"\n", "x.yaml:1: ", "single quotes"},
        {"a: [1, 2\nb: 3\n", "starts on line 1", "brackets"},
        {"a: b: c\n", "x.yaml:1: ", "quote text"},
        {"a: 1\n---\nb: 2\n", "x.yaml:3: ", "second document"},
        {"a: &x [*x]\n", "x.yaml:1: ", "no finished &x"},
        {"a:\n  <<: 3\n", "x.yaml:2: ", "merges a map"},
        {"a: {{name}}\n", "x.yaml:1: ", "a key must be plain text"},
        {"a: !include b.yaml\n", "x.yaml:1: ", "!include is not supported"},
        {"a: !!int x\n", "x.yaml:1: ", "not supported on this value"},
    };
    for (size_t i = 0; i < HR_COUNT(cases); i++) {
        assert_fails(parses(cases[i][0], ""), cases[i][1]);
        assert_fails(false, cases[i][2]);
    }
    assert_fails(parses_bytes("k\0:\0 \0v\0", 8, ""), "save the file as plain UTF-8");
}

static void bounds_depth_and_aliases(void **state) {
    (void)state;
    hr_buf text = {0};
    for (int i = 0; i < 1000; i++)
        hr_buf_putc(&text, '[');
    assert_fails(parses(text.data, ""), "levels deep");
    for (int wide = 0; wide < 2; wide++) {
        hr_buf_truncate(&text, 0);
        hr_buf_puts(&text, "- &a0 x\n");
        for (int i = 0; i < 100; i++)
            hr_buf_printf(&text, "- &a%d [*a%d, *a%d]\n", i + 1, i, wide ? i : 0);
        assert_fails(parses(text.data, ""), wide ? "aliases expand" : "levels deep");
    }
    hr_buf_free(&text);
}

static void writes_what_older_readers_understand(void **state) {
    (void)state;
    json_t *value =
        json_pack("{sfs[ssss]}", "lr", 1e-5, "list", "/a b", "no", "2024-01-02", "1:30");
    hr_buf text = {0};
    assert_ok(hr_yaml_append(&text, value, &test_error));
    assert_string_equal(text.data,
                        "lr: 1.0e-05\nlist:\n- /a b\n- \"no\"\n- \"2024-01-02\"\n- \"1:30\"\n");
    json_object_set_new(value, "path", json_string_nocheck("caf\xe9"));
    assert_fails(hr_yaml_append(&text, value, &test_error), "only UTF-8");
    hr_buf_free(&text);
    json_decref(value);
}

static void random_values_come_back_equal(void **state) {
    (void)state;
    hr_random random = {6};
    for (int trial = 0; trial < 3000; trial++) {
        json_t *value = random_value(&random, 3);
        hr_buf text = {0};
        hr_yaml yaml;
        assert_ok(hr_yaml_append(&text, value, &test_error));
        assert_ok(hr_yaml_parse(&yaml, text.data, text.size, "x.yaml", &test_error));
        if (!json_equal(value, yaml.value))
            fail_at(__FILE__, __LINE__, "read back differently:\n%s", text.data);
        hr_yaml_free(&yaml);
        hr_buf_free(&text);
        json_decref(value);
    }
}

static void random_text_is_read_or_refused_by_line(void **state) {
    (void)state;
    hr_random random = {7};
    for (int trial = 0; trial < 5000; trial++) {
        hr_buf text = {0};
        for (int i = 0; i < 4; i++)
            random_text(&random, &text);
        hr_yaml yaml;
        if (hr_yaml_parse(&yaml, text.data, text.size, "x.yaml", &test_error))
            require(yaml.value && yaml.spelling && yaml.lines);
        else
            require(test_error.status == HR_BAD_INPUT &&
                    !strncmp(test_error.message, "x.yaml:", 7));
        hr_yaml_free(&yaml);
        hr_buf_free(&text);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gives_scalars_their_meaning),
        cmocka_unit_test(keeps_spellings_and_lines),
        cmocka_unit_test(merges_with_own_keys_first),
        cmocka_unit_test(reads_files_as_people_save_them),
        cmocka_unit_test(errors_name_the_line_and_the_way_out),
        cmocka_unit_test(bounds_depth_and_aliases),
        cmocka_unit_test(writes_what_older_readers_understand),
        cmocka_unit_test(random_values_come_back_equal),
        cmocka_unit_test(random_text_is_read_or_refused_by_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
