// A MODEL in any format: a hub id, a folder, a .gguf file or a .tiles file. Whatever the format,
// the config, the tensors and the tokenizer come out as transformers has them.
#ifndef HR_LM_PACKAGE_H
#define HR_LM_PACKAGE_H

#include "base/file.h"
#include "nn/source.h"
#include "text/chat.h"

typedef struct hr_package hr_package;

struct hr_package {
    const char *format; // "safetensors", "gguf" or "tiles"
    hr_path path;       // of the folder or the file
    json_t *config;     // config.json, whose "eos_token_id" has every stop token
    hr_source *source;  // also holds whatever else the format keeps open
    // Gives the two arguments of hr_chat_open, which the caller owns. Both are NULL on failure.
    bool (*read_tokenizer)(const hr_package *package, json_t **tokenizer, json_t **config,
                           hr_error *err);
};

// What a format of files supplies: given `path`, it fills in `config`, `source` and
// `read_tokenizer`. hr_package_close frees what it filled in, also after a failure.
typedef bool hr_package_reader(hr_package *package, hr_error *err);

// An unsupported model is refused before its weights are fetched. Close it even after a failure.
bool hr_package_open(hr_package *package, const char *model, hr_error *err);
// A folder's config and tokenizer alone: `source` is NULL.
bool hr_package_open_blank(hr_package *package, const char *folder, hr_error *err);
void hr_package_close(hr_package *package);

// `options` may be NULL. The chat does not depend on the package.
bool hr_package_chat(const hr_package *package, hr_chat **out, const hr_chat_options *options,
                     hr_error *err);
// The same by name, for a caller that needs no weights and no supported family.
bool hr_package_load_chat(hr_chat **out, const char *model, const hr_chat_options *options,
                          hr_error *err);

#endif
