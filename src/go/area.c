// Who owns what: the score, and Benson's algorithm for what can no longer change hands.
#include "go/board.h"
#include "go/grid.h"

#include <string.h>

enum { WALL = UINT16_MAX };

// Gives `label` to the points that `start` reaches through those labelled 0. Lists them in
// `members`, and returns their count.
static int flood(const hr_go_neighbors *grid, uint16_t *labels, int start, int label,
                 uint16_t *members) {
    int count = 1;
    members[0] = start;
    labels[start] = label;
    for (int done = 0; done < count; done++) {
        const hr_go_neighbors *near = &grid[members[done]];
        for (int i = 0; i < near->count; i++) {
            if (!labels[near->points[i]]) {
                labels[near->points[i]] = label;
                members[count++] = near->points[i];
            }
        }
    }
    return count;
}

static int sign_of(int colors) {
    return (colors == HR_GO_BLACK) - (colors == HR_GO_WHITE);
}

float hr_go_score(const hr_go_board *board, int8_t *owners) {
    const hr_go_neighbors *grid = hr_go_grid(board->size);
    int points = hr_go_pass(board), lead = 0;
    uint16_t labels[HR_GO_MAX_POINTS], members[HR_GO_MAX_POINTS];
    int8_t unwanted[HR_GO_MAX_POINTS];
    if (!owners)
        owners = unwanted;
    for (int point = 0; point < points; point++) {
        labels[point] = board->stones[point];
        owners[point] = sign_of(board->stones[point]);
    }
    for (int point = 0; point < points; point++) {
        if (!labels[point]) {
            int count = flood(grid, labels, point, WALL, members), reached = 0;
            for (int i = 0; i < count; i++)
                for (int side = 0; side < grid[members[i]].count; side++)
                    reached |= board->stones[grid[members[i]].points[side]];
            for (int i = 0; i < count; i++)
                owners[members[i]] = sign_of(reached);
        }
        lead += owners[point];
    }
    return (float)lead - board->komi;
}

// A stretch of points without the colour's stones, and the chains to which it is vital: those
// that have all its empty points as liberties.
typedef struct {
    uint16_t count, chains[4];
} region;

typedef struct {
    const hr_go_board *board;
    const hr_go_neighbors *grid;
    hr_go_color color;
    uint16_t labels[HR_GO_MAX_POINTS]; // a region's number, from 1, or WALL
    region regions[HR_GO_MAX_POINTS + 1];
    uint16_t eyes[HR_GO_MAX_POINTS]; // by chain, its vital regions
    bool fallen[HR_GO_MAX_POINTS];   // by chain
} benson;

static bool touches(const benson *b, int point, int chain) {
    for (int i = 0; i < b->grid[point].count; i++) {
        int other = b->grid[point].points[i];
        if (b->board->stones[other] == b->color && b->board->links[other].chain == chain)
            return true;
    }
    return false;
}

// members[0] is empty.
static region vital_chains(const benson *b, const uint16_t *members, int count) {
    region found = {0};
    const hr_go_neighbors *near = &b->grid[members[0]];
    for (int side = 0; side < near->count; side++) {
        int chain = b->board->links[near->points[side]].chain;
        bool vital = b->board->stones[near->points[side]] == b->color;
        for (int i = 0; i < found.count; i++)
            vital &= found.chains[i] != chain;
        for (int i = 1; i < count && vital; i++)
            vital = b->board->stones[members[i]] || touches(b, members[i], chain);
        if (vital)
            found.chains[found.count++] = chain;
    }
    return found;
}

// Every region has an empty point, or the enemy's stones in it would have no liberty.
static void find_regions(benson *b) {
    int points = hr_go_pass(b->board), label = 0;
    uint16_t members[HR_GO_MAX_POINTS];
    for (int point = 0; point < points; point++) {
        b->labels[point] = b->board->stones[point] == b->color ? WALL : 0;
        b->eyes[point] = 0;
        b->fallen[point] = false;
    }
    for (int point = 0; point < points; point++) {
        if (b->labels[point] || b->board->stones[point])
            continue;
        int count = flood(b->grid, b->labels, point, ++label, members);
        b->regions[label] = vital_chains(b, members, count);
        for (int i = 0; i < b->regions[label].count; i++)
            b->eyes[b->regions[label].chains[i]]++;
    }
}

// The regions beside a chain that can be captured are eyes for no one.
static void fell(benson *b, int chain) {
    b->fallen[chain] = true;
    int stone = chain;
    do {
        for (int i = 0; i < b->grid[stone].count; i++) {
            int label = b->labels[b->grid[stone].points[i]];
            while (label != WALL && b->regions[label].count)
                b->eyes[b->regions[label].chains[--b->regions[label].count]]--;
        }
        stone = b->board->links[stone].next;
    } while (stone != chain);
}

// Returns whether any chain still stands.
static bool fell_weak_chains(benson *b) {
    uint16_t chains[HR_GO_MAX_POINTS];
    int count = 0, before;
    bool hopeful = false;
    for (int point = 0; point < hr_go_pass(b->board); point++) {
        chains[count] = point;
        count += (b->board->stones[point] == b->color) & (b->board->links[point].chain == point);
        hopeful |= b->eyes[point] >= 2;
    }
    if (!hopeful)
        return false;
    do {
        before = count;
        for (int i = count; i-- > 0;) {
            if (b->eyes[chains[i]] < 2) {
                fell(b, chains[i]);
                chains[i] = chains[--count];
            }
        }
    } while (count < before);
    return count > 0;
}

// Beside a living stone the enemy can have no eye, so it cannot live in a space that has fewer
// than two other points that are or could become empty.
static bool has_room_for_enemy(const benson *b, const uint16_t *members, int count) {
    int eyes = 0;
    for (int i = 0; i < count && eyes < 2; i++) {
        bool eye = b->board->stones[members[i]] != hr_go_other(b->color);
        for (int side = 0; side < b->grid[members[i]].count; side++)
            eye &= b->labels[b->grid[members[i]].points[side]] != WALL;
        eyes += eye;
    }
    return eyes >= 2;
}

static int claim(benson *b, int8_t *owners) {
    int points = hr_go_pass(b->board), sign = sign_of(b->color), claimed = 0;
    uint16_t members[HR_GO_MAX_POINTS];
    for (int point = 0; point < points; point++) {
        bool lives = b->labels[point] == WALL && !b->fallen[b->board->links[point].chain];
        b->labels[point] = lives ? WALL : 0;
        if (lives)
            owners[point] = sign;
        claimed += lives;
    }
    for (int point = 0; point < points; point++) {
        if (b->labels[point])
            continue;
        int count = flood(b->grid, b->labels, point, 1, members);
        if (has_room_for_enemy(b, members, count))
            continue;
        for (int i = 0; i < count; i++)
            owners[members[i]] = sign;
        claimed += count;
    }
    return claimed;
}

int hr_go_settled(const hr_go_board *board, int8_t *owners) {
    memset(owners, 0, hr_go_pass(board));
    benson b;
    b.board = board;
    b.grid = hr_go_grid(board->size);
    int count = 0;
    for (b.color = HR_GO_BLACK; b.color <= HR_GO_WHITE; b.color++) {
        find_regions(&b);
        if (fell_weak_chains(&b))
            count += claim(&b, owners);
    }
    return count;
}
