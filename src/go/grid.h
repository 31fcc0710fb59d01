// Which points touch, for the files that implement go/board.h.
#ifndef HR_GO_GRID_H
#define HR_GO_GRID_H

#include <stdint.h>

typedef struct {
    uint16_t count, points[4];
} hr_go_neighbors;

// An entry for each point. Safe from any thread.
const hr_go_neighbors *hr_go_grid(int size);

#endif
