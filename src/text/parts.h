// The parts of a tokenizer.json that lie around its model: reading them, and the usual ones.
#ifndef HR_TEXT_PARTS_H
#define HR_TEXT_PARTS_H

#include "base/json.h"

// U+2581, which SentencePiece writes for a space.
#define HR_SPACE_MARK "\xe2\x96\x81"

// Never NULL.
const char *hr_part_type(const json_t *part);
bool hr_part_is(const json_t *part, const char *type);

typedef bool hr_part_reader(void *context, const json_t *part, hr_error *err);

// Reads a part, or in turn each that a Sequence lists under `key`. An absent part is passed over.
bool hr_part_each(const json_t *part, const char *key, hr_part_reader *read, void *context,
                  hr_error *err);

// For what a part puts into a text. A longer one could make texts grow without bound.
bool hr_part_check_insert(const json_t *part, const char *text, hr_error *err);

// Points into a Replace part.
typedef struct {
    const char *from, *to;
} hr_replacement;

bool hr_replacement_read(hr_replacement *replacement, const json_t *part, hr_error *err);
void hr_replacement_append(const hr_replacement *replacement, hr_buf *out, const char *text,
                           size_t size);

typedef enum { HR_PREFIX_NEVER, HR_PREFIX_FIRST, HR_PREFIX_ALWAYS } hr_prefix_scheme;

// Of a Metaspace pre-tokenizer or decoder. *mark points into the part.
bool hr_metaspace_read(const json_t *part, const char **mark, hr_prefix_scheme *scheme,
                       hr_error *err);

extern const char hr_qwen2_pattern[], hr_llama3_pattern[];

typedef struct {
    const char *pattern; // NULL for ByteLevel's own
    bool nfc, digits, prefix_space;
} hr_byte_level_style;

// Each gives {"normalizer", "pre_tokenizer", "decoder"}, or NULL without memory.
json_t *hr_parts_byte_level(hr_byte_level_style style);
// SentencePiece's marks for spaces, made by normalizers or by Metaspace.
json_t *hr_parts_replace(bool prefix_space);
json_t *hr_parts_metaspace(hr_prefix_scheme scheme);

#endif
