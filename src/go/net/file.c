// A network as safetensors, and the choice between that and Leela Zero's format.
#include "go/net/leela.h"

#include "base/format.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

enum { FORMAT = 1, RUN = 256 };
#define FORMAT_KEY "headrace_go_format"

static const char *const architectures[] = {[HR_GO_FAST] = "fast", [HR_GO_ZERO] = "zero"};

typedef struct {
    char text[17];
} checksum;

// Of the values as a file of this type holds them, and of what their shapes do not show.
static checksum checksum_of(const hr_go_network *network, const float *values, hr_type type) {
    const hr_go_shape *shape = &network->shape;
    uint32_t facts[] = {shape->size, shape->planes, shape->value_for_black,
                        hr_bits_from_float(shape->komi)};
    uint64_t hash = XXH3_64bits(facts, sizeof facts);
    for (size_t i = 0; i < network->weights.count; i++) {
        const hr_tensor *tensor = &network->weights.tensors[i];
        for (int row = 0; row < hr_max(1, tensor->rows); row++) {
            for (int first = 0; first < tensor->cols; first += RUN) {
                float run[RUN];
                int count = hr_min(RUN, tensor->cols - first);
                for (int j = 0; j < count; j++) {
                    float value = values[hr_go_place(tensor, row, first + j)];
                    run[j] = type == HR_F32 ? value : hr_bf16_to_float(hr_float_to_bf16(value));
                }
                hash = XXH3_64bits_withSeed(run, count * sizeof *run, hash);
            }
        }
    }
    checksum result;
    snprintf(result.text, sizeof result.text, "%016" PRIx64, hash);
    return result;
}

bool hr_go_network_save(const hr_go_network *network, const float *values, hr_type type,
                        const char *path, hr_error *err) {
    const hr_go_shape *shape = &network->shape;
    json_t *metadata = json_pack(
        "{s:o,s:s,s:o,s:o,s:o,s:o,s:o,s:s,s:s}", FORMAT_KEY, json_sprintf("%d", FORMAT),
        "architecture", architectures[shape->architecture], "blocks",
        json_sprintf("%d", shape->blocks), "channels", json_sprintf("%d", shape->channels), "size",
        json_sprintf("%d", shape->size), "komi", json_sprintf("%.9g", shape->komi), "planes",
        json_sprintf("%d", shape->planes), "value_for", shape->value_for_black ? "black" : "mover",
        "checksum", checksum_of(network, values, type).text);
    bool ok = metadata ? hr_weights_save(&network->weights, values,
                                         &(hr_write_options){.type = type, .metadata = metadata},
                                         path, err)
                       : hr_no_memory(err);
    json_decref(metadata);
    return ok;
}

static bool reject_key(const char *key, const char *text, const char *rule, hr_error *err) {
    return text ? hr_reject(err, "%s in its metadata is '%.40s', but must be %s", key, text, rule)
                : hr_reject(err, "its metadata has no %s, which must be %s", key, rule);
}

static bool read_integer(const hr_safetensors *file, const char *key, int *out, hr_error *err) {
    const char *text = hr_safetensors_metadata(file, key);
    char *end = NULL;
    long value = text ? strtol(text, &end, 10) : 0;
    *out = (int)value;
    return (value > 0 && value <= INT_MAX && !*end) ||
           reject_key(key, text, "a whole number above 0", err);
}

static bool read_choice(const hr_safetensors *file, const char *key, const char *first,
                        const char *second, bool *is_second, hr_error *err) {
    const char *text = hr_safetensors_metadata(file, key);
    *is_second = text && strcmp(text, second) == 0;
    char rule[32];
    snprintf(rule, sizeof rule, "%s or %s", first, second);
    return *is_second || (text && strcmp(text, first) == 0) || reject_key(key, text, rule, err);
}

static bool read_shape(const hr_safetensors *file, hr_go_shape *shape, hr_error *err) {
    int format;
    if (!hr_safetensors_metadata(file, FORMAT_KEY))
        return hr_reject(err, "these weights are not a Go network; give a file that `headrace "
                              "export` wrote for a Go run, or the run's folder");
    if (!read_integer(file, FORMAT_KEY, &format, err) ||
        !hr_format_check("the network", format, FORMAT, err))
        return false;
    const char *komi = hr_safetensors_metadata(file, "komi");
    char *end = NULL;
    shape->komi = komi ? strtof(komi, &end) : NAN;
    if (!komi || !isfinite(shape->komi) || end == komi || *end)
        return reject_key("komi", komi, "a number", err);
    bool zero = false;
    bool ok = read_choice(file, "architecture", architectures[HR_GO_FAST],
                          architectures[HR_GO_ZERO], &zero, err) &&
              read_choice(file, "value_for", "mover", "black", &shape->value_for_black, err) &&
              read_integer(file, "blocks", &shape->blocks, err) &&
              read_integer(file, "channels", &shape->channels, err) &&
              read_integer(file, "size", &shape->size, err) &&
              read_integer(file, "planes", &shape->planes, err);
    shape->architecture = zero ? HR_GO_ZERO : HR_GO_FAST;
    return ok;
}

static bool read_tensor(hr_go_network *network, const hr_tensor *tensor, hr_source *source,
                        hr_error *err) {
    hr_stored_tensor stored;
    if (!hr_weights_find(&network->weights, tensor, source, &stored, err))
        return false;
    for (int row = 0; row < stored.rows; row++) {
        for (int first = 0; first < stored.cols; first += RUN) {
            float run[RUN];
            int count = hr_min(RUN, stored.cols - first);
            hr_stored_tensor_read(&stored, row, first, count, run);
            for (int i = 0; i < count; i++) {
                if (!isfinite(run[i]))
                    return hr_reject(err,
                                     "%s: tensor %s has %g in row %d, column %d; the file is "
                                     "damaged, or its training diverged",
                                     source->name, tensor->name, run[i], row, first + i);
                ((float *)network->weights.data)[hr_go_place(tensor, row, first + i)] = run[i];
            }
        }
    }
    return true;
}

static bool read_network(hr_go_network *network, hr_safetensors *file, hr_error *err) {
    hr_source *source = hr_safetensors_source(file);
    hr_go_shape shape = {0};
    if (!read_shape(file, &shape, err) || !hr_go_network_plan(network, shape, err))
        return hr_fail_in(err, "%s", source->name);
    // A few bytes of metadata can claim gigabytes, so the tensors must be there first.
    hr_stored_tensor stored_tensor;
    for (size_t i = 0; i < network->weights.count; i++)
        if (!hr_weights_find(&network->weights, &network->weights.tensors[i], source,
                             &stored_tensor, err))
            return false;
    if (!hr_weights_allocate(&network->weights, err))
        return hr_fail_in(err, "%s", source->name);
    for (size_t i = 0; i < network->weights.count; i++)
        if (!read_tensor(network, &network->weights.tensors[i], source, err))
            return false;
    if (hr_safetensors_unread(file))
        return hr_reject(err, "%s: tensor %s has no place in the network that its metadata gives",
                         source->name, hr_safetensors_unread(file));
    const char *stored = hr_safetensors_metadata(file, "checksum");
    checksum found = checksum_of(network, (const float *)network->weights.data, HR_F32);
    return !stored || strcmp(stored, found.text) == 0 ||
           hr_reject(err,
                     "%s does not match its checksum; copy or export it again or, if you changed "
                     "it on purpose, remove the checksum from its metadata",
                     source->name);
}

// Safetensors has a length in 8 bytes and then a brace. Its reader also names a Git LFS pointer.
static bool is_safetensors(const hr_mapping *file) {
    return file->size > 8 && ((file->data[8] == '{' && memcmp(file->data + 4, "\0\0\0", 4) == 0 &&
                               memcmp(file->data, "\x1f\x8b\x08", 3) != 0) ||
                              memcmp(file->data, "version ", 8) == 0);
}

bool hr_go_network_load(hr_go_network *network, const char *path, hr_error *err) {
    *network = (hr_go_network){0};
    hr_mapping mapping = {0};
    if (!hr_file_map(path, &mapping, err))
        return false;
    hr_safetensors *file = NULL;
    bool ok = is_safetensors(&mapping)
                  ? hr_safetensors_open_bytes(&file, mapping.data, mapping.size, path, err) &&
                        read_network(network, file, err)
                  : hr_go_leela_load(network, path, err);
    hr_safetensors_close(file);
    hr_file_unmap(&mapping);
    return ok;
}
