// Turns a source's tensors into tiles, a piece at a time. The source's pages are released on the
// way, so that they add little to this process's memory however large a tensor is.
#ifndef HR_NN_TILER_H
#define HR_NN_TILER_H

#include "nn/weights.h"

typedef struct {
    const hr_weights *weights;
    hr_source *source;
    hr_team *team;
    hr_view scratch;           // a panel's rows for each thread
    size_t window, unreleased; // bytes of the source
} hr_tiler;

// Checks that the source has every tensor. Close it even after a failure.
bool hr_tiler_open(hr_tiler *tiler, const hr_weights *weights, hr_source *source, hr_team *team,
                   hr_error *err);
void hr_tiler_close(hr_tiler *tiler);

// Writes `count` panels from `first` on. A vector is a single panel.
bool hr_tiler_fill(hr_tiler *tiler, const hr_tensor *tensor, int first, int count, uint8_t *out,
                   hr_error *err);

// Fills `data`, a buffer of the weights' layout, or fails and leaves it as it was.
bool hr_tile_all(const hr_weights *weights, void *data, hr_source *source, hr_team *team,
                 hr_error *err);
// The same tiles, a piece at a time.
bool hr_tile_pieces(const hr_weights *weights, hr_source *source, hr_team *team, hr_piece_fn *take,
                    void *taker, hr_error *err);

#endif
