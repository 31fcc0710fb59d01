// usage: limits [THREADS]
// Prints as JSON what this machine can do at best: read memory, and multiply bytes with the
// instructions that the kernels would choose.
#include "base/clock.h"
#include "base/memory.h"
#include "base/pool.h"
#include "kernel/kernel.h"
#include "median.h"

#include <immintrin.h>
#include <stdio.h>
#include <string.h>

enum { BYTES = 1 << 30, CHUNKS = 256, LINE = 64, PASSES = 5, SUMS = 12, TURNS = 1 << 15 };

typedef struct {
    const uint8_t *data;
    int streams;
} reading;

static void read_chunk(void *context, int chunk, int thread) {
    (void)thread;
    const reading *job = context;
    const uint8_t *start = job->data + (size_t)chunk * (BYTES / CHUNKS);
    // A few lines short, so that the streams fall in different cache sets.
    size_t length = BYTES / CHUNKS / job->streams - 3 * LINE;
    __m256i sum = _mm256_setzero_si256();
    for (size_t at = 0; at < length; at += LINE)
        for (int stream = 0; stream < job->streams; stream++) {
            const __m256i *line = (const __m256i *)(start + stream * length + at);
            sum = _mm256_add_epi32(sum, _mm256_add_epi32(line[0], line[1]));
        }
    __asm__ volatile("" : : "x"(sum));
}

// Bytes to 32-bit sums, which takes two multiplies and an addition.
static void multiply_avx2(void *context, int chunk, int thread) {
    (void)context, (void)thread;
    __m256i sums[SUMS] = {0}, bytes = _mm256_set1_epi8((char)chunk), ones = _mm256_set1_epi16(1);
    for (int turn = 0; turn < TURNS; turn++) {
#pragma GCC unroll 12
        for (int i = 0; i < SUMS; i++) {
            __asm__ volatile("" : "+x"(bytes), "+x"(sums[i]));
            sums[i] = _mm256_add_epi32(sums[i],
                                       _mm256_madd_epi16(_mm256_maddubs_epi16(bytes, bytes), ones));
        }
    }
}

__attribute__((target("avx512f,avx512vnni"))) static void multiply_avx512(void *context, int chunk,
                                                                          int thread) {
    (void)context, (void)thread;
    __m512i sums[SUMS] = {0}, bytes = _mm512_set1_epi8((char)chunk);
    for (int turn = 0; turn < TURNS; turn++) {
#pragma GCC unroll 12
        for (int i = 0; i < SUMS; i++)
            __asm__ volatile("vpdpbusd %1, %1, %0" : "+v"(sums[i]) : "v"(bytes));
    }
}

static double rate(hr_team *team, hr_chunk_fn *run, void *context, double work) {
    double rates[PASSES];
    for (int pass = 0; pass < PASSES; pass++) {
        double start = hr_now();
        hr_team_run(team, CHUNKS, run, context);
        rates[pass] = work / (hr_now() - start);
    }
    return median_of(rates, PASSES);
}

int main(int argc, char **argv) {
    long threads = argc > 1 ? strtol(argv[1], NULL, 10) : hr_core_count();
    hr_error err;
    hr_pool *pool;
    hr_arena arena = {0};
    hr_arena_take(&arena, BYTES, 1);
    if (!(threads >= 1 && threads <= HR_MAX_THREADS ? hr_pool_open(&pool, (int)threads, -1, &err)
                                                    : hr_reject(&err, "usage: limits [THREADS]")) ||
        !hr_kernels_init(&err) || !hr_arena_allocate(&arena, &err)) {
        fprintf(stderr, "%s\n", err.message);
        return (int)err.status;
    }
    hr_team *team = hr_pool_team(pool, 0);
    reading job = {memset(hr_arena_take(&arena, BYTES, 1), 1, BYTES), 1};
    double best = 0;
    for (; job.streams <= 8; job.streams *= 2) {
        double measured = rate(team, read_chunk, &job, BYTES);
        best = measured > best ? measured : best;
    }
    bool wide = !strcmp(hr_kernels.name, "avx512");
    printf("{\"bytes_per_s\": %.4g, \"int8_ops_per_s\": %.4g}\n", best,
           rate(team, wide ? multiply_avx512 : multiply_avx2, NULL,
                2.0 * (wide ? 64 : 32) * SUMS * TURNS * CHUNKS));
    hr_arena_free(&arena);
    hr_pool_close(pool);
    return 0;
}
