#include "go/net/leela.h"

#include <errno.h>
#include <strings.h>
#include <zlib.h>

enum { FLUSH_BYTES = 1 << 16, GZIP_WBITS = 16 + MAX_WBITS, MEMORY_LEVEL = 8 };

typedef struct {
    hr_file_writer file;
    hr_buf text;
    bool gzip;
    z_stream zlib;
} sink;

static void flush(sink *out, bool last) {
    if (out->gzip) {
        unsigned char packed[1 << 14];
        out->zlib.next_in = (unsigned char *)out->text.data;
        out->zlib.avail_in = (uInt)out->text.size;
        do {
            out->zlib.next_out = packed;
            out->zlib.avail_out = sizeof packed;
            deflate(&out->zlib, last ? Z_FINISH : Z_NO_FLUSH);
            hr_file_append(&out->file, packed, sizeof packed - out->zlib.avail_out);
        } while (out->zlib.avail_out == 0);
    } else {
        hr_file_append(&out->file, out->text.data, out->text.size);
    }
    if (out->text.failed && !out->file.failure)
        out->file.failure = ENOMEM;
    hr_buf_truncate(&out->text, 0);
}

// Nine digits give any float back exactly.
static void put(sink *out, float value, bool ends_line) {
    hr_buf_printf(&out->text, "%.9g%c", value, ends_line ? '\n' : ' ');
    if (out->text.size >= FLUSH_BYTES)
        flush(out, false);
}

static void put_layer(sink *out, const hr_go_network *network, const float *values, int index) {
    hr_go_layer_plan plan = hr_go_layer_plan_of(&network->shape, index);
    const hr_tensor *matrix = &network->weights.tensors[2 * index];
    int taps = hr_leela_taps(plan.kind), last = plan.out - 1;
    int cols = taps * (index ? plan.in : HR_LEELA_PLANES);
    int used = taps * (index ? plan.in : network->shape.planes);
    for (int row = 0; row <= last; row++)
        for (int i = 0; i < cols; i++)
            put(out, i < used ? values[hr_go_place(matrix, row, hr_leela_column(&plan, i))] : 0,
                row == last && i == cols - 1);
    for (int row = 0; row <= last; row++)
        put(out, values[hr_go_place(matrix + 1, 0, row)], row == last);
    // Means and variances that change nothing.
    for (int i = 0; hr_leela_is_normalized(plan.kind) && i < 2 * plan.out; i++)
        put(out, i <= last ? 0 : 1 - HR_LEELA_EPSILON, i % plan.out == last);
}

bool hr_go_network_save_leela(const hr_go_network *network, const float *values, const char *path,
                              hr_error *err) {
    if (network->shape.architecture != HR_GO_ZERO)
        return hr_reject(err, "Leela Zero's format holds only a `zero` network, and this one is "
                              "`fast`; export it as safetensors");
    size_t length = strlen(path);
    sink out = {.gzip = length > 3 && strcasecmp(path + length - 3, ".gz") == 0};
    if (out.gzip && deflateInit2(&out.zlib, Z_BEST_SPEED, Z_DEFLATED, GZIP_WBITS, MEMORY_LEVEL,
                                 Z_DEFAULT_STRATEGY) != Z_OK)
        return hr_no_memory(err);
    bool ok = hr_file_begin(&out.file, path, err);
    if (ok) {
        hr_buf_puts(&out.text, network->shape.value_for_black ? "2\n" : "1\n");
        for (int i = 0; i < hr_go_layer_count(&network->shape); i++)
            put_layer(&out, network, values, i);
        flush(&out, true);
        ok = hr_file_finish(&out.file, err);
    }
    if (out.gzip)
        deflateEnd(&out.zlib);
    hr_buf_free(&out.text);
    return ok;
}
