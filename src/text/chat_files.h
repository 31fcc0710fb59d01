// The files of a Hugging Face folder that describe its tokenizer and chat template.
#ifndef HR_TEXT_CHAT_FILES_H
#define HR_TEXT_CHAT_FILES_H

#include "base/json.h"

// Gives the two arguments of hr_chat_open: tokenizer.json, and tokenizer_config.json with what the
// other files add to it. The caller owns both.
bool hr_chat_read_folder(const char *folder, json_t **tokenizer, json_t **config, hr_error *err);

// A template file as a JSON string, which the caller owns.
bool hr_chat_read_template(const char *path, json_t **source, hr_error *err);

#endif
