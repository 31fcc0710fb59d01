// usage: layout
// What the tile layout itself gains. The same quantised weights, inputs and instructions, from
// huge pages and with prefetching, are multiplied as tiles and as GGUF's rows.
#include "base/clock.h"
#include "base/random.h"
#include "median.h"
#include "nn/matmul.h"

#include <immintrin.h>
#include <math.h>
#include <stdio.h>

#define SPECIALISED static inline __attribute__((always_inline))

// Far more weights than any cache holds, in rows as wide as Qwen2.5-0.5B's.
enum { COLS = 896, BLOCKS = COLS / HR_BLOCK, OUTPUTS = 1 << 18, MOST_ROWS = 32 };
enum { CHUNK_PANELS = 16, ROUNDS = 9, AHEAD = HR_PANEL * BLOCKS };

typedef struct {
    uint16_t scale;
    int8_t values[HR_BLOCK]; // in the order of hr_word_place
} row_q8;

typedef struct {
    uint16_t scale;
    uint8_t values[HR_BLOCK / 2];
} row_q4;

typedef struct {
    hr_matrix tiles;
    void *by_rows;
    hr_quantized inputs;
    hr_view out[2];
    int rows;
} contest;

SPECIALISED __m256 block_product(const void *weight, const void *input, hr_type type) {
    __m256i sums;
    float scale = _cvtsh_ss(*(const uint16_t *)weight);
    if (type == HR_Q8) {
        const __m128i *bytes = (const __m128i *)((const row_q8 *)weight)->values;
        const __m256i *words = input;
        sums = _mm256_add_epi32(_mm256_madd_epi16(_mm256_cvtepi8_epi16(_mm_loadu_si128(bytes)),
                                                  _mm256_loadu_si256(words)),
                                _mm256_madd_epi16(_mm256_cvtepi8_epi16(_mm_loadu_si128(bytes + 1)),
                                                  _mm256_loadu_si256(words + 1)));
        scale *= ((const hr_word_block *)input)->scale;
    } else {
        __m128i pairs = _mm_loadu_si128((const __m128i *)((const row_q4 *)weight)->values);
        __m256i nibbles = _mm256_and_si256(_mm256_set_m128i(_mm_srli_epi16(pairs, 4), pairs),
                                           _mm256_set1_epi8(15));
        sums = _mm256_madd_epi16(_mm256_maddubs_epi16(nibbles, _mm256_loadu_si256(input)),
                                 _mm256_set1_epi16(1));
        sums = _mm256_sub_epi32(sums, _mm256_set1_epi32(((const hr_byte_block *)input)->sum));
        scale *= ((const hr_byte_block *)input)->scale;
    }
    return _mm256_mul_ps(_mm256_cvtepi32_ps(sums), _mm256_set1_ps(scale));
}

// Two rows of weights by up to four of inputs, with a horizontal sum for each at the end.
SPECIALISED void row_tile(const contest *job, int output, int first, int rows, hr_type type) {
    hr_input_form form = type == HR_Q8 ? HR_INPUT_WORDS : HR_INPUT_BYTES;
    size_t weight_bytes = type == HR_Q8 ? sizeof(row_q8) : sizeof(row_q4);
    size_t input_bytes = hr_input_block_bytes(form);
    const char *weights = (const char *)job->by_rows + (size_t)output * BLOCKS * weight_bytes;
    const uint8_t *inputs = job->inputs.forms[form] + first * BLOCKS * input_bytes;
    __m256 sums[8] = {0};
    for (int block = 0; block < BLOCKS; block++) {
#pragma GCC unroll 8
        for (int i = 0; i < 2 * rows; i++) {
            const char *weight = weights + (i % 2 * BLOCKS + block) * weight_bytes;
            if (i < 2 && first == 0)
                _mm_prefetch(weight + AHEAD * weight_bytes, _MM_HINT_T1);
            sums[i] = _mm256_add_ps(
                sums[i],
                block_product(weight, inputs + (i / 2 * BLOCKS + block) * input_bytes, type));
        }
    }
#pragma GCC unroll 8
    for (int i = 0; i < 2 * rows; i++) {
        __m128 sum = _mm_add_ps(_mm256_castps256_ps128(sums[i]), _mm256_extractf128_ps(sums[i], 1));
        sum = _mm_add_ps(sum, _mm_movehl_ps(sum, sum));
        hr_row(job->out[1], first + i / 2)[output + i % 2] =
            _mm_cvtss_f32(_mm_add_ss(sum, _mm_movehdup_ps(sum)));
    }
}

SPECIALISED void row_chunk(const contest *job, int chunk, hr_type type) {
    int start = chunk * CHUNK_PANELS * HR_PANEL;
    for (int output = start; output < start + CHUNK_PANELS * HR_PANEL; output += 2) {
        if (job->rows == 1)
            row_tile(job, output, 0, 1, type);
        for (int first = 0; first + 4 <= job->rows; first += 4)
            row_tile(job, output, first, 4, type);
    }
}

static void by_rows(void *context, int chunk, int thread) {
    (void)thread;
    const contest *job = context;
    if (job->tiles.type == HR_Q8)
        row_chunk(job, chunk, HR_Q8);
    else
        row_chunk(job, chunk, HR_Q4);
}

static void by_tiles(void *context, int chunk, int thread) {
    (void)thread;
    const contest *job = context;
    hr_matmul_tile(&job->tiles, (hr_tile){0, job->rows, chunk * CHUNK_PANELS, CHUNK_PANELS},
                   job->out[0], (hr_view){0}, &job->inputs, false);
}

static void lay_out(contest *job, hr_arena *arena) {
    size_t bytes = OUTPUTS / HR_PANEL * hr_panel_bytes(job->tiles.type, COLS);
    job->tiles.data = hr_arena_take(arena, bytes, 1);
    job->by_rows = hr_arena_take(arena, bytes, 1);
    job->inputs = hr_quantized_take(arena, MOST_ROWS, COLS);
    for (int i = 0; i < 2; i++)
        job->out[i] = hr_view_take(arena, MOST_ROWS, OUTPUTS);
}

static void draw_weights(contest *job, hr_random *random) {
    for (size_t i = 0; i < (size_t)OUTPUTS * BLOCKS; i++) {
        size_t output = i / BLOCKS, row = output % HR_PANEL;
        void *tile = (void *)hr_matrix_at(&job->tiles, (int)(output / HR_PANEL),
                                          (int)(i % BLOCKS) * HR_BLOCK);
        uint16_t scale = ((uint16_t *)tile)[row] =
            hr_float_to_f16((float)hr_random_uniform(random) / 100);
        uint64_t bits[4];
        for (int j = 0; j < 4; j++)
            bits[j] = hr_random_next(random);
        const uint8_t *values = (const uint8_t *)bits;
        if (job->tiles.type == HR_Q8) {
            row_q8 *block = (row_q8 *)job->by_rows + i;
            block->scale = scale;
            for (int k = 0; k < HR_BLOCK; k++)
                block->values[hr_word_place(k)] = ((hr_q8_block *)tile)->values[k / 4][row][k % 4] =
                    (int8_t)values[k];
        } else {
            row_q4 *block = (row_q4 *)job->by_rows + i;
            block->scale = scale;
            for (int k = 0; k < HR_BLOCK / 2; k++)
                block->values[k] = ((hr_q4_block *)tile)->values[k / 4][row][k % 4] = values[k];
        }
    }
}

static void draw_inputs(const contest *job, hr_random *random) {
    for (int row = 0; row < MOST_ROWS; row++) {
        float values[COLS];
        for (int i = 0; i < COLS; i++)
            values[i] = (float)hr_random_uniform(random) - 0.5F;
        for (hr_input_form form = 0; form < HR_INPUT_FORMS; form++)
            hr_kernels.quantize[form](hr_quantized_from(job->inputs, row, COLS).forms[form], values,
                                      COLS);
    }
}

static bool race(contest *job, hr_team *team, hr_error *err) {
    static hr_chunk_fn *const sides[] = {by_tiles, by_rows};
    double seconds[2][ROUNDS], ratios[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        for (int turn = 0; turn < 2; turn++) {
            int side = (round + turn) % 2;
            double start = hr_now();
            hr_team_run(team, OUTPUTS / HR_PANEL / CHUNK_PANELS, sides[side], job);
            seconds[side][round] = hr_now() - start;
        }
        ratios[round] = seconds[1][round] / seconds[0][round];
    }
    for (int row = 0; row < job->rows; row++)
        for (int i = 0; i < OUTPUTS; i++)
            if (!(fabsf(hr_row(job->out[0], row)[i] - hr_row(job->out[1], row)[i]) < 1e-4F))
                return hr_fail(err, "the two layouts disagree at row %d, output %d", row, i);
    double giga_ops = 2e-9 * job->rows * OUTPUTS * COLS;
    printf("| %s | %d | %.0f | %.0f | %.2f |\n", hr_types[job->tiles.type].name, job->rows,
           giga_ops / median_of(seconds[0], ROUNDS), giga_ops / median_of(seconds[1], ROUNDS),
           median_of(ratios, ROUNDS));
    return true;
}

static bool measure(hr_type type, hr_team *team, hr_error *err) {
    contest job = {.tiles = {.type = type, .rows = OUTPUTS, .cols = COLS}, .rows = 1};
    hr_arena arena = {0};
    hr_random random = {1};
    lay_out(&job, &arena);
    if (!hr_arena_allocate(&arena, err))
        return false;
    lay_out(&job, &arena);
    draw_weights(&job, &random);
    draw_inputs(&job, &random);
    bool ok = race(&job, team, err);
    job.rows = MOST_ROWS;
    ok = ok && race(&job, team, err);
    hr_arena_free(&arena);
    return ok;
}

int main(void) {
    hr_error err;
    hr_pool *pool = NULL;
    puts("| Type | Rows | Tiles, GOP/s | Row-major, GOP/s | Ratio |\n|---|---|---|---|---|");
    bool ok = hr_kernels_select(&hr_kernels, "avx2", &err) &&
              hr_pool_open(&pool, hr_core_count(), -1, &err) &&
              measure(HR_Q8, hr_pool_team(pool, 0), &err) &&
              measure(HR_Q4, hr_pool_team(pool, 0), &err);
    hr_pool_close(pool);
    if (!ok)
        fprintf(stderr, "%s\n", err.message);
    return !ok;
}
