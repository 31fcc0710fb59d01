#include "nn/safetensors.h"

#include "base/bounded.h"

#include <stdlib.h>

enum { MAX_SHARDS = 1024 };

typedef struct {
    char *name;
    hr_mapping mapping; // {0} if the bytes are the caller's
    const uint8_t *data;
    size_t size; // of the data, after the header
    json_t *header;
} shard;

struct hr_safetensors {
    hr_source source;
    char *name;
    shard *shards;
    size_t count, capacity;
    json_t *shard_of; // tensor name to index in `shards`
    json_t *read;     // the set of tensors that were got
};

static const hr_source_kind kind;

static bool read_range(const json_t *entry, size_t *start, size_t *end) {
    json_int_t first = 0, last = 0;
    bool ok = json_unpack((json_t *)entry, "{s:[II!]}", "data_offsets", &first, &last) == 0;
    *start = (size_t)first;
    *end = (size_t)last;
    return ok && first >= 0 && first <= last;
}

static bool read_header(hr_safetensors *file, shard *part, const uint8_t *bytes, size_t size,
                        hr_error *err) {
    static const char pointer[] = "version https://git-lfs";
    if (size >= sizeof pointer && memcmp(bytes, pointer, sizeof pointer - 1) == 0)
        return hr_reject(err, "%s is a Git LFS pointer, not the weights; run `git lfs pull`",
                         part->name);
    uint64_t length = 0;
    if (size >= sizeof length)
        memcpy(&length, bytes, sizeof length);
    if (size < sizeof length || length > size - sizeof length)
        return hr_reject(err,
                         "%s is cut off or is not safetensors: its %zu bytes do not hold its "
                         "header; delete it and download or copy it again",
                         part->name, size);
    if (length > (size_t)HR_MAX_JSON_MIB << 20)
        return hr_reject(err,
                         "%s has a header of %zu bytes, but the most is %d MiB; delete it and "
                         "download or copy it again",
                         part->name, (size_t)length, HR_MAX_JSON_MIB);
    const char *text = (const char *)bytes + sizeof length;
    if (!hr_json_check_bounded(text, length, HR_MAX_PARSED_MIB, err))
        return hr_reject(err, "%s has a header that is %s", part->name, err->message);
    if (!hr_json_parse(text, length, &part->header, err) || !json_is_object(part->header))
        return hr_reject(err, "%s has a damaged header; delete it and download or copy it again",
                         part->name);
    part->data = bytes + sizeof length + length;
    part->size = size - sizeof length - length;

    const char *name;
    json_t *entry;
    json_object_foreach(part->header, name, entry) {
        size_t start, end;
        if (strcmp(name, "__metadata__") == 0)
            continue;
        if (!read_range(entry, &start, &end))
            return hr_reject(err, "%s: the offsets of tensor %s are damaged", part->name, name);
        if (end > part->size)
            return hr_reject(err,
                             "%s is cut off: tensor %s ends %zu bytes past its end; delete it and "
                             "download or copy it again",
                             part->name, name, end - part->size);
        if (json_object_set_new(file->shard_of, name, json_integer(part - file->shards)) != 0)
            return hr_no_memory(err);
    }
    return true;
}

static shard *add_shard(hr_safetensors *file, const char *name) {
    if (!hr_grow(&file->shards, &file->capacity, file->count + 1, sizeof *file->shards))
        return NULL;
    shard *part = &file->shards[file->count++];
    *part = (shard){.name = strdup(name)};
    return part->name ? part : NULL;
}

static bool add_file(hr_safetensors *file, const char *path, hr_error *err) {
    // An index mostly names the last one again.
    for (size_t i = file->count; i > 0; i--)
        if (strcmp(file->shards[i - 1].name, path) == 0)
            return true;
    if (file->count == MAX_SHARDS)
        return hr_reject(err, "%s lists more than %d files; save the model in larger shards",
                         file->name, MAX_SHARDS);
    shard *part = add_shard(file, path);
    if (!part)
        return hr_no_memory(err);
    return hr_file_map(path, &part->mapping, err) &&
           read_header(file, part, part->mapping.data, part->mapping.size, err);
}

static bool create(hr_safetensors **out, const char *name, hr_error *err) {
    hr_safetensors *file = *out = calloc(1, sizeof *file);
    if (!file)
        return hr_no_memory(err);
    *file =
        (hr_safetensors){.name = strdup(name), .shard_of = json_object(), .read = json_object()};
    file->source = (hr_source){&kind, file->name};
    return (file->name && file->shard_of && file->read) || hr_no_memory(err);
}

static bool keep_if(bool ok, hr_safetensors **out) {
    if (!ok) {
        hr_safetensors_close(*out);
        *out = NULL;
    }
    return ok;
}

bool hr_safetensors_open(hr_safetensors **out, const char *path, hr_error *err) {
    return keep_if(create(out, path, err) && add_file(*out, path, err), out);
}

static bool add_indexed(hr_safetensors *file, const char *folder, hr_error *err) {
    json_t *index;
    if (!hr_json_load(file->name, &index, err))
        return false;
    json_t *map = json_object_get(index, "weight_map"), *value;
    bool ok = json_object_size(map) > 0 || hr_reject(err, "%s has no weight_map", file->name);
    const char *tensor;
    json_object_foreach(map, tensor, value) {
        const char *name = json_string_value(value);
        if (ok && (!name || name[0] == '/' || strstr(name, "..")))
            ok = hr_reject(err, "%s: tensor %s must be in a file inside the model's folder",
                           file->name, tensor);
        ok = ok && add_file(file, hr_path_join(folder, name).text, err);
    }
    json_decref(index);
    return ok;
}

bool hr_safetensors_open_model(hr_safetensors **out, const char *folder, hr_error *err) {
    hr_path single = hr_path_join(folder, "model.safetensors");
    hr_path index = hr_path_join(folder, "model.safetensors.index.json");
    *out = NULL;
    if (hr_file_exists(single.text))
        return hr_safetensors_open(out, single.text, err);
    if (!hr_file_exists(index.text))
        return hr_reject(err,
                         "%s has no model.safetensors or model.safetensors.index.json; load the "
                         "model in transformers and write it with save_pretrained, or make weights "
                         "with `task: pretrain`",
                         folder);
    return keep_if(create(out, index.text, err) && add_indexed(*out, folder, err), out);
}

bool hr_safetensors_open_bytes(hr_safetensors **out, const void *bytes, size_t size,
                               const char *name, hr_error *err) {
    if (!create(out, name, err))
        return keep_if(false, out);
    shard *part = add_shard(*out, name);
    return keep_if(part ? read_header(*out, part, bytes, size, err) : hr_no_memory(err), out);
}

void hr_safetensors_close(hr_safetensors *file) {
    if (!file)
        return;
    for (size_t i = 0; i < file->count; i++) {
        hr_file_unmap(&file->shards[i].mapping);
        json_decref(file->shards[i].header);
        free(file->shards[i].name);
    }
    json_decref(file->shard_of);
    json_decref(file->read);
    free(file->shards);
    free(file->name);
    free(file);
}

bool hr_safetensors_has(const hr_safetensors *file, const char *name) {
    return json_object_get(file->shard_of, name) != NULL;
}

static bool read_type(const char *text, hr_type *type) {
    static const char *const names[] = {[HR_F32] = "F32", [HR_F16] = "F16", [HR_BF16] = "BF16"};
    for (size_t i = 0; text && i < HR_COUNT(names); i++) {
        *type = (hr_type)i;
        if (strcmp(text, names[i]) == 0)
            return true;
    }
    return false;
}

static size_t value_bytes(hr_type type) {
    return hr_types[type].block_bytes / HR_PANEL;
}

bool hr_safetensors_get(hr_safetensors *file, const char *name, hr_stored_tensor *tensor,
                        hr_error *err) {
    if (!hr_safetensors_has(file, name))
        return hr_reject(err, "%s has no tensor %s; the weights do not belong with the config",
                         file->name, name);
    const shard *part = &file->shards[json_integer_value(json_object_get(file->shard_of, name))];
    const json_t *entry = json_object_get(part->header, name);
    const char *dtype = hr_json_string_at(entry, "dtype");
    if (!read_type(dtype, &tensor->type))
        return hr_reject(err,
                         "%s: tensor %s has type %s; only F32, F16 and BF16 are supported, so use "
                         "the model's unquantised weights",
                         part->name, name, dtype ? dtype : "(none)");
    const json_t *shape = json_object_get(entry, "shape");
    size_t rank = json_array_size(shape), start, end;
    json_int_t rows = 1;
    for (size_t i = 0; i + 1 < rank; i++) {
        json_int_t size = json_integer_value(json_array_get(shape, i));
        rows *= size > 0 && size <= INT32_MAX && rows <= INT32_MAX ? size : 0;
    }
    json_int_t cols = json_integer_value(json_array_get(shape, rank - 1));
    read_range(entry, &start, &end);
    if (rank > 3 || rows < 1 || rows > INT32_MAX || cols < 1 || cols > INT32_MAX ||
        (size_t)rows * (size_t)cols * value_bytes(tensor->type) != end - start)
        return hr_reject(err, "%s: tensor %s is not a vector or matrix that fills its %zu bytes",
                         part->name, name, end - start);
    *tensor = (hr_stored_tensor){.source = &file->source,
                                 .type = tensor->type,
                                 .rank = (int)rank,
                                 .rows = (int)rows,
                                 .cols = (int)cols,
                                 .data = part->data + start,
                                 .size = end - start};
    return json_object_set(file->read, name, json_true()) == 0 || hr_no_memory(err);
}

const char *hr_safetensors_unread(const hr_safetensors *file) {
    const char *name;
    json_t *unused;
    json_object_foreach(file->shard_of, name, unused) {
        if (!json_object_get(file->read, name))
            return name;
    }
    return NULL;
}

const char *hr_safetensors_metadata(const hr_safetensors *file, const char *key) {
    return hr_json_string_at(json_object_get(file->shards[0].header, "__metadata__"), key);
}

static void release_pages(const hr_source *source) {
    const hr_safetensors *file = (const hr_safetensors *)source;
    for (size_t i = 0; i < file->count; i++)
        if (file->shards[i].mapping.data)
            hr_file_release_pages(&file->shards[i].mapping);
}

static inline uint16_t load_16(const uint8_t *bytes, int index) {
    uint16_t value;
    memcpy(&value, bytes + index * sizeof value, sizeof value);
    return value;
}

static void read_values(const hr_stored_tensor *tensor, int row, int first, int count, float *out) {
    const uint8_t *in =
        tensor->data + ((size_t)row * tensor->cols + first) * value_bytes(tensor->type);
    if (tensor->type == HR_F32)
        memcpy(out, in, count * sizeof *out);
    else if (tensor->type == HR_BF16)
        for (int i = 0; i < count; i++)
            out[i] = hr_bf16_to_float(load_16(in, i));
    else
        for (int i = 0; i < count; i++)
            out[i] = hr_f16_to_float(load_16(in, i));
}

static bool has(const hr_source *source, const char *name) {
    return hr_safetensors_has((const hr_safetensors *)source, name);
}

static bool get(hr_source *source, const char *name, hr_stored_tensor *tensor, hr_error *err) {
    return hr_safetensors_get((hr_safetensors *)source, name, tensor, err);
}

static void close_source(hr_source *source) {
    hr_safetensors_close((hr_safetensors *)source);
}

static const hr_source_kind kind = {has, get, read_values, NULL, release_pages, close_source};

hr_source *hr_safetensors_source(hr_safetensors *file) {
    return &file->source;
}
