#include "lm/gguf/import.h"

#include "base/log.h"
#include "lm/gguf/architecture.h"
#include "lm/gguf/tokenizer.h"
#include "lm/model.h"

#include <stdatomic.h>
#include <stdlib.h>

typedef struct {
    hr_source source;
    hr_gguf file;
    hr_lm_config config;
} gguf_source;

// A stored tensor's `encoding` is its index in the file, and its `detail` is this or the head_dim
// of its place.
enum { PLUS_ONE = -1 };

static const gguf_source *gguf_of(const hr_source *source) {
    return (const gguf_source *)source;
}

static const hr_gguf_tensor *entry_of(const hr_stored_tensor *tensor) {
    return &gguf_of(tensor->source)->file.tensors[tensor->encoding];
}

static bool has(const hr_source *source, const char *name) {
    hr_gguf_place place;
    return hr_gguf_place_find(&gguf_of(source)->config, name, &place) &&
           hr_gguf_find(&gguf_of(source)->file, place.name);
}

static bool get(hr_source *source, const char *name, hr_stored_tensor *tensor, hr_error *err) {
    const gguf_source *self = gguf_of(source);
    hr_gguf_place place;
    bool known = hr_gguf_place_find(&self->config, name, &place);
    const hr_gguf_tensor *entry = known ? hr_gguf_find(&self->file, place.name) : NULL;
    if (!entry)
        return hr_reject(err, "%s has no tensor %s, which its metadata calls for; convert it again",
                         source->name, known ? place.name : name);
    int matrices = place.expert < 0 ? 1 : self->config.mixture.count;
    if (entry->dims[2] != matrices || entry->dims[3] != 1 || place.expert >= matrices)
        return hr_reject(err, "%s: tensor %s is not a stack of %d, as its metadata calls for",
                         source->name, entry->name, matrices);
    size_t size = entry->dims[1] * hr_gguf_row_bytes(entry);
    *tensor = (hr_stored_tensor){.source = source,
                                 .type = entry->type->tiles,
                                 .rank = hr_min(entry->rank, 2),
                                 .rows = entry->dims[1],
                                 .cols = entry->dims[0],
                                 .data = entry->data + hr_max(place.expert, 0) * size,
                                 .size = size,
                                 .encoding = (int)(entry - self->file.tensors),
                                 .detail = place.plus_one ? PLUS_ONE : place.head_dim,
                                 .upright = true};
    return true;
}

static const uint8_t *row_of(const hr_stored_tensor *tensor, int row) {
    int stored = hr_gguf_file_row(row, hr_max(tensor->detail, 0));
    return tensor->data + stored * hr_gguf_row_bytes(entry_of(tensor));
}

static void read_values(const hr_stored_tensor *tensor, int row, int first, int count, float *out) {
    const hr_gguf_type *type = entry_of(tensor)->type;
    if (tensor->rows == 1 && tensor->detail > 0) // a bias, in the order of its matrix's rows
        for (int i = 0; i < count; i++)
            hr_gguf_decode(type, tensor->data, hr_gguf_file_row(first + i, tensor->detail), 1,
                           out + i);
    else
        hr_gguf_decode(type, row_of(tensor, row), first, count, out);
    for (int i = 0; tensor->detail == PLUS_ONE && i < count; i++)
        out[i] -= 1;
}

static bool pack(const hr_stored_tensor *tensor, int first_row, int count, void *panel) {
    const hr_gguf_type *type = entry_of(tensor)->type;
    for (int row = 0; type->repack && row < count; row++)
        type->repack(row_of(tensor, first_row + row), tensor->cols / type->block_cols, panel, row);
    return type->repack;
}

static void release_pages(const hr_source *source) {
    hr_file_release_pages(&gguf_of(source)->file.mapping);
}

static void close_source(hr_source *source) {
    hr_gguf_close(&((gguf_source *)source)->file);
    free(source);
}

static const hr_source_kind gguf_kind = {.has = has,
                                         .get = get,
                                         .read = read_values,
                                         .pack = pack,
                                         .release_pages = release_pages,
                                         .close = close_source};

static bool read_tokenizer(const hr_package *package, json_t **tokenizer, json_t **config,
                           hr_error *err) {
    *tokenizer = *config = NULL;
    return hr_gguf_read_tokenizer(gguf_of(package->source)->file.metadata, tokenizer, config,
                                  err) ||
           hr_fail_in(err, "%s", package->path.text);
}

static bool refuse_parts(const hr_gguf *file, hr_error *err) {
    json_int_t parts = json_integer_value(json_object_get(file->metadata, "split.count"));
    if (parts > 1)
        return hr_reject(err,
                         "split.count is %lld, but split files are not supported; join them with "
                         "`llama-gguf-split --merge FIRST OUT.gguf`",
                         parts);
    const char *type = hr_json_string_at(file->metadata, "general.type");
    return !type || strcmp(type, "model") == 0 ||
           hr_reject(err, "general.type is %.60s, but must be model", type);
}

// A tensor that the family has no use for, such as a shared expert, would be silently left out.
static bool refuse_unused(const gguf_source *self, hr_error *err) {
    const hr_gguf *file = &self->file;
    hr_model *model;
    if (!hr_model_create(&model, &self->config, HR_F32, err))
        return false;
    bool *used = calloc(file->tensor_count, sizeof *used), ok = used || hr_no_memory(err);
    for (size_t i = 0; ok && i < model->weights.count; i++) {
        hr_gguf_place place;
        hr_gguf_place_find(&self->config, model->weights.tensors[i].name, &place);
        const hr_gguf_tensor *entry = hr_gguf_find(file, place.name);
        if (entry)
            used[entry - file->tensors] = true;
    }
    for (size_t i = 0; ok && i < file->tensor_count; i++) {
        const char *name = file->tensors[i].name;
        if (!used[i] && !(self->config.rotary && strcmp(name, HR_GGUF_ROPE_DIVISORS) == 0))
            ok = hr_reject(err,
                           "tensor %s has no place in a %s model of this metadata; choose a model "
                           "without it",
                           name, self->config.family->model_type);
    }
    free(used);
    hr_model_close(model);
    return ok;
}

// A run opens its model once for each role.
static void note_conversions(const hr_gguf *file) {
    static atomic_flag noted = ATOMIC_FLAG_INIT;
    hr_buf names = {0};
    size_t count = 0;
    for (size_t i = 0; i < file->tensor_count; i++) {
        const hr_gguf_type *type = file->tensors[i].type;
        if (type == hr_gguf_type_of(type->tiles))
            continue;
        if (!strstr(hr_buf_text(&names), type->name))
            hr_buf_printf(&names, "%s%s", count ? ", " : "", type->name);
        count++;
    }
    if (count && !atomic_flag_test_and_set(&noted))
        hr_log("%s: converting %s to q8 (%zu of %zu tensors), which takes more memory",
               file->path.text, hr_buf_text(&names), count, file->tensor_count);
    hr_buf_free(&names);
}

bool hr_gguf_read_package(hr_package *package, hr_error *err) {
    gguf_source *self = calloc(1, sizeof *self);
    if (!self)
        return hr_no_memory(err);
    self->source = (hr_source){&gguf_kind, self->file.path.text};
    package->source = &self->source;
    package->read_tokenizer = read_tokenizer;
    if (!hr_gguf_open(&self->file, package->path.text, err))
        return false;
    if (!refuse_parts(&self->file, err) ||
        !hr_gguf_read_config(&self->file, &package->config, err) ||
        !hr_lm_config_parse(&self->config, package->config, err) || !refuse_unused(self, err))
        return hr_fail_in(err, "%s", package->path.text);
    note_conversions(&self->file);
    return true;
}

bool hr_gguf_load_chat(hr_chat **out, const char *path, const hr_chat_options *options,
                       hr_error *err) {
    gguf_source self;
    hr_package package = {.path = hr_path_format("%s", path),
                          .source = &self.source,
                          .read_tokenizer = read_tokenizer};
    if (!hr_gguf_open(&self.file, path, err))
        return false;
    bool ok = hr_package_chat(&package, out, options, err);
    hr_gguf_close(&self.file);
    return ok;
}
