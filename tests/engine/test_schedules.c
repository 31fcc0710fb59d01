// Episodes of several turns, played alone and then together under random schedules.
#include "engine/engine.h"
#include "lm/packer.h"
#include "support/compute.h"

enum { EPISODES = 8, TURNS = 3, LONGEST = 96, STOP = 5 };

typedef struct {
    int32_t *prompts[TURNS];
    int prompt_lengths[TURNS], max_tokens[TURNS];
    float temperature;

    int length; // from here on, what it gives alone
    int32_t tokens[LONGEST];
    uint8_t sampled[LONGEST];
    float logprobs[LONGEST];
} episode;

typedef struct {
    hr_model *model;
    hr_adapter *adapter;
    episode episodes[EPISODES];
} fixture;

static hr_engine *open_engine(const fixture *f, int threads, int sequences, int cache_tokens) {
    hr_engine_plan plan = {LONGEST, sequences, cache_tokens, TEST_RANK, {{STOP}, 1}};
    hr_engine *engine;
    assert_ok(hr_engine_open(&engine, f->model, &plan, team_of(threads), &test_error));
    hr_engine_set_weights(engine, f->adapter, 0);
    return engine;
}

static hr_sequence *add(hr_engine *engine, const fixture *f, int index) {
    hr_sequence *sequence;
    assert_ok(hr_engine_add(engine, (uint64_t)index, f->episodes[index].temperature, NULL,
                            &sequence, &test_error));
    return sequence;
}

static void start_turn(hr_engine *engine, hr_sequence *sequence, const episode *e, int turn) {
    assert_ok(hr_engine_prompt(engine, sequence, e->prompts[turn], e->prompt_lengths[turn],
                               e->max_tokens[turn], &test_error));
}

static void play_alone(fixture *f, int index) {
    episode *e = &f->episodes[index];
    hr_engine *engine = open_engine(f, 1, 1, 0);
    hr_sequence *sequence = add(engine, f, index);
    for (int turn = 0; turn < TURNS; turn++) {
        start_turn(engine, sequence, e, turn);
        for (hr_step_result result = {.advanced = true}; result.advanced;)
            assert_ok(hr_engine_step(engine, &result, &test_error));
    }
    e->length = sequence->length;
    memcpy(e->tokens, sequence->tokens, e->length * sizeof *e->tokens);
    memcpy(e->sampled, sequence->sampled, e->length);
    memcpy(e->logprobs, sequence->logprobs, e->length * sizeof *e->logprobs);
    hr_engine_close(engine);
}

// Prompts start alike for a while, and cold temperatures make answers agree too.
static fixture make_fixture(int index) {
    static const float temperatures[] = {0.1F, 1, 0.1F, 0.7F};
    fixture f = {.model = random_model(test_families[index], index % 2 ? HR_F32 : HR_Q8, index)};
    f.adapter = index % 5 < 2 ? random_adapter(f.model, 9) : NULL;
    hr_random random = {index};
    for (int i = 0; i < EPISODES; i++) {
        episode *e = &f.episodes[i];
        e->temperature = temperatures[i % 4];
        for (int turn = 0; turn < TURNS; turn++) {
            e->prompts[turn] = random_tokens(&random, 40, TEST_VOCAB);
            e->prompt_lengths[turn] = turn ? random_int(&random, 0, 10) : 40 - i / 3 * 4;
            e->max_tokens[turn] = random_int(&random, 4, 12);
        }
        if (i > 0)
            memcpy(e->prompts[0], e[-1].prompts[0], (i % 3 ? 40 : 3 * i) * sizeof(int32_t));
        play_alone(&f, i);
    }
    return f;
}

static void close_fixture(fixture *f) {
    hr_adapter_close(f->adapter);
    hr_model_close(f->model);
}

typedef struct {
    hr_engine *engine;
    const fixture *f;
    hr_sequence *sequences[EPISODES]; // by age
    int turns[EPISODES], added, removed;
} table;

static void finish(table *t, int i) {
    const hr_sequence *sequence = t->sequences[i];
    const episode *e = &t->f->episodes[i];
    require(sequence->length <= e->length);
    assert_memory_equal(sequence->tokens, e->tokens, sequence->length * sizeof *e->tokens);
    assert_memory_equal(sequence->sampled, e->sampled, sequence->length);
    assert_memory_equal(sequence->logprobs, e->logprobs, sequence->length * sizeof *e->logprobs);
    hr_engine_remove(t->engine, t->sequences[i]);
    t->sequences[i] = NULL;
    t->removed++;
}

static void act(table *t, hr_random *random, int patience) {
    while (t->added < EPISODES && random_int(random, 0, patience) <= 1) {
        t->sequences[t->added] = add(t->engine, t->f, t->added);
        t->added++;
    }
    for (int i = 0; i < t->added; i++) {
        hr_sequence *sequence = t->sequences[i];
        if (!sequence)
            continue;
        bool wakes = sequence->state != HR_SEQUENCE_GENERATING && !random_int(random, 0, patience);
        if (wakes && t->turns[i] < TURNS) {
            start_turn(t->engine, sequence, &t->f->episodes[i], t->turns[i]++);
        } else if (wakes || random_int(random, 0, 400) == 0) {
            require(!wakes || sequence->length == t->f->episodes[i].length);
            finish(t, i);
        }
    }
}

static void step(table *t) {
    int generating = 0, oldest = -1;
    for (int i = EPISODES - 1; i >= 0; i--) {
        generating += t->sequences[i] && t->sequences[i]->state == HR_SEQUENCE_GENERATING;
        oldest = t->sequences[i] ? i : oldest;
    }
    assert_int_equal(hr_engine_generating(t->engine), generating);
    const hr_sequence *sequence = oldest < 0 ? NULL : t->sequences[oldest];
    bool due = sequence && sequence->state == HR_SEQUENCE_GENERATING;
    int length = due ? sequence->length : 0;
    // It may take a step to find that its own path has filled the cache.
    for (int tries = 0; tries == 0 || (due && sequence->length == length); tries++) {
        hr_step_result result;
        assert_ok(hr_engine_step(t->engine, &result, &test_error));
        require(tries < 2 && (result.advanced || !due));
        generating -= result.finished_count;
        assert_int_equal(hr_engine_generating(t->engine), generating);
    }
}

static hr_engine_counters play_together(const fixture *f, hr_random *random, int cache_tokens) {
    static const int thread_counts[] = {1, 1, 2, 5};
    int threads = thread_counts[random_int(random, 0, 3)], patience = random_int(random, 0, 6);
    table t = {
        open_engine(f, threads, random_int(random, 1, EPISODES), cache_tokens), f, {0}, {0}, 0, 0};
    for (int steps = 0; t.removed < EPISODES; steps++) {
        require(steps < 2000);
        act(&t, random, patience);
        step(&t);
    }
    hr_engine_counters counters = hr_engine_count(t.engine);
    hr_engine_close(t.engine);
    return counters;
}

static void no_schedule_changes_what_an_episode_samples(void **state) {
    (void)state;
    for (int i = 0; i < TEST_FAMILIES; i++) {
        fixture f = make_fixture(i);
        hr_random random = {i};
        assert_int_equal(play_together(&f, &random, 100 * LONGEST).evictions, 0);
        int64_t evictions = 0;
        for (int pages = 3; pages <= 8; pages++)
            evictions += play_together(&f, &random, 32 * pages).evictions;
        require(evictions > 0);
        close_fixture(&f);
    }
}

static void the_learner_finds_the_recorded_log_probabilities(void **state) {
    (void)state;
    for (int i = 1; i < 4; i += 2) {
        fixture f = make_fixture(i);
        hr_packed_sequence sequences[EPISODES];
        for (int j = 0; j < EPISODES; j++) {
            const episode *e = &f.episodes[j];
            sequences[j] =
                (hr_packed_sequence){e->tokens, e->sampled, e->length, e->temperature, 0, j};
        }
        hr_pass *pass;
        hr_packer packer;
        hr_pass_plan plan = {HR_PASS_TRAIN, EPISODES * LONGEST, LONGEST, 16, TEST_RANK, NULL, NULL};
        assert_ok(hr_pass_open(&pass, f.model, &plan, team_of(2), &test_error));
        assert_ok(hr_packer_open(&packer, plan.rows, &test_error));
        hr_packer_start(&packer, sequences, EPISODES);
        assert_ok(hr_packer_next(&packer, &test_error));
        hr_pass_set_adapter(pass, f.adapter);
        hr_pass_forward(pass, &packer.batch);
        hr_pass_targets(pass, packer.targets, packer.target_count, NULL, NULL);
        require(packer.target_count >= EPISODES * TURNS);
        for (const hr_target *t = packer.targets; t < packer.targets + packer.target_count; t++)
            assert_same_bits(t->logprob, f.episodes[t->sequence].logprobs[t->position]);
        hr_packer_close(&packer);
        hr_pass_close(pass);
        close_fixture(&f);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_schedule_changes_what_an_episode_samples),
        cmocka_unit_test(the_learner_finds_the_recorded_log_probabilities),
    };
    return cmocka_run_group_tests(tests, compute_setup, compute_teardown);
}
