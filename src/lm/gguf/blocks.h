// The number types of GGUF tensors, in which a row is a run of blocks.
#ifndef HR_LM_GGUF_BLOCKS_H
#define HR_LM_GGUF_BLOCKS_H

#include "base/error.h"
#include "kernel/types.h"

enum { HR_GGUF_F32 = 0, HR_GGUF_F16 = 1, HR_GGUF_Q4_0 = 2, HR_GGUF_Q8_0 = 8, HR_GGUF_BF16 = 30 };

typedef struct {
    const char *name;
    int block_cols, block_bytes;
    hr_type tiles; // those that hold it exactly or, where none do, the nearest
    void (*decode)(const uint8_t *blocks, int count, float *out);
    // Moves `count` blocks into one row of a panel of `tiles`, without rounding. May be NULL.
    void (*repack)(const uint8_t *blocks, int count, void *panel, int row);
    void (*encode)(const float *values, int count, uint8_t *blocks); // may be NULL
} hr_gguf_type;

// By the number that a file gives it. A type that cannot be read is refused by name.
bool hr_gguf_type_find(uint32_t id, const hr_gguf_type **type, hr_error *err);
uint32_t hr_gguf_type_id(const hr_gguf_type *type);
// The type whose blocks are those of these tiles.
const hr_gguf_type *hr_gguf_type_of(hr_type tiles);

// Widens `count` values of a row, from column `first`.
void hr_gguf_decode(const hr_gguf_type *type, const uint8_t *row, int first, int count, float *out);

#endif
