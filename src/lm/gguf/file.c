#include "lm/gguf/file.h"

#include "lm/gguf/format.h"

#include <inttypes.h>
#include <stdlib.h>

// A byte of an array grows some fifty times as JSON. The largest vocabularies have a million
// values.
enum { MAX_VALUES = 1 << 23, MAX_KEY = 65535, LEAST_TENSOR_BYTES = 32 };

#define AGAIN "; delete it and download or copy it again"

typedef struct {
    const uint8_t *at, *end;
    uint64_t values_left;
    hr_error *err;
} cursor;

static uint64_t bytes_left(const cursor *in) {
    return (uint64_t)(in->end - in->at);
}

static bool check_room(const cursor *in, uint64_t count, uint64_t item_bytes) {
    return count <= bytes_left(in) / item_bytes ||
           hr_reject(in->err, "the file is cut off or damaged: it ends within its header" AGAIN);
}

static bool take(cursor *in, void *out, size_t size) {
    if (!check_room(in, size, 1))
        return false;
    memcpy(out, in->at, size);
    in->at += size;
    return true;
}

static bool take_text(cursor *in, const char **text, uint64_t *size) {
    if (!take(in, size, sizeof *size) || !check_room(in, *size, 1))
        return false;
    *text = (const char *)in->at;
    in->at += *size;
    return true;
}

static bool take_kind(cursor *in, uint32_t *kind) {
    return take(in, kind, sizeof *kind) &&
           (*kind < HR_GGUF_KIND_COUNT ||
            hr_reject(in->err, "the file is damaged: no value has the type %u" AGAIN, *kind));
}

// The least that a value takes.
static const uint8_t kind_bytes[HR_GGUF_KIND_COUNT] = {1, 1, 2, 2, 4, 4, 4, 1, 8, 12, 8, 8, 8};

static json_t *number(uint32_t kind, uint64_t bits) {
    double wide;
    switch (kind) {
    case HR_GGUF_I8:
        return json_integer((int8_t)bits);
    case HR_GGUF_I16:
        return json_integer((int16_t)bits);
    case HR_GGUF_I32:
        return json_integer((int32_t)bits);
    case HR_GGUF_BOOL:
        return json_boolean(bits);
    case HR_GGUF_FLOAT:
        return hr_json_number(hr_float_from_bits((uint32_t)bits));
    case HR_GGUF_DOUBLE:
        memcpy(&wide, &bits, sizeof wide);
        return hr_json_number(wide);
    default:
        return kind == HR_GGUF_U64 && bits > INT64_MAX ? json_real((double)bits)
                                                       : json_integer((json_int_t)bits);
    }
}

static bool take_scalar(cursor *in, uint32_t kind, json_t **value) {
    const char *text = NULL;
    uint64_t bits = 0;
    if (kind == HR_GGUF_ARRAY)
        return hr_reject(in->err, "arrays of arrays are not supported");
    if (kind == HR_GGUF_STRING ? !take_text(in, &text, &bits) : !take(in, &bits, kind_bytes[kind]))
        return false;
    *value = text ? hr_json_text(text, bits) : number(kind, bits);
    return *value || hr_no_memory(in->err);
}

static bool count_values(cursor *in, uint64_t count) {
    if (count > in->values_left)
        return hr_reject(in->err,
                         "its header has over %d entries, which is the most; if the file is "
                         "damaged, download or copy it again",
                         MAX_VALUES);
    in->values_left -= count;
    return true;
}

// The caller owns *value, even after a failure.
static bool take_value(cursor *in, json_t **value) {
    uint32_t kind;
    uint64_t count;
    if (!take_kind(in, &kind))
        return false;
    if (kind != HR_GGUF_ARRAY)
        return take_scalar(in, kind, value);
    if (!take_kind(in, &kind) || !take(in, &count, sizeof count) ||
        !check_room(in, count, kind_bytes[kind]) || !count_values(in, count))
        return false;
    *value = json_array();
    for (json_t *item; count > 0; count--) {
        if (!take_scalar(in, kind, &item))
            return false;
        if (json_array_append_new(*value, item) != 0)
            return hr_no_memory(in->err);
    }
    return *value || hr_no_memory(in->err);
}

static bool is_name(const char *text, uint64_t size, uint64_t most) {
    for (uint64_t i = 0; size <= most && i < size; i++)
        if (text[i] < ' ' || text[i] > '~')
            return false;
    return size > 0 && size <= most;
}

static bool take_pair(cursor *in, json_t *metadata) {
    const char *key;
    uint64_t size;
    if (!take_text(in, &key, &size))
        return false;
    if (!is_name(key, size, MAX_KEY))
        return hr_reject(in->err, "the file is damaged: metadata key %zu is not ASCII text" AGAIN,
                         json_object_size(metadata) + 1);
    json_t *value = NULL;
    bool ok = (!json_object_getn(metadata, key, size) ||
               hr_reject(in->err, "the file is damaged: it has this key twice" AGAIN)) &&
              take_value(in, &value) &&
              (json_object_setn(metadata, key, size, value) == 0 || hr_no_memory(in->err));
    json_decref(value);
    return ok || hr_fail_in(in->err, "key %.*s", size < 200 ? (int)size : 200, key);
}

static bool take_shape(cursor *in, hr_gguf_tensor *tensor) {
    uint32_t rank, type;
    uint64_t dims[HR_GGUF_MAX_RANK] = {1, 1, 1, 1}, rows = 1;
    if (!take(in, &rank, sizeof rank))
        return false;
    if (rank < 1 || rank > HR_GGUF_MAX_RANK)
        return hr_reject(in->err, "the file is damaged: it gives %u dimensions" AGAIN, rank);
    if (!take(in, dims, rank * sizeof *dims) || !take(in, &type, sizeof type) ||
        !hr_gguf_type_find(type, &tensor->type, in->err))
        return false;
    tensor->rank = (int)rank;
    for (int i = 0; i < HR_GGUF_MAX_RANK; i++) {
        rows *= i > 0 ? dims[i] : 1;
        if (dims[i] < 1 || dims[i] > INT32_MAX || rows > INT32_MAX)
            return hr_reject(in->err, "the file is damaged: it gives a size of %" PRIu64 AGAIN,
                             dims[i]);
        tensor->dims[i] = (int)dims[i];
    }
    return tensor->dims[0] % tensor->type->block_cols == 0 ||
           hr_reject(in->err, "the file is damaged: rows of %d are not whole blocks of %s" AGAIN,
                     tensor->dims[0], tensor->type->name);
}

static bool take_tensor(cursor *in, hr_gguf_tensor *tensor, uint64_t *offset) {
    const char *name;
    uint64_t size;
    if (!take_text(in, &name, &size))
        return false;
    if (!is_name(name, size, sizeof tensor->name - 1))
        return hr_reject(in->err,
                         "the file is damaged: a tensor's name is not short ASCII text" AGAIN);
    memcpy(tensor->name, name, size);
    return (take_shape(in, tensor) && take(in, offset, sizeof *offset)) ||
           hr_fail_in(in->err, "tensor %s", tensor->name);
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const hr_gguf_tensor *)a)->name, ((const hr_gguf_tensor *)b)->name);
}

// As llama.cpp does, this wants each tensor where the last one ends. So none can overlap, and a
// damaged size or type shows.
static bool place_tensors(hr_gguf *file, uint64_t header_size, const uint64_t *offsets,
                          hr_error *err) {
    const json_t *given = json_object_get(file->metadata, "general.alignment");
    json_int_t alignment = given ? json_integer_value(given) : HR_GGUF_ALIGNMENT;
    if (alignment < 1 || alignment > INT32_MAX || (alignment & (alignment - 1)))
        return hr_reject(err, "the file is damaged: general.alignment is no power of two" AGAIN);
    uint64_t start = hr_gguf_align(header_size, alignment), next = start;
    for (size_t i = 0; i < file->tensor_count; i++) {
        hr_gguf_tensor *tensor = &file->tensors[i];
        if (offsets[i] != next - start)
            return hr_reject(err,
                             "the file is damaged: tensor %s is at offset %" PRIu64
                             ", where %" PRIu64 " is due" AGAIN,
                             tensor->name, offsets[i], next - start);
        uint64_t size = hr_gguf_row_bytes(tensor) * hr_gguf_rows(tensor);
        if (next > file->mapping.size || size > file->mapping.size - next)
            return hr_reject(
                err, "the file is cut off: tensor %s does not end within its %zu bytes" AGAIN,
                tensor->name, file->mapping.size);
        tensor->data = file->mapping.data + next;
        next = hr_gguf_align(next + size, alignment);
    }
    qsort(file->tensors, file->tensor_count, sizeof *file->tensors, compare_names);
    for (size_t i = 1; i < file->tensor_count; i++)
        if (compare_names(&file->tensors[i - 1], &file->tensors[i]) == 0)
            return hr_reject(err, "the file is damaged: it has tensor %s twice" AGAIN,
                             file->tensors[i].name);
    return true;
}

static bool take_tensors(cursor *in, hr_gguf *file, uint64_t count) {
    if (!check_room(in, count, LEAST_TENSOR_BYTES) || !count_values(in, count))
        return false;
    file->tensor_count = count;
    file->tensors = calloc(count + 1, sizeof *file->tensors);
    uint64_t *offsets = calloc(count + 1, sizeof *offsets);
    bool ok = (file->tensors && offsets) || hr_no_memory(in->err);
    for (size_t i = 0; ok && i < count; i++)
        ok = take_tensor(in, &file->tensors[i], &offsets[i]);
    ok = ok && place_tensors(file, (uint64_t)(in->at - file->mapping.data), offsets, in->err);
    free(offsets);
    return ok;
}

static bool take_version(cursor *in) {
    static const char pointer[] = "version https://git-lfs";
    uint32_t magic, version;
    if (bytes_left(in) >= sizeof pointer && memcmp(in->at, pointer, sizeof pointer - 1) == 0)
        return hr_reject(in->err, "this is a Git LFS pointer, not the weights; run `git lfs pull`");
    if (!take(in, &magic, sizeof magic))
        return false;
    if (magic != HR_GGUF_MAGIC)
        return hr_reject(in->err, "the file does not start with the letters GGUF" AGAIN);
    if (!take(in, &version, sizeof version))
        return false;
    if (version == HR_GGUF_VERSION << 24)
        return hr_reject(in->err, "the file is big-endian; use the model's little-endian file");
    return version == 2 || version == HR_GGUF_VERSION ||
           hr_reject(in->err, "the file has GGUF version %u, but only 2 and 3 are supported",
                     version);
}

static bool read_header(hr_gguf *file, hr_error *err) {
    if (file->mapping.size == 0)
        return hr_reject(err, "the file is empty" AGAIN);
    cursor in = {file->mapping.data, file->mapping.data + file->mapping.size, MAX_VALUES, err};
    uint64_t tensors, pairs;
    if (!take_version(&in) || !take(&in, &tensors, sizeof tensors) ||
        !take(&in, &pairs, sizeof pairs) || !count_values(&in, pairs))
        return false;
    if (!(file->metadata = json_object()))
        return hr_no_memory(err);
    for (; pairs > 0; pairs--)
        if (!take_pair(&in, file->metadata))
            return false;
    return take_tensors(&in, file, tensors);
}

bool hr_gguf_open(hr_gguf *file, const char *path, hr_error *err) {
    *file = (hr_gguf){.path = hr_path_format("%s", path)};
    if (!hr_file_map(path, &file->mapping, err))
        return false;
    if (read_header(file, err))
        return true;
    hr_gguf_close(file);
    return hr_fail_in(err, "%s", path);
}

void hr_gguf_close(hr_gguf *file) {
    hr_file_unmap(&file->mapping);
    json_decref(file->metadata);
    free(file->tensors);
    *file = (hr_gguf){0};
}

static int compare_with_name(const void *name, const void *tensor) {
    return strcmp(name, ((const hr_gguf_tensor *)tensor)->name);
}

const hr_gguf_tensor *hr_gguf_find(const hr_gguf *file, const char *name) {
    return bsearch(name, file->tensors, file->tensor_count, sizeof *file->tensors,
                   compare_with_name);
}
