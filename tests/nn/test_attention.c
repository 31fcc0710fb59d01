#include "nn/attention.h"
#include "support/compute.h"

#include <math.h>

enum { HEADS = 4, KV_HEADS = 2, HEAD_DIM = 10, PAGE = 32, LENGTH = 120, NOWHERE = 1 << 30 };

static const hr_head_shape shape = {HEADS, KV_HEADS, HEAD_DIM};
static const float scale = 0.8F;

typedef struct {
    hr_view queries, keys, values;
    int window, first, count; // the last two are the positions that ask
} problem;

// With the context cut at random, a page for each run, and NaN in every slot that is out of sight.
// A run that is wholly out of sight has no memory behind it.
static hr_view attend(const problem *p, hr_random *random, int first, int count, int threads) {
    size_t page_bytes = hr_kv_page_bytes(HR_F32, shape, PAGE);
    hr_kv kv = {HR_F32, HEAD_DIM, PAGE, page_bytes, borrow(LENGTH, page_bytes)};
    memset(kv.data, 0xff, LENGTH * page_bytes);
    hr_key_run runs[LENGTH];
    int oldest = p->window ? first + 1 - p->window : 0;
    for (int position = 0, i = 0; position < LENGTH; position += runs[i++].length) {
        int lead = random_int(random, 0, PAGE - 1);
        int length = hr_min(LENGTH - position, random_int(random, 1, PAGE - lead));
        runs[i] =
            (hr_key_run){position + length <= oldest ? NOWHERE : i * PAGE + lead, position, length};
        for (int at = hr_max(position, oldest); at < position + length; at++)
            for (int head = 0; head < KV_HEADS; head++)
                hr_kv_store(&kv, runs[i].slot + at - position, head,
                            hr_row(p->keys, at) + head * HEAD_DIM,
                            hr_row(p->values, at) + head * HEAD_DIM);
    }
    size_t scratch = hr_attention_scratch(shape, LENGTH);
    hr_workers workers = {
        team_of(threads), {borrow(threads * scratch, sizeof(float)), scratch}, NULL};
    hr_query_block block = {first, count, first, 0};
    hr_view out = random_view(random, LENGTH, HEADS * HEAD_DIM);
    hr_attention_forward(
        &workers, &(hr_attention){shape, &block, 1, runs, &kv, p->queries, scale, p->window}, out);
    return out;
}

static double expected(const problem *p, int position, int column) {
    int head = column / HEAD_DIM, kv_column = head / (HEADS / KV_HEADS) * HEAD_DIM;
    double sum = 0, weights = 0;
    for (int at = position; at >= 0 && (!p->window || at > position - p->window); at--) {
        double score = 0;
        for (int i = 0; i < HEAD_DIM; i++)
            score += (double)hr_row(p->queries, position)[head * HEAD_DIM + i] *
                     hr_row(p->keys, at)[kv_column + i];
        weights += exp(scale * score);
        sum += exp(scale * score) * hr_row(p->values, at)[kv_column + column % HEAD_DIM];
    }
    return sum / weights;
}

static void a_row_sees_its_window_however_the_context_is_cut(void **state) {
    (void)state;
    static const int windows[] = {0, 1, 2, 15, 16, 17, 33, 70, LENGTH, INT32_MAX};
    hr_random random = {1};
    for (size_t round = 0; round < 6 * HR_COUNT(windows); round++) {
        problem p = {.window = windows[round % HR_COUNT(windows)]};
        p.queries = random_view(&random, LENGTH, HEADS * HEAD_DIM);
        p.keys = random_view(&random, LENGTH, KV_HEADS * HEAD_DIM);
        p.values = random_view(&random, LENGTH, KV_HEADS * HEAD_DIM);
        p.count = random_int(&random, 1, HR_QUERY_ROWS);
        p.first = random_int(&random, 0, LENGTH - p.count);
        hr_view together = attend(&p, &random, p.first, p.count, 2);
        for (int row = p.first; row < p.first + p.count; row++)
            for (int column = 0; column < HEADS * HEAD_DIM; column++)
                assert_near(hr_row(together, row)[column], expected(&p, row, column), 1e-5);
        int row = p.first + p.count - 1;
        hr_view alone = attend(&p, &random, row, 1, 1);
        assert_memory_equal(hr_row(alone, row), hr_row(together, row),
                            sizeof(float) * HEADS * HEAD_DIM);
        return_borrowed();
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_row_sees_its_window_however_the_context_is_cut),
    };
    return cmocka_run_group_tests(tests, compute_setup, compute_teardown);
}
