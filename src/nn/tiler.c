#include "nn/tiler.h"

#include <stdlib.h>

// A release walks the page tables of the whole source, so a large source gets a wider window.
enum { PANELS_A_CHUNK = 2, LEAST_WINDOW = 4 << 20, MOST_RELEASES = 256 };

typedef struct {
    const hr_tensor *tensor;
    hr_stored_tensor stored;
    hr_view scratch;
    int first, end; // panels
    uint8_t *tiles; // of the first
} tile_job;

static void gather_panel(const tile_job *job, hr_view rows, int first, int count) {
    int cols = job->tensor->cols;
    bool transposed = job->tensor->transposed && !job->stored.upright;
    for (int row = 0; row < HR_PANEL; row++) {
        int filled = row < count ? cols : 0;
        memset(hr_row(rows, row) + filled, 0, (rows.stride - filled) * sizeof(float));
        if (filled && !transposed)
            hr_stored_tensor_read(&job->stored, first + row, 0, cols, hr_row(rows, row));
    }
    for (int col = 0; transposed && col < cols; col++) {
        float column[HR_PANEL];
        hr_stored_tensor_read(&job->stored, col, first, count, column);
        for (int row = 0; row < count; row++)
            hr_row(rows, row)[col] = column[row];
    }
}

static bool pack_exactly(const tile_job *job, int first, int count, uint8_t *panel) {
    const hr_stored_tensor *stored = &job->stored;
    const hr_source_kind *kind = stored->source->kind;
    if (!kind->pack || stored->type != job->tensor->type ||
        (job->tensor->transposed && !stored->upright))
        return false;
    memset(panel, 0, hr_tensor_panel_bytes(job->tensor));
    return kind->pack(stored, stored->first_row + first, count, panel);
}

static void tile_chunk(void *context, int chunk, int thread) {
    const tile_job *job = context;
    const hr_tensor *tensor = job->tensor;
    hr_view rows = {hr_row(job->scratch, thread), hr_stride(hr_round_up(tensor->cols, HR_BLOCK))};
    int start = job->first + chunk * PANELS_A_CHUNK;
    for (int panel = start; panel < hr_min(job->end, start + PANELS_A_CHUNK); panel++) {
        uint8_t *out = job->tiles + (panel - job->first) * hr_tensor_panel_bytes(tensor);
        int first = panel * HR_PANEL, count = hr_min(HR_PANEL, tensor->rows - first);
        if (pack_exactly(job, first, count, out))
            continue;
        gather_panel(job, rows, first, count);
        hr_types[tensor->type].pack(out, rows.data, rows.stride, tensor->cols);
    }
}

bool hr_tiler_open(hr_tiler *tiler, const hr_weights *weights, hr_source *source, hr_team *team,
                   hr_error *err) {
    size_t share = weights->size / MOST_RELEASES;
    *tiler =
        (hr_tiler){weights, source, team, .window = share > LEAST_WINDOW ? share : LEAST_WINDOW};
    int widest = 0;
    for (size_t i = 0; i < weights->count; i++) {
        hr_stored_tensor stored;
        if (!hr_weights_find(weights, &weights->tensors[i], source, &stored, err))
            return false;
        widest = hr_max(widest, weights->tensors[i].cols);
    }
    tiler->scratch.stride = HR_PANEL * hr_stride(hr_round_up(widest, HR_BLOCK));
    tiler->scratch.data = malloc(tiler->scratch.stride * hr_team_threads(team) * sizeof(float));
    return tiler->scratch.data || hr_no_memory(err);
}

void hr_tiler_close(hr_tiler *tiler) {
    tiler->source->kind->release_pages(tiler->source);
    free(tiler->scratch.data);
}

bool hr_tiler_fill(hr_tiler *tiler, const hr_tensor *tensor, int first, int count, uint8_t *out,
                   hr_error *err) {
    tile_job job = {.tensor = tensor, .scratch = tiler->scratch};
    if (!hr_weights_find(tiler->weights, tensor, tiler->source, &job.stored, err))
        return false;
    if (tensor->rows == 0) {
        hr_stored_tensor_read(&job.stored, 0, 0, tensor->cols, (float *)out);
        return true;
    }
    size_t stored_panel = hr_panel_bytes(job.stored.type, tensor->cols);
    int step = hr_max((int)(tiler->window / stored_panel), PANELS_A_CHUNK);
    for (job.first = first; job.first < first + count; job.first = job.end) {
        job.end = job.first + hr_min(step, first + count - job.first);
        job.tiles = out + (job.first - first) * hr_tensor_panel_bytes(tensor);
        size_t bytes = (job.end - job.first) * stored_panel;
        if (tiler->unreleased + bytes > tiler->window) {
            tiler->source->kind->release_pages(tiler->source);
            tiler->unreleased = 0;
        }
        tiler->unreleased += bytes;
        hr_team_run(tiler->team, hr_ceil_div(job.end - job.first, PANELS_A_CHUNK), tile_chunk,
                    &job);
    }
    return true;
}

bool hr_tile_all(const hr_weights *weights, void *data, hr_source *source, hr_team *team,
                 hr_error *err) {
    hr_tiler tiler;
    bool ok = hr_tiler_open(&tiler, weights, source, team, err);
    hr_team_enter(team);
    for (size_t i = 0; ok && i < weights->count; i++) {
        const hr_tensor *tensor = &weights->tensors[i];
        ok = hr_tiler_fill(&tiler, tensor, 0, hr_tensor_panels(tensor),
                           (uint8_t *)data + tensor->offset, err);
    }
    hr_team_leave(team);
    hr_tiler_close(&tiler);
    return ok;
}

static bool make_panels(void *context, const hr_tensor *tensor, int first, int count, uint8_t *out,
                        hr_error *err) {
    return hr_tiler_fill(context, tensor, first, count, out, err);
}

bool hr_tile_pieces(const hr_weights *weights, hr_source *source, hr_team *team, hr_piece_fn *take,
                    void *taker, hr_error *err) {
    hr_tiler tiler;
    bool ok = hr_tiler_open(&tiler, weights, source, team, err) &&
              hr_weights_stream(weights, make_panels, &tiler, take, taker, err);
    hr_tiler_close(&tiler);
    return ok;
}

typedef struct {
    const hr_spread *spread;
    void *data;
} spread_buffer;

static bool store_piece(void *context, size_t offset, const void *bytes, size_t size,
                        hr_error *err) {
    const spread_buffer *to = context;
    return to->spread->store(to->spread->context, to->data, offset, bytes, size, err);
}

bool hr_weights_read(const hr_weights *weights, void *data, hr_safetensors *file, hr_team *team,
                     hr_error *err) {
    hr_source *source = hr_safetensors_source(file);
    return weights->spread.held ? hr_tile_pieces(weights, source, team, store_piece,
                                                 &(spread_buffer){&weights->spread, data}, err)
                                : hr_tile_all(weights, data, source, team, err);
}
