#include "store/episode.h"

#include "base/random.h"
#include "support/support.h"

#include <math.h>
#include <string.h>

enum { MAX_EPISODES = 5, MAX_TOKENS = 40 };

typedef struct {
    hr_episode_group group;
    hr_episode episodes[MAX_EPISODES];
    hr_branch branches[MAX_EPISODES];
    int32_t tokens[MAX_EPISODES][MAX_TOKENS], versions[MAX_EPISODES][MAX_TOKENS];
    uint8_t mask[MAX_EPISODES][MAX_TOKENS];
    float logprobs[MAX_EPISODES][MAX_TOKENS];
} sample;

static void make_sample(sample *out, hr_random *random, size_t count) {
    static const char *const texts[] = {NULL, "", "[{\"content\":\"naïve 🙂\"}]"};
    out->group = (hr_episode_group){hr_random_between(random, 0, INT64_MAX / 2),
                                    hr_random_uniform(random),
                                    count,
                                    out->episodes,
                                    NULL,
                                    NULL};
    for (size_t e = 0; e < count; e++) {
        for (size_t i = 0; i < MAX_TOKENS; i++) {
            bool sampled = hr_random_between(random, 0, 1);
            out->tokens[e][i] = (int32_t)hr_random_between(random, 0, 200000);
            out->mask[e][i] = sampled;
            out->logprobs[e][i] = sampled ? (float)-hr_random_uniform(random) : NAN;
            out->versions[e][i] = sampled ? (int32_t)hr_random_between(random, 0, 999) : -1;
        }
        out->episodes[e] = (hr_episode){
            .id = hr_random_between(random, 0, INT64_MAX / 2),
            .trace = {(size_t)hr_random_between(random, 0, MAX_TOKENS), out->tokens[e],
                      out->mask[e], out->logprobs[e], out->versions[e]},
            .reward = hr_random_uniform(random) - 0.5,
            .success = (hr_success)hr_random_between(random, 0, 2),
            .failed = hr_random_between(random, 0, 1),
            .cut = hr_random_between(random, 0, 1),
            .error = texts[hr_random_between(random, 0, 2)],
            .messages = texts[hr_random_between(random, 0, 2)],
            .branches = out->branches,
            .branch_count = (size_t)hr_random_between(random, 0, (int64_t)e),
        };
        out->branches[e] = (hr_branch){out->episodes[e].trace, out->episodes[e].error};
    }
}

static void expect_same_trace(const hr_trace *a, const hr_trace *b) {
    require(a->length == b->length);
    for (size_t i = 0; i < a->length; i++) {
        require(a->tokens[i] == b->tokens[i] && a->mask[i] == b->mask[i]);
        require(a->logprobs[i] == (b->mask[i] ? b->logprobs[i] : 0));
        require(a->versions[i] == (b->mask[i] ? b->versions[i] : 0));
    }
}

static void expect_same(const hr_episode *got, const hr_episode *want) {
    require(got->id == want->id && got->reward == want->reward && got->success == want->success);
    require(got->failed == want->failed && got->cut == want->cut);
    assert_string_equal(got->error, want->error ? want->error : "");
    assert_string_equal(got->messages, want->messages ? want->messages : "");
    expect_same_trace(&got->trace, &want->trace);
    require(got->branch_count == want->branch_count);
    for (size_t i = 0; i < want->branch_count; i++) {
        const hr_branch *branch = &want->branches[i];
        expect_same_trace(&got->branches[i].trace, &branch->trace);
        assert_string_equal(got->branches[i].messages, branch->messages ? branch->messages : "");
    }
}

static void groups_survive_a_round_trip(void **state) {
    (void)state;
    hr_random random = {1};
    for (size_t round = 0; round < 300; round++) {
        sample original;
        make_sample(&original, &random, round % (MAX_EPISODES + 1));
        hr_buf record = {0};
        hr_buf_putc(&record, '!');
        assert_ok(hr_episode_group_encode(&original.group, &record, &test_error));
        hr_episode_group group;
        assert_ok(hr_episode_group_decode(&group, record.data + 1, record.size - 1, &test_error));
        hr_buf_free(&record);
        require(group.id == original.group.id && group.count == original.group.count);
        require(group.temperature == original.group.temperature);
        for (size_t e = 0; e < group.count; e++)
            expect_same(&group.episodes[e], &original.episodes[e]);
        hr_episode_group_free(&group);
    }
}

#define DECODE(group, bytes) hr_episode_group_decode(group, bytes, sizeof(bytes) - 1, &test_error)

// Spelled out from the schema, so that stored runs stay readable.
static void format_1_is_fixed(void **state) {
    (void)state;
    static const char record[] = "\x08\x07\x11\0\0\0\0\0\0\xf0\x3f\x1a\x2a"
                                 "\x08\x38\x12\x03\x05\xac\x02\x1a\x02\0\1\x22\x04\0\0\0\xbf"
                                 "\x2a\x01\x03\x31\0\0\0\0\0\0\0\x40\x38\x02\x40\x01\x48\x01"
                                 "\x52\x01x\x5a\x02[]\x78\x01";
    hr_trace trace = {2, (int32_t[]){5, 300}, (uint8_t[]){0, 1}, (float[]){0, -0.5f},
                      (int32_t[]){0, 3}};
    hr_episode episode = {56, trace, 2, HR_SUCCESS_YES, true, true, "x", "[]", NULL, NULL, 0};
    hr_episode_group group;
    assert_ok(DECODE(&group, record));
    require(group.id == 7 && group.temperature == 1 && group.count == 1);
    expect_same(&group.episodes[0], &episode);
    hr_episode_group_free(&group);
}

static void records_that_break_a_rule_are_refused(void **state) {
    (void)state;
    hr_episode_group group;
    assert_fails(DECODE(&group, "\x78\x02"), "newer Headrace");
    assert_fails(DECODE(&group, "\x0a\x01x\x78\x02"), "newer Headrace");
    assert_fails(DECODE(&group, "\x1a\x03\x12\x01\x05\x78\x01"), "1 tokens have a mask of 0");
    assert_fails(DECODE(&group, "\x1a\x06\x12\x01\x05\x1a\x01\x02\x78\x01"), "mask holds 2");
    assert_fails(DECODE(&group, "\x1a\x06\x12\x01\x05\x1a\x01\x01\x78\x01"), "0 log-prob");
    assert_fails(DECODE(&group, "\x1a\x02\x38\x03\x78\x01"), "no kind of success");
    assert_fails(DECODE(&group, "\x1a\x03\x52\x01\xff\x78\x01"), "not UTF-8");
    assert_fails(DECODE(&group, "\x1a\x05\x6a\x03\x12\x01\x05\x78\x01"), "branch 1: 1 tokens");
    require(group.count == 0 && !group.episodes && !group.storage);
}

static void only_what_can_be_read_back_is_encoded(void **state) {
    (void)state;
    int32_t token = -1, version = -1;
    float logprob = NAN;
    hr_episode episode = {.trace = {1, &token, (uint8_t[]){1}, &logprob, &version},
                          .reward = NAN,
                          .error = "cut \xc3"};
    hr_episode_group group = {0, -1, 1, &episode, NULL, NULL}, decoded;
    hr_buf record = {0};
    assert_fails(hr_episode_group_encode(&group, &record, &test_error), "temperature -1");
    group.temperature = 0;
    assert_fails(hr_episode_group_encode(&group, &record, &test_error), "reward");
    episode.failed = true;
    assert_fails(hr_episode_group_encode(&group, &record, &test_error), "token -1");
    token = 0;
    assert_fails(hr_episode_group_encode(&group, &record, &test_error), "log-probability");
    logprob = 0;
    assert_fails(hr_episode_group_encode(&group, &record, &test_error), "version -1");
    version = 0;
    assert_ok(hr_episode_group_encode(&group, &record, &test_error));
    assert_ok(hr_episode_group_decode(&decoded, record.data, record.size, &test_error));
    require(decoded.episodes[0].reward == 0);
    assert_string_equal(decoded.episodes[0].error, "cut \xef\xbf\xbd");
    hr_episode_group_free(&decoded);
    hr_buf_free(&record);
}

static void cut_records_fail_and_mutated_ones_fail_or_are_sound(void **state) {
    (void)state;
    hr_random random = {2};
    sample original;
    make_sample(&original, &random, MAX_EPISODES);
    hr_buf record = {0}, scratch = {0};
    assert_ok(hr_episode_group_encode(&original.group, &record, &test_error));
    hr_episode_group group;
    require(record.size > 0);
    for (size_t size = 0; size < record.size; size++)
        assert_fails(hr_episode_group_decode(&group, record.data, size, &test_error), "damaged");
    for (int round = 0; round < 20000; round++) {
        hr_buf_truncate(&scratch, 0);
        hr_buf_append(&scratch, record.data, record.size);
        for (int i = 0; i <= round % 3; i++)
            scratch.data[hr_random_next(&random) % record.size] = (char)hr_random_next(&random);
        if (hr_episode_group_decode(&group, scratch.data, scratch.size, &test_error))
            assert_ok(hr_episode_group_encode(&group, &scratch, &test_error));
        hr_episode_group_free(&group);
    }
    hr_buf_free(&record);
    hr_buf_free(&scratch);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(groups_survive_a_round_trip),
        cmocka_unit_test(format_1_is_fixed),
        cmocka_unit_test(records_that_break_a_rule_are_refused),
        cmocka_unit_test(only_what_can_be_read_back_is_encoded),
        cmocka_unit_test(cut_records_fail_and_mutated_ones_fail_or_are_sound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
