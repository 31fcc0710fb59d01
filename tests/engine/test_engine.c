#include "engine/engine.h"
#include "support/compute.h"

#include <math.h>

enum { PROMPT = 40 };

static hr_model *model;
static hr_engine *engine;
static int32_t *prompt; // without token 0

static int open_model(void **state) {
    (void)state;
    model = random_model("llama", HR_F32, 1);
    prompt = random_tokens(&(hr_random){1}, TEST_CONTEXT, TEST_VOCAB - 1);
    for (int i = 0; i < TEST_CONTEXT; i++)
        prompt[i]++;
    return 0;
}

static int close_all(void **state) {
    (void)state;
    hr_engine_close(engine);
    engine = NULL;
    hr_model_close(model);
    return 0;
}

static const hr_engine_plan roomy = {TEST_CONTEXT, 8, 10 * TEST_CONTEXT, TEST_RANK, {{0}, 0}};

static void reopen(hr_engine_plan plan) {
    hr_engine_close(engine);
    assert_ok(hr_engine_open(&engine, model, &plan, team_of(1), &test_error));
}

static hr_sequence *start(uint64_t seed, int length, int max_tokens) {
    hr_sequence *sequence;
    assert_ok(hr_engine_add(engine, seed, 1, NULL, &sequence, &test_error));
    assert_ok(hr_engine_prompt(engine, sequence, prompt, length, max_tokens, &test_error));
    return sequence;
}

// Returns the rows that it took.
static int64_t run_steps(int most) {
    int64_t before = hr_engine_count(engine).computed_rows;
    for (hr_step_result result = {.advanced = true}; result.advanced && most > 0; most--)
        assert_ok(hr_engine_step(engine, &result, &test_error));
    return hr_engine_count(engine).computed_rows - before;
}

static int64_t run_to_end(void) {
    int64_t rows = run_steps(2000);
    assert_int_equal(hr_engine_generating(engine), 0);
    return rows;
}

static hr_sequence keep(const hr_sequence *sequence) {
    hr_sequence copy = *sequence;
    size_t bytes = sequence->length * sizeof(float);
    copy.tokens = memcpy(borrow(bytes, 1), sequence->tokens, bytes);
    copy.logprobs = memcpy(borrow(bytes, 1), sequence->logprobs, bytes);
    return copy;
}

static void assert_same_samples(const hr_sequence *a, const hr_sequence *b) {
    assert_int_equal(a->length, b->length);
    assert_memory_equal(a->tokens, b->tokens, a->length * sizeof *a->tokens);
    assert_memory_equal(a->logprobs, b->logprobs, a->length * sizeof *a->logprobs);
}

static void a_groups_prompt_is_computed_once(void **state) {
    (void)state;
    static const int lengths[] = {1, 32, PROMPT, 256, 300}; // the last takes two steps
    for (size_t i = 0; i < HR_COUNT(lengths); i++) {
        reopen(roomy);
        hr_sequence *group[8];
        for (int member = 0; member < 8; member++)
            group[member] = start(member, lengths[i], 1);
        assert_int_equal(run_to_end(), lengths[i]);
        assert_int_equal(hr_engine_count(engine).sampled_tokens, 8);
        hr_sequence first = keep(group[0]);
        for (int member = 0; member < 8; member++)
            hr_engine_remove(engine, group[member]);
        const hr_sequence *latecomer = start(0, lengths[i], 1);
        assert_int_equal(run_to_end(), 1); // for the logits
        assert_same_samples(latecomer, &first);
    }
}

static void more_sequences_than_planned_take_turns(void **state) {
    (void)state;
    hr_engine_plan plan = roomy;
    plan.sequences = 1;
    reopen(plan);
    hr_sequence *crowd[30];
    for (int i = 0; i < 30; i++)
        crowd[i] = start(i % 3, 5, 4);
    run_to_end();
    for (int i = 3; i < 30; i++)
        assert_same_samples(crowd[i], crowd[i % 3]);
    require(memcmp(crowd[0]->tokens, crowd[1]->tokens, 9 * sizeof(int32_t)) != 0);
}

static void paused_sequences_give_up_their_cache(void **state) {
    (void)state;
    reopen((hr_engine_plan){.max_length = 64, .sequences = 8, .cache_tokens = 4 * 64});
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < 4; i++) {
            prompt[0] = 1 + 4 * round + i; // so that they share nothing
            start(i, PROMPT, 1);
        }
        assert_int_equal(run_steps(1), 4 * PROMPT);
        assert_int_equal(hr_engine_generating(engine), 0);
    }
}

static void a_paused_sequence_takes_no_row_and_keeps_its_cache(void **state) {
    (void)state;
    reopen(roomy);
    hr_sequence *paused = start(1, PROMPT, 1), *running = start(2, 3, 10);
    run_steps(1);
    require(paused->state == HR_SEQUENCE_AT_LIMIT && running->state == HR_SEQUENCE_GENERATING);
    require(run_steps(4) <= 4);
    run_to_end();
    assert_int_equal(paused->length, PROMPT + 1);
    assert_int_equal(run_steps(1), 0);
    assert_ok(hr_engine_prompt(engine, paused, prompt, 5, 1, &test_error));
    assert_int_equal(run_to_end(), 1 + 5);
    assert_int_equal(paused->turn_start, PROMPT + 6);
    for (int i = 0; i < paused->length; i++)
        assert_int_equal(paused->sampled[i], i == PROMPT || i == PROMPT + 6);
}

static void new_weights_spare_running_sequences_and_reach_new_ones(void **state) {
    (void)state;
    hr_adapter *adapter = random_adapter(model, 2);
    reopen(roomy);
    hr_engine_set_weights(engine, adapter, 7);
    const hr_sequence *sequence = start(2, PROMPT, 4);
    run_to_end();
    hr_sequence fresh = keep(sequence);
    reopen(roomy);
    sequence = start(1, PROMPT, 6);
    run_to_end();
    hr_sequence unswapped = keep(sequence);

    reopen(roomy);
    hr_engine_set_weights(engine, NULL, 6);
    const hr_sequence *running = start(1, PROMPT, 6);
    run_steps(3);
    hr_engine_set_weights(engine, adapter, 7);
    assert_int_equal(run_to_end(), 3);
    for (int i = PROMPT; i < PROMPT + 6; i++) {
        assert_int_equal(running->versions[i], i < PROMPT + 3 ? 6 : 7);
        require((running->logprobs[i] == unswapped.logprobs[i]) == (i < PROMPT + 3));
    }
    sequence = start(2, PROMPT, 4);
    assert_int_equal(run_to_end(), PROMPT + 3);
    assert_same_samples(sequence, &fresh);
    hr_adapter_close(adapter);
}

static void a_turn_ends_at_a_stop_token_or_a_limit(void **state) {
    (void)state;
    hr_engine_plan plan = roomy;
    plan.max_length = 64;
    plan.cache_tokens = 0;
    reopen(plan);
    hr_sequence *sequence = start(1, PROMPT, INT32_MAX);
    run_to_end();
    require(sequence->state == HR_SEQUENCE_AT_LIMIT && sequence->length == 64);
    assert_fails(hr_engine_prompt(engine, sequence, NULL, 0, 1, &test_error), "no room");

    int32_t stop = sequence->tokens[PROMPT + 3];
    int first = PROMPT;
    while (sequence->tokens[first] != stop)
        first++;
    hr_stop_set_add(&plan.stop, stop);
    reopen(plan);
    sequence = start(1, PROMPT, first + 1 - PROMPT);
    hr_step_result result = {0};
    while (result.finished_count == 0)
        assert_ok(hr_engine_step(engine, &result, &test_error));
    require(result.finished[0] == sequence && sequence->state == HR_SEQUENCE_STOPPED);
    require(sequence->length == first + 1 && sequence->tokens[first] == stop);
}

static void a_turn_that_is_ended_early_goes_on_as_one_that_was_cut(void **state) {
    (void)state;
    reopen(roomy);
    hr_sequence *cut = start(1, PROMPT, 3);
    run_to_end();
    assert_ok(hr_engine_prompt(engine, cut, prompt, 5, 4, &test_error));
    run_to_end();
    hr_sequence wanted = keep(cut);

    reopen(roomy);
    hr_sequence *ended = start(1, PROMPT, 100);
    run_steps(3);
    hr_engine_end_turn(engine, ended);
    assert_int_equal(run_to_end(), 0);
    assert_int_equal(ended->reused, 0);
    assert_ok(hr_engine_prompt(engine, ended, prompt, 5, 4, &test_error));
    run_to_end();
    assert_same_samples(ended, &wanted);
    assert_int_equal(ended->reused, PROMPT + 2);
}

static void a_bad_prompt_is_refused_and_changes_nothing(void **state) {
    (void)state;
    reopen(roomy);
    hr_sequence *sequence;
    assert_ok(hr_engine_add(engine, 1, 1, NULL, &sequence, &test_error));
    assert_fails(hr_engine_prompt(engine, sequence, NULL, 0, 1, &test_error), "empty");
    assert_fails(hr_engine_prompt(engine, sequence, prompt, TEST_CONTEXT, 1, &test_error),
                 "400 tokens");
    assert_fails(hr_engine_prompt(engine, sequence, (int32_t[]){1, TEST_VOCAB}, 2, 1, &test_error),
                 "token 37");
    assert_fails(hr_engine_prompt(engine, sequence, (int32_t[]){-1}, 1, 1, &test_error),
                 "token -1");
    require(sequence->state == HR_SEQUENCE_PAUSED && sequence->length == 0);
    assert_int_equal(run_to_end(), 0);
}

static void a_length_past_the_learned_positions_is_refused(void **state) {
    (void)state;
    hr_model_close(model);
    model = random_model("gpt2", HR_F32, 1);
    hr_engine_plan plan = roomy;
    plan.max_length++;
    assert_fails(hr_engine_open(&engine, model, &plan, team_of(1), &test_error), "401");
    assert_null(engine);
}

static void logits_that_are_not_finite_end_that_sequence_alone(void **state) {
    (void)state;
    *tensor_value(&model->weights.tensors[model->embedding], model->weights.data, 0, 0) = NAN;
    reopen(roomy);
    const hr_sequence *sequence = start(2, PROMPT - 3, 3);
    run_to_end();
    hr_sequence alone = keep(sequence);
    require(alone.state == HR_SEQUENCE_AT_LIMIT);

    reopen(roomy);
    prompt[PROMPT - 2] = 0;
    hr_sequence *spoiled = start(1, PROMPT, 3);
    sequence = start(2, PROMPT - 3, 3);
    run_to_end();
    require(spoiled->state == HR_SEQUENCE_NOT_FINITE && spoiled->length == PROMPT);
    assert_same_samples(sequence, &alone);

    hr_engine_remove(engine, spoiled);
    hr_engine_set_weights(engine, NULL, 0); // frees the pages, with NaN still in them
    sequence = start(2, PROMPT - 3, 3);
    run_to_end();
    assert_same_samples(sequence, &alone);
}

#define with_model(test) cmocka_unit_test_setup_teardown(test, open_model, close_all)

int main(void) {
    const struct CMUnitTest tests[] = {
        with_model(a_groups_prompt_is_computed_once),
        with_model(more_sequences_than_planned_take_turns),
        with_model(paused_sequences_give_up_their_cache),
        with_model(a_paused_sequence_takes_no_row_and_keeps_its_cache),
        with_model(new_weights_spare_running_sequences_and_reach_new_ones),
        with_model(a_turn_ends_at_a_stop_token_or_a_limit),
        with_model(a_turn_that_is_ended_early_goes_on_as_one_that_was_cut),
        with_model(a_bad_prompt_is_refused_and_changes_nothing),
        with_model(a_length_past_the_learned_positions_is_refused),
        with_model(logits_that_are_not_finite_end_that_sequence_alone),
    };
    return cmocka_run_group_tests(tests, compute_setup, compute_teardown);
}
