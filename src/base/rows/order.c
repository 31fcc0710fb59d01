#include "base/rows/order.h"

#include "base/random.h"

#include <stdlib.h>

enum { KEY_WINDOW = 1, KEY_BLOCKS, KEY_ROTATION };
enum { FEISTEL_ROUNDS = 6 };

bool hr_row_order_init(hr_row_order *order, size_t count, hr_error *err) {
    size_t window_rows = count <= HR_FULL_SHUFFLE_ROWS ? count : HR_WINDOW_ROWS;
    *order = (hr_row_order){.count = count,
                            .window_rows = window_rows,
                            .window = calloc(window_rows, sizeof *order->window),
                            .window_number = SIZE_MAX};
    return order->window || hr_no_memory(err);
}

void hr_row_order_free(hr_row_order *order) {
    free(order->window);
}

static void shuffle_window(hr_row_order *order, uint64_t key, size_t number) {
    size_t left = order->count - number * order->window_rows;
    hr_random random = {number ? hr_random_key(hr_random_key(key, KEY_WINDOW), number) : key};
    for (size_t i = 0; i < left && i < order->window_rows; i++) {
        size_t other = (size_t)hr_random_between(&random, 0, (int64_t)i);
        order->window[i] = order->window[other];
        order->window[other] = (uint32_t)i;
    }
    order->key = key;
    order->window_number = number;
}

// A Feistel network permutes the next power of four without a table, and is applied until it
// comes back below `count`.
static size_t permute(size_t value, size_t count, uint64_t key) {
    int half = (65 - __builtin_clzll(count)) / 2;
    size_t mask = ((size_t)1 << half) - 1;
    do {
        for (size_t round = 0; round < FEISTEL_ROUNDS; round++) {
            size_t low = value & mask, mixed = hr_random_key(key, low * FEISTEL_ROUNDS + round);
            value = low << half | ((value >> half ^ mixed) & mask);
        }
    } while (value >= count);
    return value;
}

size_t hr_row_order_at(hr_row_order *order, uint64_t key, size_t position) {
    size_t number = position / order->window_rows;
    if (key != order->key || number != order->window_number)
        shuffle_window(order, key, number);
    size_t row = number * order->window_rows + order->window[position % order->window_rows];
    if (order->count <= HR_FULL_SHUFFLE_ROWS)
        return row;
    size_t block = row / HR_BLOCK_ROWS, whole_blocks = order->count / HR_BLOCK_ROWS;
    if (block < whole_blocks)
        block = permute(block, whole_blocks, hr_random_key(key, KEY_BLOCKS));
    // Each key cuts the blocks elsewhere, and has other rows in the short one, which comes last.
    size_t rotation = hr_random_key(key, KEY_ROTATION) % order->count;
    return (block * HR_BLOCK_ROWS + row % HR_BLOCK_ROWS + rotation) % order->count;
}
