// The replay window with a toy task: step by step over a store, and in whole runs. A sample is its
// group's id times 100 plus its place, and the one parameter falls by 1 with each update.
#include "base/clock.h"
#include "run/train.h"
#include "run/window.h"
#include "store/fixture.h"

#include <math.h>

enum { SAMPLES = 10, UNREADABLE = -1 };

// What the toy's roles are told to do, and what they saw.
static struct toy {
    hr_weights parameters, kept;
    bool breaks_gradient;
    int64_t last_winner; // at the gate, with no later step
    int64_t playing, fetches, version, computed;
    float fetched;
} toy;

static float *value_of(const hr_weights *weights) {
    return (float *)weights->data;
}

static bool open_learner(void **out, const hr_run_config *config, hr_team *team, size_t *bytes,
                         hr_error *err) {
    (void)config, (void)team;
    *out = &toy;
    *bytes = 0;
    toy.parameters = toy.kept = (hr_weights){0};
    hr_weights_add(&toy.parameters, (hr_tensor){.cols = 1}, "weight");
    hr_weights_add(&toy.kept, (hr_tensor){.cols = 1}, "sum");
    return hr_weights_allocate(&toy.parameters, err) && hr_weights_allocate(&toy.kept, err);
}

static bool load(void *role, hr_error *err) {
    (void)role, (void)err;
    return true;
}

static void close_learner(void *learner) {
    (void)learner;
    hr_weights_free(&toy.parameters);
    hr_weights_free(&toy.kept);
}

static hr_weights *parameters(void *learner) {
    (void)learner;
    return &toy.parameters;
}

static hr_weights *kept(void *learner) {
    (void)learner;
    return &toy.kept;
}

// After n updates that is n (n + 1) / 2, if both tensors have come through every resume.
static void follow(void *learner, int64_t updates) {
    (void)learner, (void)updates;
    *value_of(&toy.kept) -= *value_of(&toy.parameters);
}

static json_t *identity(void *learner) {
    (void)learner;
    return json_object();
}

static hr_type published_type(void *learner) {
    (void)learner;
    return HR_F32;
}

static bool starts_untrained(void *learner) {
    (void)learner;
    return false;
}

static size_t sample_size(void *learner) {
    (void)learner;
    return sizeof(int64_t);
}

static bool unpack(void *learner, const hr_buf *record, hr_buf *samples, hr_error *err) {
    (void)learner;
    int64_t id;
    memcpy(&id, record->data, sizeof id);
    for (int64_t sample = 100 * id; sample < 100 * id + SAMPLES; sample++)
        hr_buf_append(samples, &sample, sizeof sample);
    return id != UNREADABLE || hr_reject(err, "it is unreadable");
}

static bool compute(void *learner, const hr_draw *draws, size_t count, int update, float *gradient,
                    json_t *metrics, hr_error *err) {
    (void)learner, (void)draws, (void)count, (void)update, (void)metrics, (void)err;
    *gradient += toy.breaks_gradient && toy.computed == 0 ? NAN : 1;
    toy.computed++;
    hr_sleep(0.0005);
    return true;
}

static bool challenge(const hr_run_config *config, const hr_challenge *match, double *share,
                      hr_error *err) {
    (void)config, (void)err;
    *share = match->step <= toy.last_winner ? 0.55 : 0.54;
    return true;
}

static bool open_actor(void **out, const hr_run_config *config, hr_team *team, size_t *bytes,
                       hr_error *err) {
    (void)config, (void)team, (void)err;
    *out = &toy;
    *bytes = 0;
    toy.playing = -1;
    return true;
}

static void close_actor(void *actor) {
    (void)actor;
}

// The one value is the last that a safetensors file holds.
static bool set_weights(void *actor, const hr_buf *weights, int64_t step, hr_error *err) {
    (void)actor, (void)err;
    memcpy(&toy.fetched, weights->data + weights->size - sizeof(float), sizeof(float));
    toy.version = step;
    toy.fetches++;
    return true;
}

static bool has_room(void *actor) {
    (void)actor;
    return toy.playing < 0;
}

static bool start(void *actor, int64_t group, hr_error *err) {
    (void)actor, (void)err;
    toy.playing = group;
    return true;
}

static bool advance(void *actor, double max_wait, bool *worked, hr_error *err) {
    (void)actor, (void)max_wait, (void)err;
    *worked = toy.playing >= 0;
    return true;
}

static bool collect(void *actor, hr_group_header *header, hr_buf *record, bool *finished,
                    hr_error *err) {
    (void)actor;
    *finished = toy.playing >= 0;
    *header = (hr_group_header){.id = toy.playing, .episodes = 1, .sampled_tokens = SAMPLES};
    hr_buf_append(record, &toy.playing, sizeof toy.playing);
    toy.playing = -1;
    return hr_buf_check(record, err);
}

static int64_t group_size(const hr_run_config *config) {
    (void)config;
    return 1;
}

static bool plan_evaluation(const hr_run_config *config, hr_team *team, size_t *bytes,
                            hr_error *err) {
    (void)config, (void)team, (void)err;
    *bytes = 0;
    return true;
}

static const hr_default defaults[] = {
    {"learn.batch", "10"},  {"learn.updates", "2"},      {"learn.reuse", "2"},
    {"learn.window", "50"}, {"learn.window_fill", "30"}, {"learn.optimizer", "sgd"},
    {"learn.lr", "1"},      {"learn.grad_clip", "0"},    {0}};
static const hr_task task = {
    .name = "agent",
    .settings_size = 1,
    .defaults = defaults,
    .learner = &(hr_learner_calls){open_learner, load, close_learner, parameters, identity, NULL,
                                   published_type, starts_untrained},
    .actor = &(hr_actor_calls){.open = open_actor,
                               .load = load,
                               .close = close_actor,
                               .set_weights = set_weights,
                               .has_room = has_room,
                               .start = start,
                               .advance = advance,
                               .collect = collect},
    .window = &(hr_window_calls){"groups", "samples", sample_size, unpack, compute, challenge},
    .kept = &(hr_kept_calls){kept, follow},
    .group_size = group_size,
    .plan_evaluation = plan_evaluation};
static const hr_task *const tasks[] = {&task, NULL};

// The run is the folder's "run".
static bool open_config(hr_run_config *config, const char *folder, const char *yaml) {
    hr_path path = hr_path_join(folder, "toy.yaml"), text = hr_path_format("{run: run, %s}", yaml);
    assert_ok(hr_file_write(path.text, text.text, strlen(text.text), &test_error));
    return hr_run_config_open(config, path.text, NULL, 0, tasks, &test_error);
}

typedef struct {
    hr_run_config config;
    hr_store *store;
    hr_window window;
    hr_run_position position;
} bench;

static void resume(bench *self, hr_run_position position) {
    hr_window_close(&self->window);
    begin_epoch(self->store, position.step);
    hr_window_open(&self->window, &self->config, NULL);
    assert_ok(hr_window_load(&self->window, self->store, position, &test_error));
    self->position = position;
}

static void open_bench(bench *self, const char *yaml) {
    *self = (bench){0};
    assert_ok(open_config(&self->config, scratch_folder().text, yaml));
    self->store = open_store(self->config.run, HR_STORE_READ_WRITE);
    resume(self, self->position);
}

static void close_bench(bench *self) {
    hr_window_close(&self->window);
    hr_store_close(self->store);
    hr_run_config_close(&self->config);
}

static void add_groups(bench *self, int count, bool readable) {
    while (count--) {
        int64_t id = claim_id(self->store), record = readable ? id : UNREADABLE;
        hr_group_header header = {
            .id = id, .episodes = 1, .oldest_version = HR_NO_VERSION, .sampled_tokens = SAMPLES};
        assert_ok(hr_store_deliver(self->store, &header, &record, sizeof record, &test_error));
    }
}

typedef struct {
    bool taken;
    int64_t lowest, highest;
    uint64_t hash;
} drawn;

static drawn step(bench *self) {
    drawn seen = {.lowest = INT64_MAX};
    assert_ok(hr_window_admit(&self->window, self->store, self->position.step + 1, &seen.taken,
                              &test_error));
    for (int64_t update = 0; seen.taken && update < self->config.updates; update++) {
        const hr_draw *draws = hr_window_draw(&self->window);
        for (int64_t i = 0; i < self->config.batch; i++) {
            int64_t sample = *(const int64_t *)draws[i].sample;
            seen.lowest = sample < seen.lowest ? sample : seen.lowest;
            seen.highest = sample > seen.highest ? sample : seen.highest;
            seen.hash = 31 * seen.hash + (uint64_t)sample + draws[i].seed;
        }
    }
    if (seen.taken)
        assert_ok(try_commit(self->store, ++self->position.step, NULL));
    self->position.window = self->window.mark;
    return seen;
}

static void test_waits_for_its_fill_and_then_for_its_reuse(void **state) {
    (void)state;
    bench self;
    open_bench(&self, "");
    add_groups(&self, 2, true);
    require(!step(&self).taken && summarize(self.store).ledger.waiting == 2);
    add_groups(&self, 1, true);
    while (step(&self).taken)
        continue;
    assert_int_equal(self.position.step, 3);
    add_groups(&self, 5, true);
    require(step(&self).taken);
    hr_ledger ledger = summarize(self.store).ledger;
    require(ledger.trained == 4 && ledger.waiting == 4);
    require(self.window.mark.drawn == 2 * self.window.mark.admitted);
    close_bench(&self);
}

static void test_grows_to_its_bound_and_draws_all_of_the_newest(void **state) {
    (void)state;
    bench self;
    open_bench(&self, "learn: {window_growth: 0.5, batch: 1000, reuse: 200}");
    add_groups(&self, 12, true);
    for (drawn seen; (seen = step(&self)).taken;) {
        int64_t admitted = self.window.mark.admitted;
        int64_t first = admitted - (int64_t)fmin(50, 30 + (double)(admitted - 30) / 2);
        assert_int_equal(seen.lowest, first / SAMPLES * 100 + first % SAMPLES);
        assert_int_equal(seen.highest, (admitted / SAMPLES - 1) * 100 + SAMPLES - 1);
    }
    assert_int_equal(self.position.step, 12);
    close_bench(&self);
}

static void test_a_resume_from_any_step_draws_the_same(void **state) {
    (void)state;
    enum { STEPS = 16 };
    bench self;
    open_bench(&self, "learn: {window_growth: 0.7, window: 47, reuse: 1.3}");
    add_groups(&self, 30, true);
    hr_run_position positions[STEPS];
    uint64_t hashes[STEPS];
    for (int i = 0; i < STEPS; i++) {
        positions[i] = self.position;
        hashes[i] = step(&self).hash;
        require(i == 0 || hashes[i] != hashes[i - 1]);
    }
    for (int from = STEPS - 2; from >= 0; from--) {
        resume(&self, positions[from]);
        assert_int_equal(summarize(self.store).ledger.trained * SAMPLES, self.window.mark.admitted);
        require(step(&self).hash == hashes[from] && step(&self).hash == hashes[from + 1]);
    }
    close_bench(&self);
}

static void test_damage_is_counted_and_skipped(void **state) {
    (void)state;
    bench self;
    open_bench(&self, "learn: {batch: 1000, reuse: 200}");
    add_groups(&self, 3, false);
    require(!step(&self).taken && summarize(self.store).ledger.failed == 3);
    add_groups(&self, 6, true);
    run_sql(self.config.run, "UPDATE records SET checksum = 0 WHERE id = 3");
    require(step(&self).lowest == 400 && summarize(self.store).ledger.failed == 4);
    run_sql(self.config.run, "UPDATE records SET checksum = 0 WHERE id = 4");
    resume(&self, self.position);
    require(step(&self).lowest == 500);
    hr_ledger ledger = summarize(self.store).ledger;
    require(ledger.failed == 5 && ledger.trained == 1 && ledger.waiting == 3);
    close_bench(&self);
}

static void ignore_start(void) {
}

static hr_store_summary train(const char *folder, const char *yaml) {
    hr_run_config config;
    atomic_bool stop = false;
    hr_train_options options = {.threads = 2, .on_start = ignore_start, .stop = &stop};
    toy.fetches = toy.computed = 0;
    assert_ok(open_config(&config, folder, yaml) && hr_train(&config, &options, &test_error));
    hr_store *store = open_store(config.run, HR_STORE_READ_ONLY);
    hr_store_summary summary = summarize(store);
    hr_store_close(store);
    hr_run_config_close(&config);
    return summary;
}

static void expect_weights_of_their_step(void) {
    double updates = 2 * (double)toy.version;
    assert_near(toy.fetched, updates * (updates + 1) / 2, 0);
}

static void test_a_quick_actor_is_held_back_and_gets_the_kept_tensors(void **state) {
    (void)state;
    hr_path folder = scratch_folder();
    toy = (struct toy){0};
    hr_ledger ledger = train(folder.text, "learn: {steps: 30, publish_seconds: 1000}").ledger;
    require(ledger.trained == 30 && ledger.waiting <= 4 && toy.fetches <= 2);
    ledger = train(folder.text, "learn: {steps: 60, publish_seconds: 0}").ledger;
    require(ledger.trained == 60 && toy.computed == 60 && toy.version >= 30);
    expect_weights_of_their_step();
}

static void test_a_skipped_step_keeps_what_it_admitted(void **state) {
    (void)state;
    toy = (struct toy){.breaks_gradient = true};
    hr_ledger ledger = train(scratch_folder().text, "learn: {steps: 4}").ledger;
    require(ledger.failed == 0 && ledger.trained >= 3 && toy.computed == 7);
}

static void test_actors_keep_the_last_winner_across_a_resume(void **state) {
    (void)state;
    hr_path folder = scratch_folder();
    toy = (struct toy){.last_winner = 5};
    train(folder.text, "learn: {steps: 40}, gate: {every: 5}");
    require(toy.version == 0 || toy.version == 5); // the run may end before the match does
    toy.last_winner = 0;
    train(folder.text, "learn: {steps: 60}, gate: {every: 5}");
    require(toy.fetches == 1 && toy.version <= 5);
    expect_weights_of_their_step();
    train(folder.text, "learn: {steps: 80}");
    require(toy.version >= 60 && !has_file(folder.text, "run/gate.bin"));
}

static void test_a_window_has_no_keys_of_a_queue(void **state) {
    (void)state;
    hr_run_config config;
    assert_fails(open_config(&config, scratch_folder().text, "learn: {max_staleness: 1}"),
                 "learn.max_staleness");
    hr_run_config_close(&config);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_waits_for_its_fill_and_then_for_its_reuse),
        cmocka_unit_test(test_grows_to_its_bound_and_draws_all_of_the_newest),
        cmocka_unit_test(test_a_resume_from_any_step_draws_the_same),
        cmocka_unit_test(test_damage_is_counted_and_skipped),
        cmocka_unit_test(test_a_quick_actor_is_held_back_and_gets_the_kept_tensors),
        cmocka_unit_test(test_a_skipped_step_keeps_what_it_admitted),
        cmocka_unit_test(test_actors_keep_the_last_winner_across_a_resume),
        cmocka_unit_test(test_a_window_has_no_keys_of_a_queue),
    };
    return hr_kernels_init(&test_error) ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}
