#include "lm/packer.h"
#include "support/compute.h"

enum { MOST = 24, LONGEST = 20 };

typedef struct {
    hr_packed_sequence given[MOST];
    int count, enough;
    int batch_of[MOST], hits[MOST][LONGEST];
} trial;

// Groups with a prompt each, and answers from so few tokens that many start alike.
static trial random_trial(hr_random *random, bool distinct_prompts) {
    trial t = {0};
    for (int group = 0; t.count < MOST - 4; group++) {
        int32_t *prompt = random_tokens(random, 8, 2);
        int prompt_length = random_int(random, 4, 8);
        float temperature = (float)random_int(random, 1, 2);
        prompt[2] = distinct_prompts ? group : 0;
        for (int member = random_int(random, 1, 4); member > 0; member--, t.count++) {
            int length = random_int(random, distinct_prompts ? prompt_length + 1 : 0, LONGEST);
            int32_t *tokens = random_tokens(random, length, 2);
            uint8_t *mask = borrow(length, 1);
            memcpy(tokens, prompt, hr_min(length, prompt_length) * sizeof *tokens);
            for (int i = prompt_length; i < length; i++)
                mask[i] = i == prompt_length || random_int(random, 0, 1);
            t.given[t.count] = (hr_packed_sequence){
                tokens, member == 3 ? NULL : mask, length, temperature, group, t.count};
        }
    }
    return t;
}

static bool is_target(const hr_packed_sequence *sequence, int position) {
    return position > 0 && position < sequence->length &&
           (!sequence->mask || sequence->mask[position]);
}

static int rows_needed(const hr_packed_sequence *sequence) {
    int last = LONGEST;
    while (last > 0 && !is_target(sequence, last))
        last--;
    return last;
}

// Of one group, or with -1 of all.
static int distinct_prefixes(const trial *t, int64_t group) {
    int count = 0;
    for (const hr_packed_sequence *a = t->given; a < t->given + t->count; a++) {
        for (int rows = 1; (group < 0 || a->group == group) && rows <= rows_needed(a); rows++) {
            bool seen = false;
            for (const hr_packed_sequence *b = t->given; b < a; b++)
                seen |= (group < 0 || b->group == group) && a->temperature == b->temperature &&
                        rows <= rows_needed(b) &&
                        memcmp(a->tokens, b->tokens, rows * sizeof *a->tokens) == 0;
            count += !seen;
        }
    }
    return count;
}

// What attention would read for the target's row must be its sequence so far.
static void check_context(const hr_batch *batch, const hr_target *target, const int32_t *tokens) {
    const hr_query_block *block = batch->blocks;
    while (target->row >= block->row + block->count)
        block++;
    assert_int_equal(block->position + target->row - block->row, target->position - 1);
    const hr_key_run *run = &batch->runs[block->first_run];
    int slot = -1;
    for (int position = 0; position < target->position; position++) {
        run += position == run->position + run->length;
        slot = run->slot + position - run->position;
        require(slot < batch->rows && batch->slots[slot] == slot);
        require(batch->tokens[slot] == tokens[position] && batch->positions[slot] == position);
    }
    require(slot == target->row && target->token == tokens[target->position]);
}

// Checks every target, and returns the rows of all batches.
static int pack(trial *t, int bucket) {
    hr_packer packer;
    hr_packed_sequence sorted[MOST];
    memcpy(sorted, t->given, sizeof sorted);
    assert_ok(hr_packer_open(&packer, bucket, &test_error));
    packer.enough = t->enough;
    hr_packer_start(&packer, sorted, t->count);
    int rows = 0;
    for (int batch = 0; batch == 0 || packer.batch.rows > 0; batch++) {
        assert_ok(hr_packer_next(&packer, &test_error));
        require(packer.batch.rows <= bucket);
        rows += packer.batch.rows;
        for (size_t i = 0; i < packer.target_count; i++) {
            const hr_target *target = &packer.targets[i];
            require(target->temperature == t->given[target->sequence].temperature);
            require(
                i == 0 || target[-1].row < target->row ||
                (target[-1].row == target->row && target[-1].temperature == target->temperature));
            check_context(&packer.batch, target, t->given[target->sequence].tokens);
            t->hits[target->sequence][target->position]++;
            t->batch_of[target->sequence] = batch;
        }
    }
    hr_packer_close(&packer);
    for (int i = 0; i < t->count; i++)
        for (int position = 0; position < LONGEST; position++)
            assert_int_equal(t->hits[i][position], is_target(&t->given[i], position));
    return rows;
}

static void each_distinct_prefix_gets_one_row(void **state) {
    (void)state;
    hr_random random = {1};
    for (int i = 0; i < 100; i++) {
        trial t = random_trial(&random, i % 2), copy = t;
        int distinct = distinct_prefixes(&t, -1);
        assert_int_equal(pack(&t, distinct), distinct);
        require(pack(&copy, random_int(&random, LONGEST - 1, 60)) >= distinct);
    }
}

static void a_group_is_split_only_if_it_cannot_fit(void **state) {
    (void)state;
    hr_random random = {2};
    int splits = 0;
    for (int i = 0; i < 200; i++) {
        trial t = random_trial(&random, true);
        int bucket = random_int(&random, LONGEST - 1, 60);
        t.enough = i % 2 * random_int(&random, 1, 30);
        pack(&t, bucket);
        for (int j = 1; j < t.count; j++) {
            if (t.given[j].group == t.given[j - 1].group && t.batch_of[j] != t.batch_of[j - 1]) {
                require(distinct_prefixes(&t, t.given[j].group) > bucket);
                splits++;
            }
        }
    }
    require(splits > 0);
}

static void a_batch_with_enough_ends_unless_the_next_group_shares_much(void **state) {
    (void)state;
    for (int shared = 0; shared <= 4; shared += 4) {
        trial t = {.count = 4, .enough = 20};
        for (int i = 0; i < t.count; i++) {
            int32_t *tokens = borrow(11, sizeof *tokens);
            tokens[shared] = i;
            t.given[i] = (hr_packed_sequence){tokens, NULL, 11, 1, i, i};
        }
        pack(&t, 60);
        for (int i = 0; i < t.count; i++)
            assert_int_equal(t.batch_of[i], shared ? 0 : i / 2);
    }
}

static void a_sequence_longer_than_the_bucket_is_refused(void **state) {
    (void)state;
    hr_packer packer;
    assert_ok(hr_packer_open(&packer, 8, &test_error));
    hr_packed_sequence sequence = {.tokens = borrow(10, sizeof(int32_t)), .length = 10};
    hr_packer_start(&packer, &sequence, 1);
    assert_fails(hr_packer_next(&packer, &test_error), "10 tokens");
    hr_packer_start(&packer, NULL, 0);
    assert_ok(hr_packer_next(&packer, &test_error));
    assert_int_equal(packer.batch.rows, 0);
    hr_packer_close(&packer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_distinct_prefix_gets_one_row),
        cmocka_unit_test(a_group_is_split_only_if_it_cannot_fit),
        cmocka_unit_test(a_batch_with_enough_ends_unless_the_next_group_shares_much),
        cmocka_unit_test(a_sequence_longer_than_the_bucket_is_refused),
    };
    return cmocka_run_group_tests(tests, compute_setup, compute_teardown);
}
