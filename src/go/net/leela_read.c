#include "base/rows/text.h"
#include "base/utf8.h"
#include "go/net/leela.h"

#include <math.h>
#include <stdlib.h>

enum {
    TOWER_LINES = 4,
    BLOCK_LINES = 8,
    HEAD_LINES = 14,
    POLICY_BIAS_LINE = 5, // of the heads', from 0
    MAX_LINES = TOWER_LINES + HR_GO_MAX_BLOCKS * BLOCK_LINES + HEAD_LINES,
    MAX_LINE_VALUES = 9 * HR_GO_MAX_CHANNELS * HR_GO_MAX_CHANNELS,
    MAX_LINE_BYTES = 16 * MAX_LINE_VALUES,
    MAX_VALUES = 1 << 28, // Leela Zero's largest has 47 million
    SHOWN_BYTES = 24,
};
#define LEELA_KOMI 7.5F

typedef struct {
    float *values;
    size_t count, capacity;
    size_t number; // in the file
} line;

// The shape shows only at the end of the file, so all of it is read first.
typedef struct {
    const char *path;
    int version;
    line lines[MAX_LINES];
    int count, taken;
    size_t values;
} contents;

static bool is_blank(char c) {
    return c == ' ' || c == '\t';
}

static bool refuse_long_line(hr_error *err) {
    return hr_reject(err,
                     "the line is longer than any tensor of %d channels, the most; check that it "
                     "is the right file",
                     HR_GO_MAX_CHANNELS);
}

// The text is followed by a blank, a line end or a NUL, none of which can go on a number.
static bool parse_line(line *out, hr_text_span text, hr_error *err) {
    for (const char *at = text.data, *end = at + text.size; at < end;) {
        const char *stop = at;
        while (stop < end && !is_blank(*stop))
            stop++;
        char *parsed;
        float value = strtof(at, &parsed);
        if (parsed != stop || !isfinite(value)) {
            hr_buf shown = {0};
            hr_utf8_append_printable(&shown, at, stop - at < SHOWN_BYTES ? stop - at : SHOWN_BYTES,
                                     "");
            hr_error_set(err, HR_BAD_INPUT,
                         "value %zu is '%s', which is not a finite number; a line holds numbers "
                         "such as -0.25, with spaces between them",
                         out->count + 1, hr_buf_text(&shown));
            hr_buf_free(&shown);
            return false;
        }
        if (out->count == MAX_LINE_VALUES)
            return refuse_long_line(err);
        if (!hr_grow(&out->values, &out->capacity, out->count + 1, sizeof value))
            return hr_no_memory(err);
        out->values[out->count++] = value;
        for (at = stop; at < end && is_blank(*at);)
            at++;
    }
    return true;
}

static bool refuse_foreign(hr_error *err) {
    return hr_reject(err, "this is not a network: it is neither safetensors from `headrace export` "
                          "nor a Leela Zero file, whose first line is 1 or 2. KataGo's networks "
                          "cannot be read");
}

static bool parse_version(contents *file, hr_text_span text, hr_error *err) {
    char *end;
    long version = strtol(text.data, &end, 10);
    if (end != text.data + text.size)
        return refuse_foreign(err);
    if (version != 1 && version != 2)
        return hr_reject(err, "the Leela Zero format is %ld, but only 1 and 2 can be read",
                         version);
    file->version = (int)version;
    return true;
}

static bool add_line(contents *file, hr_text_span text, size_t number, hr_error *err) {
    if (text.size == 0)
        return true;
    if (!file->version)
        return parse_version(file, text, err);
    if (file->count == MAX_LINES)
        return hr_reject(err, "the file has more lines than a network of %d blocks, the most",
                         HR_GO_MAX_BLOCKS);
    line *next = &file->lines[file->count++];
    next->number = number;
    return parse_line(next, text, err) &&
           ((file->values += next->count) <= MAX_VALUES ||
            hr_reject(err, "the file has more than %d values, the most; use a smaller network",
                      MAX_VALUES));
}

static bool read_lines(contents *file, hr_text_stream *text, hr_error *err) {
    hr_text_span span;
    if (!hr_text_peek(text, 1024, &span, err))
        return hr_fail_in(err, "%s:%zu", file->path, text->line);
    bool ok = hr_text_set_encoding(text, hr_text_guess_encoding(span), err);
    while (ok) {
        size_t number = text->line;
        bool whole;
        // A foreign file may have no line end at all.
        ok = hr_text_take_line(text, file->version ? MAX_LINE_BYTES : 1024, &span, &whole, err);
        if (ok && !span.data)
            return true;
        if (ok && !(!whole && file->version ? refuse_long_line(err)
                                            : add_line(file, hr_text_trim(span), number, err)))
            return hr_fail_in(err, "%s:%zu", file->path, number);
    }
    if (!file->version && err->status == HR_BAD_INPUT) // binary data may pass for broken UTF-16
        refuse_foreign(err);
    return hr_fail_in(err, "%s:%zu", file->path, text->line);
}

static const line *take_line(contents *file, const char *layer, const char *what, size_t count,
                             hr_error *err) {
    if (file->taken == file->count) {
        hr_error_set(err, HR_BAD_INPUT,
                     "%s:%zu: the file ends here, before the %s of %s; it is cut off, so download "
                     "or copy it again",
                     file->path, file->lines[file->count - 1].number, what, layer);
        return NULL;
    }
    const line *next = &file->lines[file->taken++];
    if (next->count == count)
        return next;
    hr_error_set(err, HR_BAD_INPUT,
                 "%s:%zu: the line has %zu values, but the %s of %s need %zu; the file is cut off "
                 "or damaged, so download or copy it again",
                 file->path, next->number, next->count, what, layer, count);
    return NULL;
}

// Takes as many blocks as begin like one, so that a missing or damaged line is found where it is.
static int count_blocks(const contents *file, size_t channels) {
    int blocks = 0, at = TOWER_LINES;
    for (; at < file->count; at += BLOCK_LINES, blocks++) {
        size_t count = file->lines[at].count;
        if (count != 9 * channels * channels &&
            (count == 2 * channels || file->count - at == HEAD_LINES))
            break;
    }
    return blocks;
}

static int find_size(const contents *file, int blocks) {
    int at = TOWER_LINES + blocks * BLOCK_LINES + POLICY_BIAS_LINE;
    for (int size = HR_GO_MIN_SIZE; at < file->count && size < HR_GO_MAX_SIZE; size++) {
        size_t points = (size_t)size * size;
        if (file->lines[at].count == points + 1 ||
            file->lines[at - 1].count == 2 * points * (points + 1))
            return size;
    }
    return HR_GO_MAX_SIZE;
}

static bool find_shape(const contents *file, hr_go_shape *shape, hr_error *err) {
    if (!file->version)
        return hr_reject(err, "%s is empty; download or copy it again", file->path);
    if (file->count <= TOWER_LINES)
        return hr_reject(err,
                         "%s:%zu: the file ends here, before its first block; it is cut off, so "
                         "download or copy it again",
                         file->path, file->count ? file->lines[file->count - 1].number : 1);
    // Three lines give it, so two outvote a damaged one.
    const line *channels = &file->lines[file->lines[2].count == file->lines[3].count ? 2 : 1];
    if (channels->count > HR_GO_MAX_CHANNELS)
        return hr_reject(err, "%s:%zu: the network has %zu channels, but the most is %d",
                         file->path, channels->number, channels->count, HR_GO_MAX_CHANNELS);
    int blocks = hr_min(hr_max(1, count_blocks(file, channels->count)), HR_GO_MAX_BLOCKS);
    *shape = (hr_go_shape){.architecture = HR_GO_ZERO,
                           .blocks = blocks,
                           .channels = (int)channels->count,
                           .size = find_size(file, blocks),
                           .komi = LEELA_KOMI,
                           .planes = HR_LEELA_PLANES,
                           .value_for_black = file->version == 2};
    return true;
}

// Folds (sum + bias - mean) / sqrt(variance + epsilon) into the weights and the bias.
static bool read_layer(contents *file, const hr_go_shape *stored, hr_go_network *network, int index,
                       hr_error *err) {
    static const char *const names[] = {"weights", "biases", "means", "variances"};
    hr_go_layer_plan given = hr_go_layer_plan_of(stored, index);
    hr_go_layer_plan plan = hr_go_layer_plan_of(&network->shape, index);
    int cols = hr_leela_taps(plan.kind) * (index ? given.in : HR_LEELA_PLANES);
    bool normalized = hr_leela_is_normalized(plan.kind);
    const line *lines[4];
    for (int i = 0; i < (normalized ? 4 : 2); i++) {
        lines[i] = take_line(file, plan.name, names[i], (size_t)given.out * (i ? 1 : cols), err);
        if (!lines[i])
            return false;
    }
    const hr_tensor *matrix = &network->weights.tensors[2 * index];
    float *values = (float *)network->weights.data;
    for (int row = 0; row < given.out; row++) {
        float variance = normalized ? lines[3]->values[row] + HR_LEELA_EPSILON : 1;
        if (normalized && variance <= 0)
            return hr_reject(err, "%s:%zu: value %d is %g, but a variance cannot be negative",
                             file->path, lines[3]->number, row + 1, lines[3]->values[row]);
        float scale = 1 / sqrtf(variance);
        float bias = scale * (lines[1]->values[row] - (normalized ? lines[2]->values[row] : 0));
        values[hr_go_place(matrix + 1, 0, row)] = bias;
        bool finite = isfinite(bias);
        for (int i = 0; i < cols; i++) {
            float weight = scale * lines[0]->values[(size_t)row * cols + i];
            values[hr_go_place(matrix, row, hr_leela_column(&plan, i))] = weight;
            finite = finite && isfinite(weight);
        }
        if (!finite)
            return hr_reject(err, "%s:%zu: output %d of %s has numbers too large for 32 bits",
                             file->path, lines[0]->number, row + 1, plan.name);
    }
    return true;
}

// Channels that pad the file's to whole panels have zero weights.
static bool build(contents *file, hr_go_network *network, hr_error *err) {
    hr_go_shape stored;
    if (!find_shape(file, &stored, err))
        return false;
    hr_go_shape shape = stored;
    shape.channels = hr_go_padded(stored.channels);
    bool ok =
        hr_go_network_plan(network, shape, err) && hr_weights_allocate(&network->weights, err);
    for (int i = 0; ok && i < hr_go_layer_count(&shape); i++)
        ok = read_layer(file, &stored, network, i, err);
    return ok && (file->taken == file->count ||
                  hr_reject(err,
                            "%s:%zu: the file goes on after the value head, where a Leela Zero "
                            "network ends",
                            file->path, file->lines[file->taken].number));
}

bool hr_go_leela_load(hr_go_network *network, const char *path, hr_error *err) {
    contents file = {.path = path};
    hr_byte_file bytes;
    hr_text_stream text = {.bytes.file = &bytes, .line = 1};
    bool ok = hr_byte_file_open(&bytes, path, err) && read_lines(&file, &text, err);
    hr_text_free(&text);
    hr_byte_file_close(&bytes);
    ok = ok && build(&file, network, err);
    for (int i = 0; i < file.count; i++)
        free(file.lines[i].values);
    return ok;
}
