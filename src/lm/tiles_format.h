// The records of a .tiles file, little-endian. docs/tiles.md describes them.
#ifndef HR_LM_TILES_FORMAT_H
#define HR_LM_TILES_FORMAT_H

#include <stddef.h>
#include <stdint.h>
#include <xxhash.h>

// The plain function is built for SSE2 alone, and takes twice as long as memory does.
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif

enum {
    HR_TILES_VERSION = 1,
    HR_TILES_HEADER_BYTES = 4096,
    HR_TILES_PIECE_BYTES = 1 << 20, // of a tensor, with one checksum
};

// They follow the header in this order, with no gaps.
typedef enum {
    HR_TILES_WEIGHTS,
    HR_TILES_TABLE,
    HR_TILES_CHECKSUMS,
    HR_TILES_CONFIG,
    HR_TILES_CHAT,
    HR_TILES_TOKENIZER,
    HR_TILES_TOKENIZER_JSON,
    HR_TILES_TOKENIZER_CONFIG,
    HR_TILES_SECTIONS,
} hr_tiles_section;

typedef struct {
    char magic[8];
    uint64_t version, fingerprint;
    struct {
        uint64_t size, checksum; // the weights have theirs in HR_TILES_CHECKSUMS
    } sections[HR_TILES_SECTIONS];
    uint8_t zeros[HR_TILES_HEADER_BYTES - 32 - 16 * HR_TILES_SECTIONS];
    uint64_t checksum; // of all the above
} hr_tiles_header;

typedef struct {
    char name[120], type[8];
    int32_t rows, cols;    // a vector has 0 rows
    uint64_t offset, size; // within the weights; the size includes the padding after it
} hr_tiles_entry;

_Static_assert(sizeof(hr_tiles_header) == HR_TILES_HEADER_BYTES && sizeof(hr_tiles_entry) == 152,
               "the records must have no padding");

static inline uint64_t hr_tiles_header_checksum(const hr_tiles_header *header) {
    return XXH3_64bits(header, offsetof(hr_tiles_header, checksum));
}

#endif
