// The numbers of the GGUF format that its reader and writer share.
#ifndef HR_LM_GGUF_FORMAT_H
#define HR_LM_GGUF_FORMAT_H

#include <stdint.h>

enum {
    HR_GGUF_MAGIC = 0x46554747, // "GGUF"
    HR_GGUF_VERSION = 3,
    HR_GGUF_ALIGNMENT = 32, // of tensors, unless general.alignment gives another
};

// Of metadata values.
typedef enum {
    HR_GGUF_U8,
    HR_GGUF_I8,
    HR_GGUF_U16,
    HR_GGUF_I16,
    HR_GGUF_U32,
    HR_GGUF_I32,
    HR_GGUF_FLOAT,
    HR_GGUF_BOOL,
    HR_GGUF_STRING,
    HR_GGUF_ARRAY,
    HR_GGUF_U64,
    HR_GGUF_I64,
    HR_GGUF_DOUBLE,
    HR_GGUF_KIND_COUNT
} hr_gguf_kind;

static inline uint64_t hr_gguf_align(uint64_t offset, uint64_t alignment) {
    return (offset + alignment - 1) / alignment * alignment;
}

#endif
