// Products with q8 and q4 tiles, by VNNI's dot products.
//
// The byte product takes unsigned weights, so they carry an offset, which each sum starts by
// undoing.
#include "kernel/kernel.h"

#include <immintrin.h>

#define SPECIALISED static inline __attribute__((always_inline))

// A block's 12 whole sums and the 12 running totals all stay in registers.
enum { TILE_ROWS = 6, TILE_PANELS = 2, TILE_SUMS = TILE_ROWS * TILE_PANELS };
enum { CACHE_LINE = 64, STREAMS = 4 };

SPECIALISED size_t weight_bytes(hr_type type) {
    return type == HR_Q8 ? sizeof(hr_q8_block) : sizeof(hr_q4_block);
}

SPECIALISED __m512i broadcast_32(const void *bytes) {
    int32_t word;
    memcpy(&word, bytes, sizeof word);
    return _mm512_set1_epi32(word);
}

// Four columns, plus 128 for q8 and 8 for q4.
SPECIALISED __m512i load_quad(const void *block, int quad, hr_type type) {
    if (type == HR_Q8)
        return _mm512_xor_si512(_mm512_loadu_si512(((const hr_q8_block *)block)->values[quad]),
                                _mm512_set1_epi8(-128));
    __m512i pairs = _mm512_loadu_si512(((const hr_q4_block *)block)->values[quad % 4]);
    return _mm512_and_si512(quad < 4 ? pairs : _mm512_srli_epi16(pairs, 4), _mm512_set1_epi8(15));
}

SPECIALISED void add_block(__m512 totals[TILE_SUMS], const hr_byte_block *a, const uint8_t *b,
                           size_t b_panel, size_t blocks, int rows, int panels, hr_type type) {
    __m512i sums[TILE_SUMS];
#pragma GCC unroll 12
    for (int i = 0; i < rows * panels; i++)
        sums[i] = _mm512_set1_epi32(a[i / panels * blocks].sum * (type == HR_Q8 ? -128 : -8));
#pragma GCC unroll 8
    for (int step = 0; step < HR_BLOCK / 4; step++) {
        int quad = step / 2 + step % 2 * 4; // the two that share q4's bytes follow each other
        __m512i weights[STREAMS];
#pragma GCC unroll 4
        for (int panel = 0; panel < panels; panel++)
            weights[panel] = load_quad(b + panel * b_panel, quad, type);
#pragma GCC unroll 12
        for (int i = 0; i < rows * panels; i++)
            sums[i] = _mm512_dpbusd_epi32(sums[i], weights[i % panels],
                                          broadcast_32(a[i / panels * blocks].values + 4 * quad));
    }
#pragma GCC unroll 12
    for (int i = 0; i < rows * panels; i++) {
        __m512 scales =
            _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)(b + i % panels * b_panel)));
        scales = _mm512_mul_ps(scales, _mm512_set1_ps(a[i / panels * blocks].scale));
        totals[i] = _mm512_fmadd_ps(_mm512_cvtepi32_ps(sums[i]), scales, totals[i]);
    }
}

// Of panels that lie `gap` apart. For each block that it computes, it fetches `lines` cache lines
// from `ahead` on. Streams are left to the CPU, which fetches them faster unasked.
SPECIALISED void gemm_tile(const hr_quantized_gemm *job, int first, int rows, int panel, int panels,
                           int gap, const char *ahead, int lines, hr_type type) {
    const size_t blocks = (size_t)job->blocks, c_row = job->c_row, c_panel = gap * HR_PANEL;
    const size_t b_panel = gap * blocks * weight_bytes(type);
    const hr_byte_block *a = (const hr_byte_block *)job->a + first * blocks;
    const uint8_t *b = (const uint8_t *)job->b + panel * blocks * weight_bytes(type);
    float *c = job->c + first * c_row + panel * HR_PANEL;
    __m512 totals[TILE_SUMS];
#pragma GCC unroll 12
    for (int i = 0; i < rows * panels; i++)
        totals[i] = job->accumulate ? _mm512_loadu_ps(c + i / panels * c_row + i % panels * c_panel)
                                    : _mm512_setzero_ps();
    for (size_t block = 0; block < blocks; block++, a++, b += weight_bytes(type)) {
        for (int line = 0; line < lines; line++, ahead += CACHE_LINE)
            HR_PREFETCH(ahead, HR_INTO_L2);
        add_block(totals, a, b, b_panel, blocks, rows, panels, type);
    }
#pragma GCC unroll 12
    for (int i = 0; i < rows * panels; i++)
        _mm512_storeu_ps(c + i / panels * c_row + i % panels * c_panel, totals[i]);
}

// The panels stay in cache while all rows pass over them, and meanwhile the next are fetched.
SPECIALISED void gemm_panels(const hr_quantized_gemm *job, int panel, int panels, hr_type type) {
    size_t panel_bytes = job->blocks * weight_bytes(type), fetched = 0;
    int strips = (job->rows + TILE_ROWS - 1) / TILE_ROWS;
    for (int first = 0; first < job->rows; first += TILE_ROWS) {
        const char *ahead = (const char *)job->b + (panel + panels) * panel_bytes + fetched;
        int lines = (panels * (int)weight_bytes(type) / CACHE_LINE + strips - 1) / strips;
        int left = job->rows - first, fetch = fetched < panels * panel_bytes ? lines : 0;
        if (left >= 6)
            gemm_tile(job, first, 6, panel, panels, 1, ahead, fetch, type);
        else if (left == 5)
            gemm_tile(job, first, 5, panel, panels, 1, ahead, fetch, type);
        else if (left == 4)
            gemm_tile(job, first, 4, panel, panels, 1, ahead, fetch, type);
        else if (left == 3)
            gemm_tile(job, first, 3, panel, panels, 1, ahead, fetch, type);
        else if (left == 2)
            gemm_tile(job, first, 2, panel, panels, 1, ahead, fetch, type);
        else
            gemm_tile(job, first, 1, panel, panels, 1, ahead, fetch, type);
        fetched += (size_t)fetch * CACHE_LINE * job->blocks;
    }
}

SPECIALISED void gemm(const hr_quantized_gemm *job, hr_type type) {
    // A few rows wait for memory, which delivers most to several far-apart streams.
    int gap = job->rows == 1 || job->rows == 2 ? job->panels / STREAMS : 0, panel = STREAMS * gap;
    for (int first = 0; first < gap; first++) {
        if (job->rows == 1)
            gemm_tile(job, 0, 1, first, STREAMS, gap, NULL, 0, type);
        else
            gemm_tile(job, 0, 2, first, STREAMS, gap, NULL, 0, type);
    }
    for (; panel + TILE_PANELS <= job->panels; panel += TILE_PANELS)
        gemm_panels(job, panel, TILE_PANELS, type);
    if (panel < job->panels)
        gemm_panels(job, panel, 1, type);
}

static void gemm_q8_6x32_avx512(const hr_quantized_gemm *job) {
    gemm(job, HR_Q8);
}

static void gemm_q4_6x32_avx512(const hr_quantized_gemm *job) {
    gemm(job, HR_Q4);
}

void hr_kernels_avx512_gemm_quantized(hr_kernel_set *set) {
    set->gemm_quantized[HR_Q8][HR_INPUT_BYTES] = gemm_q8_6x32_avx512;
    set->gemm_quantized[HR_Q4][HR_INPUT_BYTES] = gemm_q4_6x32_avx512;
    set->input_form[HR_Q8] = HR_INPUT_BYTES;
}
