// A GGUF file as a model.
#ifndef HR_LM_GGUF_IMPORT_H
#define HR_LM_GGUF_IMPORT_H

#include "lm/package.h"

// An hr_package_reader.
bool hr_gguf_read_package(hr_package *package, hr_error *err);
// The tokenizer alone, of a file of any architecture.
bool hr_gguf_load_chat(hr_chat **out, const char *path, const hr_chat_options *options,
                       hr_error *err);

#endif
