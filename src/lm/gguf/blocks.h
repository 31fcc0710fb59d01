// The number types of GGUF tensors, in which a row is a run of blocks.
#ifndef HR_LM_GGUF_BLOCKS_H
#define HR_LM_GGUF_BLOCKS_H

#include "kernel/types.h"

enum { HR_GGUF_F32 = 0, HR_GGUF_F16 = 1, HR_GGUF_Q4_0 = 2, HR_GGUF_Q8_0 = 8, HR_GGUF_BF16 = 30 };

typedef struct {
    uint32_t id;
    const char *name;
    int block_cols, block_bytes;
} hr_gguf_type;

#endif
