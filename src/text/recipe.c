#include "text/recipe.h"

#include "text/parts.h"

#include <stdlib.h>
#include <string.h>

#define END_OF_TEXT "<|endoftext|>"

static const char *const standard_names[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                             "pad_token", "cls_token", "mask_token"};

static bool is_set(const json_t *config, const char *key) {
    return json_is_true(json_object_get(config, key));
}

static json_t *gpt2_parts(const json_t *config) {
    return hr_parts_byte_level(
        (hr_byte_level_style){.prefix_space = is_set(config, "add_prefix_space")});
}

static json_t *qwen2_parts(const json_t *config) {
    return hr_parts_byte_level(
        (hr_byte_level_style){.pattern = hr_qwen2_pattern,
                              .nfc = true,
                              .prefix_space = is_set(config, "add_prefix_space")});
}

static json_t *llama_parts(const json_t *config) {
    if (json_is_false(json_object_get(config, "add_prefix_space")))
        return hr_parts_metaspace(HR_PREFIX_NEVER);
    return hr_parts_metaspace(is_set(config, "legacy") ? HR_PREFIX_ALWAYS : HR_PREFIX_FIRST);
}

static json_t *gemma_parts(const json_t *config) {
    (void)config;
    return hr_parts_replace(false);
}

// A class that keeps only the file's vocabulary, merges and post-processor.
typedef struct {
    const char *name;
    json_t *(*parts)(const json_t *config);
    const char *defaults[HR_COUNT(standard_names)];
    bool resets_named; // named tokens lose their lstrip, rstrip and single_word
    bool byte_fallback, uses_unknown;
} tokenizer_class;

static const tokenizer_class classes[] = {
    {
        .name = "GPT2Tokenizer",
        .parts = gpt2_parts,
        .defaults = {END_OF_TEXT, END_OF_TEXT, END_OF_TEXT},
    },
    {
        .name = "Qwen2Tokenizer",
        .parts = qwen2_parts,
        .defaults = {NULL, END_OF_TEXT, END_OF_TEXT, NULL, END_OF_TEXT},
        .resets_named = true,
    },
    {
        .name = "LlamaTokenizer",
        .parts = llama_parts,
        .defaults = {"<s>", "</s>", "<unk>"},
        .byte_fallback = true,
    },
    {
        .name = "GemmaTokenizer",
        .parts = gemma_parts,
        .defaults = {"<bos>", "<eos>", "<unk>", NULL, "<pad>", NULL, "<mask>"},
        .byte_fallback = true,
        .uses_unknown = true,
    },
};

static const struct {
    const char *model_type, *class_name;
    bool forced; // whatever the config names
} model_classes[] = {
    {"gpt2", "GPT2Tokenizer", false},       {"qwen2", "Qwen2Tokenizer", true},
    {"qwen3", "Qwen2Tokenizer", false},     {"qwen3_moe", "Qwen2Tokenizer", false},
    {"gemma3", "GemmaTokenizer", false},    {"gemma3_text", "GemmaTokenizer", false},
    {"granite", "TokenizersBackend", true}, {"granitemoe", "TokenizersBackend", true},
    {"mistral", "TokenizersBackend", true}, {"mixtral", "TokenizersBackend", true},
};

bool hr_recipe_choose_class(json_t *config, const json_t *model_config) {
    const char *type = hr_json_string_at(model_config, "model_type");
    const char *name = hr_json_string_at(config, "tokenizer_class");
    if (!name)
        name = hr_json_string_at(model_config, "tokenizer_class");
    for (size_t i = 0; type && i < HR_COUNT(model_classes); i++)
        if (strcmp(type, model_classes[i].model_type) == 0 && (!name || model_classes[i].forced))
            name = model_classes[i].class_name;
    return !name || json_object_set_new(config, "tokenizer_class", json_string(name)) == 0;
}

// NULL for a class that follows the file.
static const tokenizer_class *class_of(const json_t *config) {
    const char *name = hr_json_string_at(config, "tokenizer_class");
    for (size_t i = 0; name && i < HR_COUNT(classes); i++) {
        size_t length = strlen(classes[i].name);
        if (strncmp(name, classes[i].name, length) == 0 &&
            (!name[length] || strcmp(name + length, "Fast") == 0))
            return &classes[i];
    }
    return NULL;
}

// A token is given as a string, or as an object with flags. NULL for anything else.
static const char *content_of(const json_t *token) {
    return json_is_string(token) ? json_string_value(token) : hr_json_string_at(token, "content");
}

static bool name_token(json_t *named, const char *name, const char *content) {
    return !content || json_object_set_new(named, name, json_string(content)) == 0;
}

json_t *hr_recipe_named_tokens(const json_t *config) {
    const tokenizer_class *class = class_of(config);
    json_t *named = json_object(), *token;
    bool ok = named;
    for (size_t i = 0; i < HR_COUNT(standard_names); i++) {
        token = json_object_get(config, standard_names[i]);
        ok = ok && name_token(named, standard_names[i],
                              class && !token ? class->defaults[i] : content_of(token));
    }
    const char *name;
    json_object_foreach((json_t *)config, name, token) {
        const char *suffix = strrchr(name, '_');
        if (suffix && strcmp(suffix, "_token") == 0)
            ok = ok && name_token(named, name, content_of(token));
    }
    json_t *extra = json_object_get(config, "extra_special_tokens");
    json_object_foreach(extra, name, token) {
        ok = ok && name_token(named, name, content_of(token));
    }
    if (ok)
        return named;
    json_decref(named);
    return NULL;
}

// A later entry for the same content keeps the earlier one's place.
static bool add_entry(json_t *added, const json_t *entry, hr_error *err) {
    const char *content = hr_json_string_at(entry, "content");
    if (!content)
        return hr_reject(err, "an added token has no \"content\"");
    return !*content || json_object_set(added, content, (json_t *)entry) == 0 || hr_no_memory(err);
}

static int compare_numbers(const void *a, const void *b) {
    long left = strtol(*(const char *const *)a, NULL, 10);
    long right = strtol(*(const char *const *)b, NULL, 10);
    return (left > right) - (left < right);
}

// The config's "added_tokens_decoder" maps ids to entries, in any order.
static bool add_by_id(json_t *added, const json_t *decoder, hr_error *err) {
    const char **ids = calloc(json_object_size(decoder) + 1, sizeof *ids), *id;
    if (!ids)
        return hr_no_memory(err);
    size_t count = 0;
    json_t *entry;
    json_object_foreach((json_t *)decoder, id, entry) {
        ids[count++] = id;
    }
    qsort(ids, count, sizeof *ids, compare_numbers);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = add_entry(added, json_object_get(decoder, ids[i]), err);
    free(ids);
    return ok;
}

// `given` is the token as the config has it.
static bool add_special(json_t *added, const char *content, const json_t *given, bool reset) {
    if (!content || !*content || (json_object_get(added, content) && !reset))
        return true;
    json_t *entry = json_is_object(given) && !reset ? json_copy((json_t *)given) : json_object();
    return json_object_set_new(added, content, entry) == 0 &&
           json_object_set_new(entry, "special", json_true()) == 0;
}

static bool add_specials(json_t *added, const json_t *config, bool reset) {
    json_t *named = hr_recipe_named_tokens(config), *token;
    bool ok = named;
    const char *name;
    json_object_foreach(named, name, token) {
        ok = ok && add_special(added, content_of(token), json_object_get(config, name), reset);
    }
    json_decref(named);
    const json_t *extra = json_object_get(config, "extra_special_tokens");
    if (!extra)
        extra = json_object_get(config, "additional_special_tokens");
    for (size_t i = 0; ok && i < json_array_size(extra); i++) {
        token = json_array_get(extra, i);
        ok = add_special(added, content_of(token), token, reset);
    }
    return ok;
}

static bool gather_added(json_t *added, const json_t *definition, const json_t *config,
                         hr_error *err) {
    const tokenizer_class *class = class_of(config);
    const json_t *decoder = json_object_get(config, "added_tokens_decoder");
    const json_t *entries = class && decoder ? NULL : json_object_get(definition, "added_tokens");
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (!add_entry(added, json_array_get(entries, i), err))
            return false;
    return add_by_id(added, decoder, err) &&
           (add_specials(added, config, class && class->resets_named) || hr_no_memory(err));
}

static bool apply_class(json_t *recipe, const tokenizer_class *class, const json_t *config) {
    const json_t *given = json_object_get(recipe, "model");
    json_t *named = hr_recipe_named_tokens(config);
    json_t *unknown = class->uses_unknown ? json_object_get(named, "unk_token") : NULL;
    json_t *model = json_pack(
        "{sO* sO* sO* sO* sb sb}", "type", json_object_get(given, "type"), "vocab",
        json_object_get(given, "vocab"), "merges", json_object_get(given, "merges"), "unk_token",
        unknown, "byte_fallback", class->byte_fallback, "fuse_unk", class->byte_fallback);
    bool ok = json_object_set_new(recipe, "model", model) == 0 && named &&
              json_object_update_new(recipe, class->parts(config)) == 0;
    json_decref(named);
    return ok;
}

bool hr_recipe_make(json_t **recipe, const json_t *definition, const json_t *config,
                    hr_error *err) {
    *recipe = NULL;
    if (!json_is_object(definition))
        return hr_reject(err, "expected a JSON object");
    if (is_set(config, "split_special_tokens"))
        return hr_reject(err, "split_special_tokens in tokenizer_config.json is not supported");
    const tokenizer_class *class = class_of(config);
    json_t *made = json_copy((json_t *)definition), *added = json_object();
    bool ok = json_object_set_new(made, "added_tokens", added) == 0 &&
              (!class || apply_class(made, class, config));
    if (!(ok || hr_no_memory(err)) || !gather_added(added, definition, config, err)) {
        json_decref(made);
        return false;
    }
    *recipe = made;
    return true;
}
