// A shuffle of any number of rows in bounded memory. It depends on the count and the key alone.
//
// Up to HR_FULL_SHUFFLE_ROWS, any order is as likely as any other. Beyond that, blocks of
// neighbouring rows are shuffled, and then the rows within each window of blocks, so that a stretch
// of the order lies in few places of the file.
#ifndef HR_BASE_ROWS_ORDER_H
#define HR_BASE_ROWS_ORDER_H

#include "base/buf.h"

enum { HR_FULL_SHUFFLE_ROWS = 1 << 17, HR_BLOCK_ROWS = 512, HR_WINDOW_ROWS = 64 * HR_BLOCK_ROWS };

typedef struct {
    size_t count, window_rows;
    uint32_t *window; // the shuffle within the window that was used last
    size_t window_number;
    uint64_t key;
} hr_row_order;

// Free it even after a failure.
bool hr_row_order_init(hr_row_order *order, size_t count, hr_error *err);
void hr_row_order_free(hr_row_order *order);
// The row at a position, both below the count. Quick while the key and the window stay the same.
size_t hr_row_order_at(hr_row_order *order, uint64_t key, size_t position);

#endif
