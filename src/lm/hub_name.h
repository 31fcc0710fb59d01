// Names that become paths in the cache. They come from users, hubs and index files.
#ifndef HR_LM_HUB_NAME_H
#define HR_LM_HUB_NAME_H

#include "base/file.h"

typedef struct {
    char repo[200], revision[200];
} hr_hub_id;

typedef struct {
    char text[41];
} hr_hub_commit;

// `model` is known not to be a folder. If it is no hub id either, the error says what it looks
// like.
bool hr_hub_id_parse(const char *model, hr_hub_id *id, hr_error *err);
bool hr_hub_commit_parse(const char *text, hr_hub_commit *commit);

bool hr_hub_is_hex(const char *text, size_t digits);
// One part of a path: letters, digits, '-', '_' and '.', with no dot first.
bool hr_hub_is_word(const char *text, size_t size);
// A relative path that cannot leave its folder, and holds no control character.
bool hr_hub_is_inner_path(const char *text, size_t size);

#endif
