// The .tiles file: a model's weights just as they lie in memory, with its config and tokenizer.
#ifndef HR_LM_TILES_H
#define HR_LM_TILES_H

#include "base/reader.h"
#include "lm/model.h"

#define HR_TILES_MAGIC "HRTILES\n"

typedef struct hr_tiles hr_tiles;

// Checks everything but the weights' checksums.
bool hr_tiles_read_package(hr_package *package, hr_error *err);
// NULL for a package of another format.
const hr_tiles *hr_tiles_of(const hr_package *package);

// As hr_package_chat, from the tokenizer's saved form.
bool hr_tiles_chat(const hr_tiles *tiles, hr_chat **out, const hr_chat_options *options,
                   hr_error *err);
// That of the model which the file was made from.
uint64_t hr_tiles_fingerprint(const hr_tiles *tiles);
// The mapped weights if they have just these types and offsets, and otherwise NULL.
const uint8_t *hr_tiles_image(const hr_tiles *tiles, const hr_weights *weights);
// Checks the weights, and also copies them if `copy` is not NULL. The pages that it reads stay in
// this process's memory only with `keep`, which also spares a large file that has not changed since
// it was last found sound.
bool hr_tiles_verify(const hr_tiles *tiles, hr_team *team, void *copy, bool keep, hr_error *err);

// For whole tensors, from `offset` in the weights on, past the mapping. The second is for once that
// has ended, and checks them too.
hr_read hr_tiles_read_of(size_t offset, size_t size, uint8_t *buffer);
bool hr_tiles_check_read(const hr_tiles *tiles, const hr_reader *reader, const hr_read *read,
                         hr_team *team, hr_error *err);

// From a model that is open and need not be loaded, in memory that does not grow with it.
bool hr_tiles_write(const hr_model *model, const char *path, hr_team *team, hr_error *err);

#endif
