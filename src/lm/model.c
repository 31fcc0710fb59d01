#include "lm/model.h"

#include "base/log.h"
#include "lm/blank.h"
#include "lm/layout.h"
#include "lm/names.h"
#include "lm/sharing.h"
#include "lm/tiles.h"
#include "nn/tiler.h"

#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

enum {
    FINGERPRINT_VALUES = 256, // of each tensor
    FINGERPRINT_RELEASES = 64,
    COMPARED_BYTES = 4 << 20, // between two releases
};

static bool keep_if(bool ok, hr_model **out) {
    if (!ok) {
        hr_model_close(*out);
        *out = NULL;
    }
    return ok;
}

bool hr_model_create(hr_model **out, const hr_lm_config *config, hr_type type, hr_error *err) {
    hr_model *model = *out = calloc(1, sizeof *model);
    if (!model)
        return hr_no_memory(err);
    model->config = *config;
    return keep_if(hr_model_lay_out(model, type, err), out);
}

// The same weights are another model under other delays.
static uint64_t first_fingerprint(const hr_lm_config *config) {
    const hr_pipeline *pipeline = &config->pipeline;
    int32_t settings[] = {config->layers, pipeline->dense_delay, pipeline->expert_delay,
                          pipeline->routes_early};
    return pipeline->on ? XXH3_64bits(settings, sizeof settings) : 0;
}

static bool check_source(hr_model *model, hr_error *err) {
    const hr_tiles *tiles = hr_tiles_of(&model->package);
    size_t count = model->weights.count;
    model->fingerprint = first_fingerprint(&model->config);
    for (size_t i = 0; i < count; i++) {
        hr_stored_tensor stored;
        if (!hr_weights_find(&model->weights, &model->weights.tensors[i], model->source, &stored,
                             err))
            return false;
        if (tiles)
            continue;
        float sample[2 + FINGERPRINT_VALUES] = {(float)stored.rows, (float)stored.cols};
        hr_stored_tensor_read(&stored, 0, 0, hr_min(stored.cols, FINGERPRINT_VALUES), sample + 2);
        model->fingerprint = XXH3_64bits_withSeed(sample, sizeof sample, model->fingerprint);
        // The system maps far more than the page that is read.
        if ((count - 1 - i) % (count / FINGERPRINT_RELEASES + 1) == 0)
            model->source->kind->release_pages(model->source);
    }
    if (tiles)
        model->fingerprint = hr_tiles_fingerprint(tiles);
    return true;
}

static bool same_tensor(const hr_stored_tensor *a, const hr_stored_tensor *b) {
    bool same = a->type == b->type && a->encoding == b->encoding && a->rows == b->rows &&
                a->cols == b->cols && a->size == b->size;
    for (size_t at = 0; same && at < a->size; at += COMPARED_BYTES) {
        size_t rest = a->size - at;
        same =
            memcmp(a->data + at, b->data + at, rest < COMPARED_BYTES ? rest : COMPARED_BYTES) == 0;
        a->source->kind->release_pages(a->source);
    }
    return same;
}

// Whatever the config says, transformers keeps a stored head that differs from the embedding.
static bool untie_if_stored_apart(hr_model *model, hr_error *err) {
    const hr_module_names *names = model->config.family->names;
    hr_source *source = model->source;
    char name[64];
    snprintf(name, sizeof name, "%s%s.weight", names->prefix, names->embedding);
    hr_tensor_name head_name = hr_stored_name(source, "lm_head.weight");
    hr_tensor_name table_name = hr_stored_name(source, name);
    if (!model->config.tied || !source->kind->has(source, head_name.text) ||
        !source->kind->has(source, table_name.text))
        return true;
    hr_stored_tensor head, table;
    if (!source->kind->get(source, head_name.text, &head, err) ||
        !source->kind->get(source, table_name.text, &table, err))
        return false;
    model->config.tied = same_tensor(&head, &table);
    return true;
}

// Rounding twice would lose quality, and widening would only cost memory.
static bool keep_if_quantised(const hr_model *model, hr_type *type, hr_error *err) {
    if (*type == HR_AS_STORED)
        return true;
    hr_model *stored = calloc(1, sizeof *stored);
    if (!stored)
        return hr_no_memory(err);
    stored->config = model->config;
    stored->source = model->source;
    bool ok = hr_model_lay_out(stored, HR_AS_STORED, err);
    if (ok && hr_is_quantized(hr_model_type(stored))) {
        if (*type != hr_model_type(stored))
            hr_log("%s is quantised already, so it stays %s and does not become %s",
                   model->package.path.text, hr_types[hr_model_type(stored)].name,
                   hr_types[*type].name);
        *type = HR_AS_STORED;
    }
    hr_model_close(stored);
    return ok;
}

bool hr_model_open(hr_model **out, const char *name, hr_type type, hr_error *err) {
    hr_model *model = *out = calloc(1, sizeof *model);
    if (!model)
        return hr_no_memory(err);
    bool ok = hr_package_open(&model->package, name, err) &&
              (hr_lm_config_parse(&model->config, model->package.config, err) ||
               hr_fail_in(err, "%s", model->package.path.text));
    model->source = model->package.source;
    return keep_if(ok && untie_if_stored_apart(model, err) &&
                       keep_if_quantised(model, &type, err) && hr_model_lay_out(model, type, err) &&
                       check_source(model, err),
                   out);
}

bool hr_model_open_blank(hr_model **out, const char *folder, uint64_t seed, hr_error *err) {
    hr_model *model = *out = calloc(1, sizeof *model);
    if (!model)
        return hr_no_memory(err);
    model->seed = seed;
    bool ok = hr_package_open_blank(&model->package, folder, err) &&
              hr_lm_config_parse(&model->config, model->package.config, err) &&
              hr_model_lay_out(model, HR_F32, err);
    model->fingerprint = first_fingerprint(&model->config);
    for (size_t i = 0; ok && i < model->weights.count; i++) {
        int32_t shape[] = {model->weights.tensors[i].rows, model->weights.tensors[i].cols};
        model->fingerprint = XXH3_64bits_withSeed(shape, sizeof shape, model->fingerprint);
    }
    return keep_if(ok, out);
}

bool hr_model_verify(const hr_model *model, hr_team *team, hr_error *err) {
    const hr_tiles *tiles = hr_tiles_of(&model->package);
    return !tiles || hr_tiles_verify(tiles, team, NULL, false, err);
}

// A mapping is shared between processes; a copy gets huge pages.
static bool choose_mapping(bool *map, hr_error *err) {
    const char *choice = getenv("HEADRACE_TILES");
    *map = !choice || !*choice || strcmp(choice, "map") == 0;
    return *map || strcmp(choice, "copy") == 0 ||
           hr_reject(err, "HEADRACE_TILES is '%s', but must be map or copy", choice);
}

static bool fill(hr_model *model, hr_team *team, hr_error *err) {
    hr_weights *weights = &model->weights;
    if (!model->source)
        return hr_weights_allocate(weights, err) && hr_blank_fill(model, team, err);
    const hr_tiles *tiles = hr_tiles_of(&model->package);
    const uint8_t *image = tiles ? hr_tiles_image(tiles, weights) : NULL;
    if (!image)
        return hr_model_verify(model, team, err) && hr_weights_allocate(weights, err) &&
               hr_tile_all(weights, weights->data, model->source, team, err);
    bool map;
    if (!choose_mapping(&map, err))
        return false;
    if (!map || model->writable)
        return hr_weights_allocate(weights, err) &&
               hr_tiles_verify(tiles, team, weights->data, false, err);
    weights->data = (uint8_t *)image;
    return hr_tiles_verify(tiles, team, NULL, true, err);
}

bool hr_model_load(hr_model *model, hr_team *team, hr_error *err) {
    return model->sharing ? hr_sharing_load(model, fill, team, err) : fill(model, team, err);
}

bool hr_model_stream(const hr_model *model, hr_team *team, hr_piece_fn *take, void *taker,
                     hr_error *err) {
    if (!model->source)
        return hr_blank_stream(model, team, take, taker, err);
    return hr_model_verify(model, team, err) &&
           hr_tile_pieces(&model->weights, model->source, team, take, taker, err);
}

void hr_model_close(hr_model *model) {
    if (!model || (model->sharing && !hr_sharing_leave(model)))
        return;
    hr_package_close(&model->package);
    hr_weights_free(&model->weights);
    free(model->layers);
    free(model);
}

hr_type hr_model_type(const hr_model *model) {
    hr_type narrowest = HR_F32;
    for (size_t i = 0; i < model->weights.count; i++) {
        hr_type type = model->weights.tensors[i].type;
        if (hr_panel_bytes(type, HR_BLOCK) < hr_panel_bytes(narrowest, HR_BLOCK))
            narrowest = type;
    }
    return narrowest;
}

hr_type hr_model_cache_type(const hr_model *model) {
    return hr_is_quantized(hr_model_type(model)) ? HR_F16 : HR_F32;
}
