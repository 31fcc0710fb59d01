#include "lm/gguf/export.h"

#include "base/log.h"
#include "lm/gguf/architecture.h"
#include "lm/gguf/modelfile.h"
#include "lm/gguf/tokenizer.h"
#include "nn/matmul.h"

#include <stdlib.h>

// Where a tensor of the file gets its values.
typedef struct {
    int tensor; // of the model, or HR_NO_TENSOR for the rope's divisors; of a stack, the first
    hr_gguf_place place;
} origin;

typedef struct {
    const hr_gguf_contents *contents;
    json_t *metadata;
    hr_gguf_tensor *tensors;
    origin *origins;
    size_t count;
    float divisors[HR_MAX_HEAD_DIM / 2];
    float *row;
} plan;

// As llama-quantize does, this leaves vectors, routers and learned positions unrounded.
static hr_type type_of(const plan *self, const hr_tensor *tensor, const hr_gguf_place *place) {
    if (!tensor->rows || strstr(place->name, "position_embd") ||
        strstr(place->name, "ffn_gate_inp"))
        return HR_F32;
    hr_type asked = self->contents->type;
    return tensor->cols % hr_types[asked].block_cols ? HR_F16 : asked;
}

static void add_tensor(plan *self, const hr_tensor *tensor, origin from) {
    hr_gguf_tensor *entry = &self->tensors[self->count];
    *entry = (hr_gguf_tensor){.type = hr_gguf_type_of(type_of(self, tensor, &from.place)),
                              .rank = tensor->rows ? 2 : 1,
                              .dims = {tensor->cols, hr_max(1, tensor->rows), 1, 1}};
    if (from.place.expert == 0) {
        entry->rank = 3;
        entry->dims[2] = tensor->depth;
    }
    memcpy(entry->name, from.place.name, sizeof entry->name);
    self->origins[self->count++] = from;
}

static bool plan_tensors(plan *self, bool divided, hr_error *err) {
    const hr_model *model = self->contents->model;
    self->tensors = calloc(model->weights.count + 1, sizeof *self->tensors);
    self->origins = calloc(model->weights.count + 1, sizeof *self->origins);
    if (!self->tensors || !self->origins)
        return hr_no_memory(err);
    if (divided)
        add_tensor(self, &(hr_tensor){.cols = model->config.shape.head_dim / 2},
                   (origin){HR_NO_TENSOR, {.name = HR_GGUF_ROPE_DIVISORS, .expert = -1}});
    int widest = 1;
    for (size_t i = 0; i < model->weights.count; i++) {
        const hr_tensor *tensor = &model->weights.tensors[i];
        origin from = {.tensor = (int)i};
        if (!hr_gguf_place_find(&model->config, tensor->name, &from.place))
            return hr_fail(err, "GGUF has no name for tensor %s", tensor->name);
        if (from.place.expert <= 0)
            add_tensor(self, tensor, from);
        widest = hr_max(widest, tensor->cols);
    }
    self->row = malloc(widest * sizeof *self->row);
    return self->row || hr_no_memory(err);
}

static void read_vector(const plan *self, const origin *from) {
    const hr_weights *weights = &self->contents->model->weights;
    const hr_tensor *tensor = &weights->tensors[from->tensor];
    const float *values = (const float *)(weights->data + tensor->offset);
    for (int i = 0; i < tensor->cols; i++)
        self->row[hr_gguf_file_row(i, from->place.head_dim)] = values[i] + from->place.plus_one;
}

static void read_matrix_row(const plan *self, const origin *from, size_t file_row) {
    const hr_weights *weights = &self->contents->model->weights;
    size_t rows = (size_t)weights->tensors[from->tensor].rows;
    int tensor = from->tensor + (int)(file_row / rows) * HR_EXPERT_TENSORS;
    int row = hr_gguf_model_row((int)(file_row % rows), from->place.head_dim);
    hr_matrix matrix = hr_tensor_matrix(&weights->tensors[tensor], weights->data);
    hr_matrix_read_row(&matrix, row, self->row);
    if (self->contents->adapter)
        hr_adapter_merge_row(self->contents->adapter, tensor, row, self->row);
}

static void write_row(void *context, size_t index, size_t row, uint8_t *out) {
    const plan *self = context;
    const hr_gguf_tensor *entry = &self->tensors[index];
    const origin *from = &self->origins[index];
    if (entry->rank > 1)
        read_matrix_row(self, from, row);
    else if (from->tensor != HR_NO_TENSOR)
        read_vector(self, from);
    entry->type->encode(from->tensor == HR_NO_TENSOR ? self->divisors : self->row,
                        entry->dims[0] / entry->type->block_cols, out);
}

// JSON is Jinja too, but for its null.
static void put_literal(hr_buf *out, const json_t *value) {
    hr_buf text = {0};
    hr_json_append(&text, value);
    bool quoted = false;
    for (const char *at = hr_buf_text(&text); *at; at++) {
        if (!quoted && strncmp(at, "null", 4) == 0) {
            hr_buf_puts(out, "none");
            at += 3;
            continue;
        }
        quoted ^= *at == '"';
        if (*at == '\\')
            hr_buf_putc(out, *at++);
        hr_buf_putc(out, *at);
        // Two closing braces in a row would end the tag for llama.cpp.
        if (!quoted && *at == '}')
            hr_buf_putc(out, ' ');
    }
    out->failed |= text.failed;
    hr_buf_free(&text);
}

// Other engines would otherwise render with their own values, such as enable_thinking.
static bool set_template_args(json_t *template, const json_t *args, hr_error *err) {
    if (!template)
        return true;
    hr_buf text = {0};
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)args, name, value) {
        hr_buf_printf(&text, "{%% set %s = ", name);
        put_literal(&text, value);
        hr_buf_puts(&text, " %}\n");
    }
    hr_buf_puts(&text, json_string_value(template));
    bool ok = !text.failed && json_string_set(template, hr_buf_text(&text)) == 0;
    hr_buf_free(&text);
    return ok || hr_no_memory(err);
}

// A key that only repeats the first is free too.
static bool add_stop_token(json_t *metadata, int32_t id, hr_error *err) {
    const json_t *first = json_object_get(metadata, hr_gguf_stop_keys[0]);
    const char *free_key = NULL;
    for (size_t i = 0; i < HR_COUNT(hr_gguf_stop_keys); i++) {
        const json_t *named = json_object_get(metadata, hr_gguf_stop_keys[i]);
        if (named && json_integer_value(named) == id)
            return true;
        if (!free_key && (!named || (i > 0 && json_equal(named, first))))
            free_key = hr_gguf_stop_keys[i];
    }
    if (!free_key)
        hr_log("GGUF has room for three stop tokens, so only the Modelfile has token %d", id);
    return !free_key || json_object_set_new(metadata, free_key, json_integer(id)) == 0 ||
           hr_no_memory(err);
}

static bool plan_text(plan *self, hr_error *err) {
    static const char *const templates[] = {"tokenizer.chat_template",
                                            "tokenizer.chat_template.tool_use"};
    const hr_gguf_contents *contents = self->contents;
    int vocab = contents->model->config.vocab;
    bool ok = hr_gguf_write_tokenizer(self->metadata, contents->chat, vocab, err);
    for (size_t i = 0; ok && i < HR_COUNT(templates); i++)
        ok = set_template_args(json_object_get(self->metadata, templates[i]),
                               contents->template_args, err);
    for (int i = 0; ok && i < contents->stop.count; i++)
        ok = contents->stop.ids[i] >= vocab ||
             add_stop_token(self->metadata, contents->stop.ids[i], err);
    return ok;
}

static bool write_modelfile(const plan *self, const char *path, hr_error *err) {
    const json_t *adds_bos = json_object_get(self->metadata, "tokenizer.ggml.add_bos_token");
    hr_modelfile modelfile = {.gguf = path,
                              .chat = self->contents->chat,
                              .adds_bos = json_is_true(adds_bos),
                              .stop = self->contents->stop,
                              .temperature = self->contents->temperature};
    hr_path written;
    if (!hr_modelfile_save(&modelfile, &written, err))
        return false;
    hr_log("Ollama's Modelfile is %s", written.text);
    return true;
}

bool hr_gguf_export(const hr_gguf_contents *contents, const char *path, hr_error *err) {
    static const int file_types[HR_TYPE_COUNT] = {[HR_F16] = 1, [HR_Q8] = 7, [HR_BF16] = 32};
    plan self = {.contents = contents,
                 .metadata =
                     json_pack("{s:s,s:i,s:i}", "general.type", "model", "general.file_type",
                               file_types[contents->type], "general.quantization_version", 2)};
    bool divided = false;
    bool ok = hr_modelfile_check_path(path, err) &&
              hr_gguf_write_config(self.metadata, &contents->model->config, self.divisors, &divided,
                                   err) &&
              plan_text(&self, err) && plan_tensors(&self, divided, err) &&
              hr_folder_make(hr_path_parent(path).text, err) &&
              hr_gguf_write(path, self.metadata, self.tensors, self.count, write_row, &self, err) &&
              write_modelfile(&self, path, err);
    json_decref(self.metadata);
    free(self.tensors);
    free(self.origins);
    free(self.row);
    return ok;
}
