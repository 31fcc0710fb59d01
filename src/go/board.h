// The rules of Go: area scoring, positional superko, no suicide. A board is a plain value that owns
// nothing, and any thread may read one.
#ifndef HR_GO_BOARD_H
#define HR_GO_BOARD_H

#include "base/error.h"

#include <stdint.h>

enum {
    HR_GO_MIN_SIZE = 2,
    HR_GO_MAX_SIZE = 19,
    HR_GO_MAX_POINTS = HR_GO_MAX_SIZE * HR_GO_MAX_SIZE,
    HR_GO_MAX_MOVES = HR_GO_MAX_POINTS + 1, // that a position offers
    HR_GO_HISTORY = 8,                      // positions that a network may look at
    HR_GO_REMEMBERED = 2048,                // superko forgets positions older than this many stones
    HR_GO_NO_MOVE = -1,
};

typedef enum { HR_GO_EMPTY, HR_GO_BLACK, HR_GO_WHITE } hr_go_color;

// What the rules keep for a stone. The last two hold only at the stone that names the chain.
typedef struct {
    uint16_t chain, next; // the second leads round the chain
    uint16_t length;
    uint16_t contacts; // with empty points, so a liberty counts once for each stone beside it
} hr_go_link;

// A move is a point, y * size + x from A1, or size * size for a pass.
typedef struct {
    int size;
    float komi;
    hr_go_color to_move;
    int move_count, passes;           // the second counts those in a row
    int recent[HR_GO_HISTORY];        // moves, newest first; HR_GO_NO_MOVE before the first
    uint64_t hash;                    // of the stones
    uint8_t stones[HR_GO_MAX_POINTS]; // an hr_go_color for each point
    // Bit `age` is set where Black had a stone that many moves ago, and bit 8 + `age` for White.
    uint16_t past[HR_GO_MAX_POINTS];

    // The rest is private.
    hr_go_link links[HR_GO_MAX_POINTS];
    uint8_t held[HR_GO_MAX_POINTS]; // the colours that have stood on each point, as bits
    uint64_t seen_count;
    uint64_t seen_filter[32];        // a bit for each hash, which spares most searches
    uint64_t seen[HR_GO_REMEMBERED]; // a ring of hashes
} hr_go_board;

static inline hr_go_color hr_go_other(hr_go_color color) {
    return HR_GO_BLACK + HR_GO_WHITE - color;
}

static inline int hr_go_pass(const hr_go_board *board) {
    return board->size * board->size;
}

void hr_go_start(hr_go_board *board, int size, float komi);
// As assignment, but it copies only what is in use.
void hr_go_copy(hr_go_board *to, const hr_go_board *from);
// Replaces the stones, as for a handicap, and starts the history anew. Refuses a chain without
// liberties, and then changes nothing.
bool hr_go_set_up(hr_go_board *board, const uint8_t *stones, hr_go_color to_move, hr_error *err);

// For `to_move`, which the caller may set to let a colour move twice.
bool hr_go_is_legal(const hr_go_board *board, int move);
// Whether the move is legal, or breaks only the rule on repetition.
bool hr_go_is_playable(const hr_go_board *board, int move);
// In rising order, so the pass comes last. Returns their count.
int hr_go_legal_moves(const hr_go_board *board, uint16_t *moves);
// The move must be playable.
void hr_go_play(hr_go_board *board, int move);

// The stones as they were `age` moves ago, below HR_GO_HISTORY. Before the start, as at the start.
void hr_go_past_stones(const hr_go_board *board, int age, uint8_t *stones);
// For each point, its chain's liberties, counted up to 255; 0 for an empty one.
void hr_go_liberties(const hr_go_board *board, uint8_t *liberties);
// For each point, 1 if only the rule on repetition forbids the move there.
void hr_go_ko_points(const hr_go_board *board, uint8_t *forbidden);
// Whether the move would fill a true one-point eye of the mover's.
bool hr_go_fills_own_eye(const hr_go_board *board, int move);

// Black's lead by area, after komi, with every stone alive. `owners` may be NULL, and otherwise
// gets 1 for each point of Black's, -1 for White's and 0 for neither's.
float hr_go_score(const hr_go_board *board, int8_t *owners);
// Gives `owners` the points that stay a colour's even if it always passes (Benson's algorithm),
// with the dead stones among them, and 0 for the rest. Returns how many it gave.
int hr_go_settled(const hr_go_board *board, int8_t *owners);

// Of the 8 symmetries, 0 is the identity. A pass stays a pass.
int hr_go_transform(int size, int symmetry, int move);

// Writes `count` points for handicap stones, where GTP puts them. False if it has no place for so
// many: it has 2 to 9 on odd boards from 9x9, and 2 to 4 on the others from 7x7.
bool hr_go_fixed_handicap(int size, int count, uint16_t *points);
// The same for any count that leaves a point empty: the fixed points, and then the widest gaps.
bool hr_go_free_handicap(int size, int count, uint16_t *points);

#endif
