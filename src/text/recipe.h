// What transformers 5 makes of a tokenizer.json together with its tokenizer_config.json, which
// may be NULL. Some tokenizer classes replace parts of the file with their own.
#ifndef HR_TEXT_RECIPE_H
#define HR_TEXT_RECIPE_H

#include "base/json.h"

// The definition with those parts replaced, and with "added_tokens" as an object that maps each
// content to its flags, in the order in which they take ids. The caller owns *recipe.
bool hr_recipe_make(json_t **recipe, const json_t *definition, const json_t *config, hr_error *err);

// An object like {"eos_token": "<|im_end|>"}, which the caller owns, or NULL without memory.
json_t *hr_recipe_named_tokens(const json_t *config);

// Sets the config's "tokenizer_class" to the one that AutoTokenizer picks for a model's
// config.json. False without memory.
bool hr_recipe_choose_class(json_t *config, const json_t *model_config);

#endif
