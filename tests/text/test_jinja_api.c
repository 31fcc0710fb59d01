#include "support/support.h"

#include "base/random.h"
#include "base/utf8.h"
#include "text/jinja/jinja.h"

#include <pthread.h>
#include <string.h>

static const char *const samples[] = {
    "{%- set ns = namespace(last=-1, text='') %}\n{% for m in messages[::-1] if m.role != 'x' %}"
    "{% set ns.text = ns.text + m['role'] | upper ~ loop.revindex %}{% if loop.last %}{% break %}"
    "{% elif m.content is string %}{{ m.content.split('é')[-1].strip() | indent(2) }}{% endif %}"
    "{% else %}none{% endfor %}{{ ns }}",
    "{% macro show(v, depth=0) -%}{% if v is mapping %}{% for k, x in v | dictsort %}{{ k }}:"
    "{{ show(x, depth + 1) }}{% endfor %}{% else %}{{ v | tojson(indent=depth) }}{% endif %}"
    "{{ caller() if caller }}{%- endmacro %}{% call show(messages[1]) %}{# end #}.{% endcall %}",
    "{% set t | trim %} {{ messages | selectattr('role', 'in', ['user']) | map(attribute='content')"
    " | unique | join(', ') }}{% endset %}{{ t[1:-1:2].title().replace('a', '\\u00e9') }}"
    "{% raw %}{{{% endraw %}{% with n = 7 // 2 ** 2 % 3 - 1.5e1 %}{{ n | round(1) | int }}"
    "{{ '%5s %03d' % (t, n) }}{{ '{:>4}{k}'.format(2, k=[t]) }}{% endwith %}",
    "{% for x in [1, [2, (3,)], {'a': none}] recursive %}{{ loop(x) if x is sequence and x is not "
    "string else x }}{{ loop.cycle(1, 2) }}{% endfor %}{% generation %}{{ strftime_now('%Y') }}"
    "{{ range(1, 9, 3) | sort(true) | first }}{{ 'a<b'.partition('<')[2] | e }}{% endgeneration %}",
};

static json_t *conversation(void) {
    return json_pack("{s:[{s:s,s:s},{s:s,s:n,s:{s:f,s:[i,b]}}]}", "messages", "role", "user",
                     "content", " café\n世界 ", "role", "assistant", "content", "call", "x", 0.5,
                     "y", 1, 1);
}

static hr_jinja *compile(const char *source) {
    hr_jinja *jinja;
    assert_ok(hr_jinja_compile(&jinja, "chat.jinja", source, strlen(source), &test_error));
    return jinja;
}

static void appends_and_leaves_the_output_alone_after_a_failure(void **state) {
    (void)state;
    hr_jinja *good = compile("\xef\xbb\xbf{{ 'b' ~ 1 }}\r\n");
    hr_jinja *bad = compile("c\n{{ raise_exception('no') }}");
    hr_buf out = {0};
    hr_buf_puts(&out, "a");
    assert_ok(hr_jinja_render(good, NULL, 0, &out, &test_error));
    assert_fails(hr_jinja_render(bad, NULL, 0, &out, &test_error), "chat.jinja, line 2: no");
    assert_int_equal(test_error.status, HR_BAD_INPUT);
    assert_string_equal(out.data, "ab1");
    hr_buf_free(&out);
    hr_jinja_free(good);
    hr_jinja_free(bad);
}

static void refuses_another_encoding(void **state) {
    (void)state;
    hr_jinja *jinja;
    assert_fails(hr_jinja_compile(&jinja, "t", "a\ncaf\xe9", 6, &test_error),
                 "line 2: the template is not valid UTF-8");
    assert_null(jinja);
}

typedef struct {
    const hr_jinja *jinja;
    const json_t *variables;
    hr_buf out;
} worker;

static void *render_often(void *context) {
    worker *w = context;
    hr_error err;
    for (int i = 0; i < 200; i++)
        if (!hr_jinja_render(w->jinja, w->variables, 0, &w->out, &err))
            break;
    return NULL;
}

static void threads_share_a_template_and_its_variables(void **state) {
    (void)state;
    hr_jinja *jinja = compile(samples[0]);
    json_t *variables = conversation();
    worker alone = {jinja, variables, {0}}, workers[] = {alone, alone, alone};
    pthread_t threads[HR_COUNT(workers)];
    for (size_t i = 0; i < HR_COUNT(workers); i++)
        require(pthread_create(&threads[i], NULL, render_often, &workers[i]) == 0);
    render_often(&alone);
    require(alone.out.size > 200);
    for (size_t i = 0; i < HR_COUNT(workers); i++) {
        pthread_join(threads[i], NULL);
        assert_string_equal(hr_buf_text(&workers[i].out), alone.out.data);
        hr_buf_free(&workers[i].out);
    }
    hr_buf_free(&alone.out);
    json_decref(variables);
    hr_jinja_free(jinja);
}

static const char *any_sample(hr_random *random) {
    return samples[hr_random_between(random, 0, HR_COUNT(samples) - 1)];
}

// Replaces a short span with a piece of any sample, or with any byte.
static void mutate(hr_random *random, hr_buf *source) {
    const char *donor = any_sample(random), *text = hr_buf_text(source);
    size_t at = hr_random_between(random, 0, source->size);
    size_t cut = strnlen(text + at, hr_random_between(random, 0, 4));
    donor += hr_random_between(random, 0, strlen(donor));
    hr_buf changed = {0};
    hr_buf_append(&changed, text, at);
    if (hr_random_between(random, 0, 7))
        hr_buf_append(&changed, donor, strnlen(donor, hr_random_between(random, 0, 12)));
    else
        hr_buf_putc(&changed, (char)hr_random_next(random));
    hr_buf_append(&changed, text + at + cut, source->size - at - cut);
    hr_buf_free(source);
    *source = changed;
}

static void mutated_templates_give_text_or_an_error(void **state) {
    (void)state;
    enum { TRIALS = 10000 };
    hr_random random = {1};
    json_t *variables = conversation();
    int rendered = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        hr_buf source = {0}, out = {0};
        hr_buf_puts(&source, any_sample(&random));
        for (int i = 0; i <= trial % 2; i++)
            mutate(&random, &source);
        hr_jinja *jinja;
        if (hr_jinja_compile(&jinja, "t", source.data, source.size, &test_error) &&
            hr_jinja_render(jinja, variables, 0, &out, &test_error))
            rendered++;
        else
            require(out.size == 0 && strncmp(test_error.message, "t, line ", 8) == 0);
        require(hr_utf8_valid_prefix(out.data, out.size) == out.size);
        hr_jinja_free(jinja);
        hr_buf_free(&source);
        hr_buf_free(&out);
    }
    assert_in_range(rendered, TRIALS / 20, TRIALS / 2);
    json_decref(variables);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(appends_and_leaves_the_output_alone_after_a_failure),
        cmocka_unit_test(refuses_another_encoding),
        cmocka_unit_test(threads_share_a_template_and_its_variables),
        cmocka_unit_test(mutated_templates_give_text_or_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
