#include "lm/package.h"

#include "lm/config.h"
#include "lm/gguf/import.h"
#include "lm/hub.h"
#include "lm/tiles.h"
#include "nn/safetensors.h"
#include "text/chat_files.h"

#include <strings.h>

typedef struct {
    const char *name; // also the extension
    const char *magic;
    hr_package_reader *read;
} file_format;

static const file_format formats[] = {
    {"tiles", HR_TILES_MAGIC, hr_tiles_read_package},
    {"gguf", "GGUF", hr_gguf_read_package},
};

static bool starts_with(const char *path, const char *magic) {
    hr_mapping file;
    hr_error ignored;
    bool found = hr_file_map(path, &file, &ignored) && file.size >= strlen(magic) &&
                 memcmp(file.data, magic, strlen(magic)) == 0;
    hr_file_unmap(&file);
    return found;
}

// NULL for a folder or a hub id. Caches keep files under their hashes, with no extension.
static const file_format *format_of(const char *model) {
    if (hr_folder_exists(model))
        return NULL;
    for (size_t i = 0; i < HR_COUNT(formats); i++)
        if (starts_with(model, formats[i].magic))
            return &formats[i];
    const char *dot = strrchr(model, '.');
    for (size_t i = 0; dot && i < HR_COUNT(formats); i++)
        if (strcasecmp(dot + 1, formats[i].name) == 0)
            return &formats[i];
    return NULL;
}

static bool read_folder_tokenizer(const hr_package *package, json_t **tokenizer, json_t **config,
                                  hr_error *err) {
    return hr_chat_read_folder(package->path.text, tokenizer, config, err);
}

static bool add_generation_stops(hr_package *package, hr_stop_set *stop, hr_error *err) {
    hr_path path = hr_path_join(package->path.text, "generation_config.json");
    json_t *generation;
    if (!hr_file_exists(path.text))
        return true;
    if (!hr_json_load(path.text, &generation, err))
        return false;
    hr_stop_set_read(stop, generation);
    json_decref(generation);
    return json_object_set_new(package->config, "eos_token_id",
                               hr_json_integers(stop->ids, (size_t)stop->count)) == 0 ||
           hr_no_memory(err);
}

static bool read_config(hr_package *package, hr_lm_config *config, hr_error *err) {
    hr_path path = hr_path_join(package->path.text, "config.json");
    package->read_tokenizer = read_folder_tokenizer;
    return hr_json_load(path.text, &package->config, err) &&
           (hr_lm_config_parse(config, package->config, err) || hr_fail_in(err, "%s", path.text));
}

static bool read_folder(hr_package *package, const char *model, hr_error *err) {
    hr_lm_config config;
    hr_safetensors *file;
    if (!hr_hub_resolve(model, HR_HUB_CONFIG, &package->path, err) ||
        !read_config(package, &config, err) ||
        !hr_hub_resolve(model, HR_HUB_EVERYTHING, &package->path, err) ||
        !add_generation_stops(package, &config.stop, err) ||
        !hr_safetensors_open_model(&file, package->path.text, err))
        return false;
    package->source = hr_safetensors_source(file);
    return true;
}

bool hr_package_open(hr_package *package, const char *model, hr_error *err) {
    const file_format *format = format_of(model);
    *package = (hr_package){.format = format ? format->name : "safetensors",
                            .path = hr_path_format("%s", model)};
    return format ? format->read(package, err) : read_folder(package, model, err);
}

bool hr_package_open_blank(hr_package *package, const char *folder, hr_error *err) {
    *package = (hr_package){.format = "safetensors", .path = hr_path_format("%s", folder)};
    hr_lm_config config;
    return read_config(package, &config, err) && add_generation_stops(package, &config.stop, err);
}

void hr_package_close(hr_package *package) {
    if (package->source)
        package->source->kind->close(package->source);
    json_decref(package->config);
    package->source = NULL;
    package->config = NULL;
}

bool hr_package_chat(const hr_package *package, hr_chat **out, const hr_chat_options *options,
                     hr_error *err) {
    json_t *tokenizer, *config;
    *out = NULL;
    if (hr_tiles_of(package))
        return hr_tiles_chat(hr_tiles_of(package), out, options, err);
    if (!package->read_tokenizer(package, &tokenizer, &config, err))
        return false;
    bool ok = hr_chat_open(out, tokenizer, config, options, err);
    json_decref(tokenizer);
    json_decref(config);
    return ok || hr_fail_in(err, "%s", package->path.text);
}

bool hr_package_load_chat(hr_chat **out, const char *model, const hr_chat_options *options,
                          hr_error *err) {
    *out = NULL;
    const file_format *format = format_of(model);
    if (format && format->read == hr_gguf_read_package)
        return hr_gguf_load_chat(out, model, options, err);
    if (!format) {
        hr_path folder;
        return hr_hub_resolve(model, HR_HUB_TOKENIZER, &folder, err) &&
               hr_chat_load(out, folder.text, options, err);
    }
    hr_package package;
    bool ok = hr_package_open(&package, model, err) && hr_package_chat(&package, out, options, err);
    hr_package_close(&package);
    return ok;
}
