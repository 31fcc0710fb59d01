// Models by name, through the cache that huggingface_hub uses. Safe from several processes.
#ifndef HR_LM_HUB_H
#define HR_LM_HUB_H

#include "base/file.h"

// Each level includes those before it.
typedef enum {
    HR_HUB_CONFIG,     // config.json: enough to refuse a model before gigabytes are fetched
    HR_HUB_TOKENIZER,  // tokenizer, chat template and generation settings, where they exist
    HR_HUB_EVERYTHING, // safetensors weights
} hr_hub_need;

// Gives the folder that holds the model's files. `model` is a folder, which is returned as it is,
// or a hub id (`name` or `org/name`, then perhaps `@revision`), which is downloaded if need be.
// A process asks the hub for an id's commit only once, so all its calls give the same folder.
bool hr_hub_resolve(const char *model, hr_hub_need need, hr_path *folder, hr_error *err);

#endif
