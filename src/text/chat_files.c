#include "text/chat_files.h"

#include "base/bounded.h"
#include "base/file.h"
#include "base/utf8.h"
#include "text/recipe.h"

#include <string.h>

bool hr_chat_read_template(const char *path, json_t **source, hr_error *err) {
    hr_buf file = {0};
    *source = NULL;
    bool ok = hr_file_read_bounded(path, HR_MAX_TEMPLATE_MIB, "a template", &file, err);
    const char *text = hr_buf_text(&file);
    size_t valid = hr_utf8_valid_prefix(text, file.size);
    if (ok && valid < file.size)
        ok = hr_reject(err, "%s is not UTF-8 at byte %zu; save it as UTF-8", path, valid);
    if (ok) {
        size_t mark = strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
        *source = json_stringn(text + mark, file.size - mark);
        ok = *source || hr_no_memory(err);
    }
    hr_buf_free(&file);
    return ok;
}

// A missing file reads as an empty object.
static bool load_optional(const char *folder, const char *name, json_t **object, hr_error *err) {
    hr_path path = hr_path_join(folder, name);
    if (hr_file_exists(path.text))
        return hr_json_load(path.text, object, err);
    *object = json_object();
    return *object || hr_no_memory(err);
}

static bool add_template_file(json_t *templates, const char *name, const char *folder,
                              const char *file, hr_error *err) {
    hr_path path = hr_path_join(folder, file);
    json_t *source;
    return !hr_file_exists(path.text) ||
           (hr_chat_read_template(path.text, &source, err) &&
            (json_object_set_new(templates, name, source) == 0 || hr_no_memory(err)));
}

static bool add_templates(json_t *config, const char *folder, hr_error *err) {
    json_t *files = json_object(), *legacy = NULL;
    json_t *chosen = json_object_get(config, "chat_template");
    bool ok = add_template_file(files, "default", folder, "chat_template.jinja", err) &&
              add_template_file(files, "tool_use", folder,
                                "additional_chat_templates/tool_use.jinja", err);
    if (json_object_size(files)) {
        chosen = files;
    } else if (ok && (!chosen || json_is_null(chosen))) {
        ok = load_optional(folder, "chat_template.json", &legacy, err);
        chosen = json_object_get(legacy, "chat_template");
    }
    if (ok && chosen && json_object_set(config, "chat_template", chosen) != 0)
        ok = hr_no_memory(err);
    json_decref(files);
    json_decref(legacy);
    return ok;
}

// transformers reads this older file only beside a config that does not list its added tokens.
static bool add_special_tokens_map(json_t *config, const char *folder, hr_error *err) {
    if (json_object_get(config, "added_tokens_decoder"))
        return true;
    json_t *map = NULL;
    return load_optional(folder, "special_tokens_map.json", &map, err) &&
           (json_object_update_new(config, map) == 0 || hr_no_memory(err));
}

static bool add_class(json_t *config, const char *folder, hr_error *err) {
    json_t *model_config = NULL;
    bool ok = load_optional(folder, "config.json", &model_config, err) &&
              (hr_recipe_choose_class(config, model_config) || hr_no_memory(err));
    json_decref(model_config);
    return ok;
}

bool hr_chat_read_folder(const char *folder, json_t **tokenizer, json_t **config, hr_error *err) {
    *tokenizer = *config = NULL;
    hr_path path = hr_path_join(folder, "tokenizer.json");
    if (!hr_file_exists(path.text))
        return hr_reject(err,
                         "%s is missing; copy it from the model's source, or write it with "
                         "transformers' tokenizer.save_pretrained",
                         path.text);
    if (load_optional(folder, "tokenizer_config.json", config, err) &&
        add_special_tokens_map(*config, folder, err) && add_class(*config, folder, err) &&
        add_templates(*config, folder, err) && hr_json_load(path.text, tokenizer, err))
        return true;
    json_decref(*config);
    *config = NULL;
    return false;
}
