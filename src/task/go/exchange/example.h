// A position with its targets, and its form as a length-delimited TrainingExample.
#ifndef HR_TASK_GO_EXCHANGE_EXAMPLE_H
#define HR_TASK_GO_EXCHANGE_EXAMPLE_H

#include "go/record.h"

typedef struct {
    int size;
    hr_go_color to_move;
    uint16_t past[HR_GO_MAX_POINTS]; // as a board's
    float policy[HR_GO_MAX_MOVES];   // sums to 1
    float result;                    // for the side to move
} hr_go_example;

// With targets of 0.
void hr_go_example_of(const hr_go_board *board, hr_go_example *example);
// A short game that ends in the position, with as many of the last moves as its history tells.
// Free it even after a failure.
bool hr_go_example_game(const hr_go_example *example, hr_go_record *game, hr_error *err);

void hr_go_example_append(hr_buf *out, const hr_go_example *example);
// Reads the record that starts the bytes, and sets *used to its size. Refuses a damaged one.
bool hr_go_example_read(hr_go_example *example, const uint8_t *bytes, size_t size, size_t *used,
                        hr_error *err);
// The offset of the first sound record, or else `size`. A damaged length is no guide to it.
size_t hr_go_example_seek(const uint8_t *bytes, size_t size);

#endif
