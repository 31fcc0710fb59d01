// Usage: gguf_values FILE OUT
// Writes the values of a GGUF file's tensors to OUT as f32, in the order of their names. Rows are
// read in uneven pieces, and one that can be repacked into tiles must come back from them the same.
#include "base/memory.h"
#include "lm/gguf/file.h"

#include <stdio.h>
#include <stdlib.h>

static bool check_repacked(const hr_gguf_tensor *tensor, const uint8_t *row, int place,
                           const float *values, hr_error *err) {
    const hr_gguf_type *type = tensor->type;
    int cols = tensor->dims[0];
    void *panel = calloc(1, hr_panel_bytes(type->tiles, cols));
    float *back = malloc(cols * sizeof *back);
    bool ok = (panel && back) || hr_no_memory(err);
    if (ok) {
        type->repack(row, cols / type->block_cols, panel, place);
        hr_types[type->tiles].read_row(back, panel, place, cols);
    }
    for (int i = 0; ok && i < cols; i++)
        ok = back[i] == values[i] || hr_fail(err, "%s changes in tiles", tensor->name);
    free(panel);
    free(back);
    return ok;
}

static bool append_values(const hr_gguf_tensor *tensor, hr_buf *out, hr_error *err) {
    int cols = tensor->dims[0];
    for (size_t i = 0; i < hr_gguf_rows(tensor); i++) {
        const uint8_t *row = tensor->data + i * hr_gguf_row_bytes(tensor);
        float *values = (float *)hr_buf_extend(out, cols * sizeof *values);
        if (!values)
            return hr_no_memory(err);
        int cut = (int)(i * 37 % cols);
        hr_gguf_decode(tensor->type, row, 0, cut, values);
        hr_gguf_decode(tensor->type, row, cut, cols - cut, values + cut);
        if (tensor->type->repack && !check_repacked(tensor, row, (int)(i % HR_PANEL), values, err))
            return false;
    }
    return true;
}

int main(int argc, char **argv) {
    hr_gguf file = {0};
    hr_buf out = {0};
    hr_error err;
    bool ok = argc == 3 ? hr_gguf_open(&file, argv[1], &err)
                        : hr_reject(&err, "usage: gguf_values FILE OUT");
    for (size_t i = 0; ok && i < file.tensor_count; i++)
        ok = append_values(&file.tensors[i], &out, &err);
    ok = ok && hr_file_write(argv[2], out.data, out.size, &err);
    if (!ok)
        fprintf(stderr, "%s\n", err.message);
    hr_buf_free(&out);
    hr_gguf_close(&file);
    return ok ? 0 : (int)err.status;
}
