#include "base/values.h"
#include "run/settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
    int task;
    const char *model, *data, *run, *name;
    int64_t seed, steps, threads, episodes;
    double lr, temperature;
    bool shard;
    hr_text_list command;
    const json_t *args;
} config;

#define ROW(dotted, kind, field)                                                                   \
    .key = (dotted), .type = HR_SETTING_##kind, .offset = offsetof(config, field)

static const char *const tasks[] = {"agent", "sft", "dpo", NULL};
static const hr_setting rows[] = {
    {ROW("task", CHOICE, task), .fallback = "agent", .choices = tasks},
    {ROW("model", MODEL, model), .required = true},
    {ROW("data", PATH, data)},
    {ROW("run", PATH, run), .fallback = "runs/x"},
    {ROW("seed", INT, seed), .fallback = "1", .min = -INFINITY},
    {ROW("template_args", MAP, args)},
    {ROW("env.name", TEXT, name)},
    {ROW("env.command", TEXT_LIST, command)},
    {ROW("eval.episodes", INT, episodes), .fallback = "200", .min = 1},
    {ROW("eval.temperature", REAL, temperature), .fallback = "0", .max = 2},
    {ROW("learn.steps", INT, steps), .fallback = "100", .min = 1},
    {ROW("learn.lr", REAL, lr), .fallback = "1e-3", .above_min = true, .max = 1},
    {ROW("learn.shard", BOOL, shard), .fallback = "false"},
    {ROW("learn.threads", INT, threads), .fallback = "auto", .min = 1, .max = 64,
     .allow_auto = true},
};
static const hr_setting other_rows[] = {{ROW("rollout.temperature", REAL, temperature)}};

static hr_path root; // the current folder, with the config in conf/
static config c;
static hr_settings *settings;

static bool open_text(const char *text, const char *const *overrides) {
    hr_settings_close(settings);
    FILE *file = fopen("conf/c.yaml", "w");
    require(file && fputs(text, file) >= 0 && fclose(file) == 0);
    size_t count = 0;
    while (overrides[count])
        count++;
    return hr_settings_open(&settings, "conf/c.yaml", overrides, count, &test_error);
}

static bool apply(hr_settings *opened) {
    const hr_settings_table tables[] = {{rows, HR_COUNT(rows), &c}, {other_rows, 1, NULL}};
    memset(&c, 0x55, sizeof c);
    return hr_settings_apply(opened, tables, HR_COUNT(tables), &test_error);
}

// The text of the file, then overrides.
#define load(...) load_words((const char *const[]){__VA_ARGS__, NULL})

static bool load_words(const char *const *words) {
    return open_text(words[0], words + 1) && apply(settings);
}

static void assert_under_root(const char *path, const char *expected) {
    hr_path full = hr_path_join(root.text, expected);
    assert_string_equal(path, full.text);
}

static void fills_in_defaults(void **state) {
    (void)state;
    assert_ok(load("model: org/name"));
    assert_string_equal(c.model, "org/name");
    assert_under_root(c.run, "conf/runs/x");
    require(c.task == 0 && c.seed == 1 && c.steps == 100 && c.lr == 1e-3 && c.threads == 0);
    require(!c.shard && !c.data && !c.name && !c.args && !c.command.items && !c.command.count);
}

static void reads_every_type(void **state) {
    (void)state;
    assert_ok(
        load("model: m\ntask: DPO\nseed: -9007199254740993\ntemplate_args: {a.b: no, c: '1'}\n"
             "env: {name: 007, command: [sleep, 1.50, yes]}\n"
             "learn: {lr: 1e-4, steps: 2e3, shard: yes, threads: '64'}\neval.episodes: 8.0"));
    require(c.task == 2 && c.seed == -9007199254740993 && c.lr == 1e-4 && c.steps == 2000);
    require(c.shard && c.threads == 64 && c.episodes == 8);
    assert_string_equal(c.name, "007");
    assert_json(c.args, "{'a.b':false,'c':'1'}");
    require(c.command.count == 3 && !c.command.items[3]);
    assert_string_equal(c.command.items[1], "1.50");
    assert_string_equal(c.command.items[2], "yes");
}

static void overrides_win_in_order(void **state) {
    (void)state;
    assert_ok(load("template_args: {a: 1, b: 2}\nlearn: {lr: 0.5, steps: 7}\neval: {episodes: 3}",
                   "model=m", "learn.lr=0.1", "learn.lr=2e-4", "template_args.c=[x]",
                   "template_args.a=null", "env.name=Q: a=b #1", "env.command=./e",
                   "eval={temperature: 1}"));
    require(c.lr == 2e-4 && c.steps == 7 && c.episodes == 200 && c.temperature == 1);
    assert_json(c.args, "{'b':2,'c':['x']}");
    assert_string_equal(c.name, "Q: a=b #1");
    require(c.command.count == 1 && strcmp(c.command.items[0], "./e") == 0);
}

static void tells_given_from_absent(void **state) {
    (void)state;
    assert_ok(load("model: m\neval:\nenv: null\ndata:\nseed: ~\nlearn: {steps: 3}\nold: 1",
                   "learn=null", "old=null", "rollout.temperature=null", "template_args.x=null"));
    require(hr_settings_given(settings, "model") && hr_settings_given(settings, "eval"));
    static const char *const absent[] = {"env",  "data",    "seed",         "learn",
                                         "task", "rollout", "eval.episodes"};
    for (size_t i = 0; i < HR_COUNT(absent); i++)
        assert_false(hr_settings_given(settings, absent[i]));
    require(c.seed == 1 && c.steps == 100);
}

static void peeks_before_the_other_keys_are_known(void **state) {
    (void)state;
    assert_ok(open_text("task: sft\nunknown: 1", (const char *[]){NULL}));
    assert_ok(hr_settings_peek(settings, &rows[0], &c, &test_error));
    assert_int_equal(c.task, 1);
}

static void paths_start_where_they_were_written(void **state) {
    (void)state;
    assert_ok(load("model: c.yaml\ndata: ./a//b.jsonl\nrun: r", "run=out/../r/"));
    assert_under_root(c.model, "conf/c.yaml");
    assert_under_root(c.data, "conf/a/b.jsonl");
    assert_under_root(c.run, "r");
    setenv("HOME", "/home/someone", 1);
    assert_ok(load("model: ../missing\ndata: ~/d\nrun: /a/b"));
    assert_under_root(c.model, "missing");
    assert_string_equal(c.data, "/home/someone/d");
    assert_string_equal(c.run, "/a/b");
    assert_ok(hr_folder_make("far/away", &test_error));
    require(symlink("far/away", "link") == 0);
    assert_ok(load("", "model=c.yaml", "data=link/../d", "run=link"));
    assert_string_equal(c.model, "c.yaml");
    assert_under_root(c.data, "far/d");
    assert_under_root(c.run, "link");
}

static void suggests_the_key_that_was_meant(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"seed: 1\nmodle: m", "conf/c.yaml:2: unknown key 'modle'; did you mean 'model'?"},
        {"learn:\n\n  stesp: 1", ":3: unknown key 'learn.stesp'; did you mean 'learn.steps'?"},
        {"lern: {lr: 1}", "unknown key 'lern'; did you mean 'learn'?"},
        {"lr: 1", "did you mean 'learn.lr'?"},
        {"learn: {seed: 1}", "did you mean 'seed'?"},
        {"learn: {temperature: 1}", "did you mean 'eval.temperature' or 'rollout.temperature'?"},
        {"eval: {temprature: 1}", "did you mean 'eval.temperature'?"},
        {"learn: {learning_rate: 1}", "did you mean 'learn.lr'?"},
        {"learn: {max_steps: 1}", "did you mean 'learn.steps'?"},
        {"Template-Args: {}", "did you mean 'template_args'?"},
        {"optimizer: {lr: 1}", "unknown key 'optimizer.lr'; did you mean 'learn.lr'?"},
        {"env: {zzz: }", "unknown key 'env.zzz'; the keys here are name, command"},
        {"learn:\n\xc2\xa0\xc2\xa0lr: 1", "no-break space"},
    };
    for (size_t i = 0; i < HR_COUNT(cases); i++)
        assert_fails(load(cases[i][0]), cases[i][1]);
    assert_fails(load("model: m", "learn.l=1"), "override 'learn.l=1': unknown key 'learn.l'");
    assert_fails(load("model: m", "evl=null"), "override 'evl=null': unknown key 'evl'; did you");
}

static void errors_name_the_value_and_the_rule(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"learn:\n  lr: 0", ":2: learn.lr is '0', but must be a number above 0 and at most 1"},
        {"learn: {lr: .nan}", "learn.lr is '.nan', but must be a number"},
        {"learn:\n  lr: 0,5", "without commas"},
        {"learn: {threads: 65}", "is '65', but must be a whole number from 1 to 64, or auto"},
        {"learn: {steps: auto}", "is 'auto', but must be a whole number of at least 1"},
        {"learn: {steps: 2.5}", "is '2.5', but must be a whole number"},
        {"learn: {steps: 1.000}", "is '1.000', but must be a whole number"},
        {"seed: 9223372036854775808", "fits in 63 bits"},
        {"seed: [1]", "seed is a list, but must be a whole number"},
        {"learn: {shard: 1}", "is '1', but must be true or false"},
        {"task: ppo", "task is 'ppo', but must be agent, sft or dpo"},
        {"data: ''", "data is '', but must be a path"},
        {"env: {name: {a: b}}", "env.name is a map, but must be text"},
        {"env: {name: \"a\\0b\"}", "must be text"},
        {"env: {command: [a, [b]]}", "item 2 of env.command is a list"},
        {"env: {command: {}}", "must be a list"},
        {"template_args: x", "must be a map"},
        {"env: calculator", ":1: env is 'calculator', but must be a section"},
        {"learn:\n  lr:\xc2\xa0x", "(with a no-break space)"},
        {"seed: 1\nseed: 2", ":2: the key 'seed' is repeated"},
        {"learn.lr: 1\nlearn: {lr: 1}", "'learn.lr' is given here and in another place"},
        {"seed=1", "conf/c.yaml: expected lines of `key: value`, but found 'seed=1'"},
    };
    for (size_t i = 0; i < HR_COUNT(cases); i++) {
        assert_fails(load(cases[i][0], "model=m"), cases[i][1]);
        assert_int_equal(test_error.status, HR_BAD_INPUT);
    }
    assert_fails(load(""), "conf/c.yaml: model is missing");
}

static void errors_name_the_override(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"seed", "expected key=value"},
        {"=1", "expected key=value"},
        {"learn..lr=1", "expected key=value"},
        {"data=", "the value is missing"},
        {"learn.lr=2", "learn.lr is '2'"},
        {"learn={lr: 2}", "learn.lr is '2'"},
        {"model.x=1", "model is 'm', so it"},
        {"env.command=[a", "not valid YAML"},
        {"data=\xff", "not UTF-8"},
    };
    for (size_t i = 0; i < HR_COUNT(cases); i++) {
        assert_fails(load("model: m\nlearn: {lr: 1}", cases[i][0]), cases[i][1]);
        assert_fails(false, hr_path_format("override '%s': ", cases[i][0]).text);
    }
}

static hr_settings *save_and_reload(void) {
    hr_settings *saved;
    assert_ok(hr_settings_save(settings, "saved.yaml", &test_error));
    assert_ok(hr_settings_open(&saved, "saved.yaml", NULL, 0, &test_error) && apply(saved));
    return saved;
}

static void assert_changes(const hr_settings *before, const char *expected) {
    json_t *changes;
    assert_ok(hr_settings_compare(before, settings, &changes, &test_error));
    assert_json(changes, expected);
    json_decref(changes);
}

static void lists_what_changed_since_a_save(void **state) {
    (void)state;
    const char *text = "model: m\ndata: d\nlearn: {lr: 1.0e-3}\nenv: {name: a}";
    assert_ok(load(text));
    hr_settings *before = save_and_reload();
    require(!hr_settings_given(before, "eval") && hr_settings_given(before, "learn.steps"));
    assert_ok(load(text, "data=./conf/d", "learn.lr=0.001", "learn.steps=1e2"));
    assert_changes(before, "{}");
    assert_ok(load(text, "learn.lr=2e-3", "learn.threads=2", "env=null", "eval={}"));
    assert_changes(before, "{'env.name':{'old':'a','new':'unset'},"
                           "'learn.lr':{'old':'0.001','new':'0.002'},"
                           "'learn.threads':{'old':'auto','new':'2'},"
                           "'eval':{'old':'unset','new':'set'}}");
    hr_settings_close(before);
}

static void random_settings_survive_a_save(void **state) {
    (void)state;
    hr_random random = {11};
    for (int trial = 0; trial < 100; trial++) {
        hr_buf name = {0}, args = {0};
        hr_buf_puts(&name, "env.name=x");
        random_text(&random, &name);
        hr_buf_printf(&args, "template_args={k: %.17g, \"a\\n\\L b\": [{}]}",
                      hr_random_uniform(&random));
        hr_path lr = hr_path_format("learn.lr=%.17g", pow(10, -9 * hr_random_uniform(&random)));
        assert_ok(load("model: ./m", name.data, args.data, lr.text,
                       trial % 2 ? "eval={}" : "rollout={}",
                       trial % 3 ? "env.command=[no, '', 1e3, ~]" : "env.command=[]"));
        hr_settings *saved = save_and_reload();
        assert_string_equal(c.name, name.data + strlen("env.name="));
        assert_changes(saved, "{}");
        hr_settings_close(saved);
        hr_buf_free(&name);
        hr_buf_free(&args);
    }
}

static int enter_scratch(void **state) {
    (void)state;
    return chdir(scratch_folder().text) != 0 || !getcwd(root.text, sizeof root.text) ||
           !hr_folder_make("conf", &test_error);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fills_in_defaults),
        cmocka_unit_test(reads_every_type),
        cmocka_unit_test(overrides_win_in_order),
        cmocka_unit_test(tells_given_from_absent),
        cmocka_unit_test(peeks_before_the_other_keys_are_known),
        cmocka_unit_test(paths_start_where_they_were_written),
        cmocka_unit_test(suggests_the_key_that_was_meant),
        cmocka_unit_test(errors_name_the_value_and_the_rule),
        cmocka_unit_test(errors_name_the_override),
        cmocka_unit_test(lists_what_changed_since_a_save),
        cmocka_unit_test(random_settings_survive_a_save),
    };
    int failed = cmocka_run_group_tests(tests, enter_scratch, NULL);
    hr_settings_close(settings);
    return failed;
}
