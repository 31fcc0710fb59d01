#include "env/code/problem.h"

#include "base/prefix.h"
#include "env/row.h"

#include <string.h>

static const char *const test_names[] = {"tests", "test_list", "test", "input_output", NULL};
static const char *const setup_names[] = {"setup", "test_setup_code", "test_imports", NULL};
static const char *const entry_names[] = {"entry_point", NULL};
static const char *const text_names[] = {"prompt", "question", "problem", "text", NULL};

static bool is_empty(const json_t *value) {
    return !value || json_is_null(value) || (json_is_string(value) && !json_string_length(value)) ||
           (json_is_array(value) && !json_array_size(value));
}

static json_t *first_of(const json_t *row, const char *const *names) {
    for (; *names; names++)
        if (!is_empty(json_object_get(row, *names)))
            return json_object_get(row, *names);
    return NULL;
}

static bool find_column(const json_t *row, const char *option, const char *chosen,
                        const char *const *usual, json_t **value, hr_error *err) {
    *value = first_of(row, chosen ? (const char *const[]){chosen, NULL} : usual);
    if (!chosen || json_object_get(row, chosen))
        return true;
    hr_error_set(err, HR_BAD_INPUT, "env.options.%s is `%.100s`, which is no column", option,
                 chosen);
    return hr_row_explain(row, err);
}

// A new reference, or NULL.
static json_t *find_tests(const hr_code_columns *columns, const json_t *row, hr_error *err) {
    json_t *tests;
    if (!find_column(row, "tests", columns->tests, test_names, &tests, err))
        return NULL;
    tests = tests || columns->tests ? json_incref(tests)
                                    : json_pack("{sO sO}", "inputs", json_object_get(row, "inputs"),
                                                "outputs", json_object_get(row, "outputs"));
    if (!tests) {
        hr_error_set(err, HR_BAD_INPUT,
                     "there are no tests in `%.100s`, the column of env.options.tests",
                     columns->tests ? columns->tests : "tests");
        hr_row_explain(row, err);
    }
    return tests;
}

// Whether the prompt is code that opens the function, as HumanEval's are.
static bool is_stub(const char *text, const char *entry_point) {
    static const char *const openings[] = {"def ", "from ", "import ", "class ", "@"};
    text += strspn(text, " \r\n");
    bool is_code = false;
    for (size_t i = 0; i < HR_COUNT(openings); i++)
        is_code = is_code || hr_starts_with(text, openings[i]);
    for (const char *at = text; is_code && *entry_point && (at = strstr(at, "def ")); at++)
        if ((at == text || at[-1] == '\n') && hr_starts_with(at + strlen("def "), entry_point))
            return true;
    return false;
}

static json_t *reword(const json_t *row, const char *text, bool stub) {
    const char *example = json_string_value(json_array_get(json_object_get(row, "test_list"), 0));
    const json_t *starter = json_object_get(row, "starter_code");
    hr_buf prompt = {0};
    if (stub) {
        text += strspn(text, "\r\n");
        hr_buf_printf(&prompt, "Complete this Python function.\n\n```python\n%s%s```", text,
                      text[strlen(text) - 1] == '\n' ? "" : "\n");
    } else if (text && example) { // only MBPP's tests tell the function's name
        hr_buf_printf(&prompt, "%s\nYour code should pass this test:\n%s", text, example);
    } else if (text && !is_empty(starter) && json_is_string(starter)) {
        hr_buf_printf(&prompt, "%s\n\nStart from this code:\n```python\n%s\n```", text,
                      json_string_value(starter));
    } else if (text) {
        hr_buf_puts(&prompt, text);
    }
    json_t *copy = prompt.failed ? NULL : json_copy((json_t *)row);
    if (copy && text && json_object_set_new(copy, "prompt", json_string(prompt.data)) != 0) {
        json_decref(copy);
        copy = NULL;
    }
    hr_buf_free(&prompt);
    return copy;
}

bool hr_code_problem_read(const hr_code_columns *columns, const json_t *row, hr_buf *problem,
                          json_t **worded, hr_error *err) {
    *worded = NULL;
    json_t *setup, *entry, *tests;
    if (!find_column(row, "setup", columns->setup, setup_names, &setup, err) ||
        !find_column(row, "entry_point", columns->entry_point, entry_names, &entry, err))
        return false;
    if (entry && !json_is_string(entry))
        return hr_reject(err, "a row's entry point must be text: the name of a function");
    tests = find_tests(columns, row, err);
    if (!tests)
        return false;
    const char *entry_point = entry ? json_string_value(entry) : "";
    const char *text = json_string_value(first_of(row, text_names));
    bool stub = text && is_stub(text, entry_point);
    json_t *object =
        json_pack("{so sO? ss ss sb}", "tests", tests, "setup", setup, "entry_point", entry_point,
                  "stub", stub ? text : "", "show_tests", columns->show_tests);
    if (object) {
        hr_json_append(problem, object);
        *worded = reword(row, text, stub);
    }
    json_decref(object);
    return (*worded && !problem->failed) || hr_no_memory(err);
}
