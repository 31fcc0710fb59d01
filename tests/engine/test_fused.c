// Pipelines of random settings sample the same bits however their work is scheduled.
#include "engine/engine.h"
#include "support/compute.h"

#include <stdlib.h>

// Steps of up to 32 rows are fused, and larger ones are not.
enum { MODELS = 20, MOST_STREAMS = 34, LONGEST_PROMPT = 40, SAMPLES = 3 };

typedef struct {
    hr_model *model;
    hr_adapter *adapter;
    int32_t *prompts[MOST_STREAMS];
    int lengths[MOST_STREAMS];
} fixture;

typedef struct {
    int32_t tokens[SAMPLES];
    float logprobs[SAMPLES];
} answer;

// Of the first `count` prompts, with up to `at_once` of them in the engine.
static answer *sample(const fixture *f, const char *schedule, int threads, int count, int at_once) {
    hr_engine_plan plan = {LONGEST_PROMPT + SAMPLES, at_once, 64 * at_once, TEST_RANK, {{0}, 0}};
    hr_engine *engine;
    require(setenv("HEADRACE_SCHEDULE", schedule, 1) == 0);
    assert_ok(hr_engine_open(&engine, f->model, &plan, team_of(threads), &test_error));
    hr_engine_set_weights(engine, f->adapter, 0);
    answer *answers = borrow(count, sizeof *answers);
    for (int added = 0, done = 0; done < count;) {
        for (; added < hr_min(count, done + at_once); added++) {
            hr_sequence *sequence;
            assert_ok(hr_engine_add(engine, added, 1, &answers[added], &sequence, &test_error));
            assert_ok(hr_engine_prompt(engine, sequence, f->prompts[added], f->lengths[added],
                                       SAMPLES, &test_error));
        }
        hr_step_result step;
        assert_ok(hr_engine_step(engine, &step, &test_error));
        require(step.advanced);
        for (int i = 0; i < step.finished_count; i++, done++) {
            hr_sequence *sequence = step.finished[i];
            answer *out = sequence->owner;
            assert_int_equal(sequence->length - sequence->turn_start, SAMPLES);
            memcpy(out->tokens, sequence->tokens + sequence->turn_start, sizeof out->tokens);
            memcpy(out->logprobs, sequence->logprobs + sequence->turn_start, sizeof out->logprobs);
            require(out->logprobs[0] < 0);
            hr_engine_remove(engine, sequence);
        }
    }
    hr_engine_close(engine);
    return answers;
}

static void check_schedules(const fixture *f, hr_random *random) {
    static const int thread_counts[] = {1, 2, 2, 5};
    const answer *expected = sample(f, "serial", 1, MOST_STREAMS, MOST_STREAMS);
    const struct {
        const char *schedule;
        int count, at_once;
    } plans[] = {{"serial", 3, 1},
                 {"fused", 3, 1},
                 {"fused", 8, random_int(random, 2, 6)},
                 {"fused", MOST_STREAMS, random_int(random, 31, MOST_STREAMS)}};
    for (size_t i = 0; i < HR_COUNT(plans); i++) {
        int threads = thread_counts[random_int(random, 0, 3)];
        const answer *got = sample(f, plans[i].schedule, threads, plans[i].count, plans[i].at_once);
        assert_memory_equal(got, expected, plans[i].count * sizeof *got);
    }
}

static void schedules_threads_and_batches_change_no_bit(void **state) {
    (void)state;
    for (int seed = 0; seed < MODELS; seed++) {
        hr_random random = {seed};
        fixture f = {.model = random_pipeline(seed % HR_TYPE_COUNT, seed)};
        f.adapter = seed % 2 ? random_adapter(f.model, seed) : NULL;
        for (int i = 0; i < MOST_STREAMS; i++) {
            f.lengths[i] = i == 0 ? random_int(&random, 30, LONGEST_PROMPT) : 2 + i % 2;
            f.prompts[i] = random_tokens(&random, f.lengths[i], TEST_VOCAB);
        }
        check_schedules(&f, &random);
        hr_adapter_close(f.adapter);
        hr_model_close(f.model);
        return_borrowed();
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(schedules_threads_and_batches_change_no_bit),
    };
    return cmocka_run_group_tests(tests, compute_setup, compute_teardown);
}
