// The geometry of a board: neighbours, symmetries and handicap points.
#include "go/grid.h"

#include "base/memory.h"
#include "go/board.h"

#include <pthread.h>

static hr_go_neighbors grids[HR_GO_MAX_SIZE + 1][HR_GO_MAX_POINTS];

static void fill_grids(void) {
    for (int size = HR_GO_MIN_SIZE; size <= HR_GO_MAX_SIZE; size++) {
        for (int point = 0; point < size * size; point++) {
            hr_go_neighbors *near = &grids[size][point];
            if (point >= size)
                near->points[near->count++] = point - size;
            if (point % size > 0)
                near->points[near->count++] = point - 1;
            if (point % size < size - 1)
                near->points[near->count++] = point + 1;
            if (point < size * (size - 1))
                near->points[near->count++] = point + size;
        }
    }
}

const hr_go_neighbors *hr_go_grid(int size) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_grids);
    return grids[size];
}

enum { MIRROR_X = 1, MIRROR_Y = 2, THEN_TRANSPOSE = 4 };

int hr_go_transform(int size, int symmetry, int move) {
    if (move < 0 || move >= size * size)
        return move;
    int x = move % size, y = move / size;
    if (symmetry & MIRROR_X)
        x = size - 1 - x;
    if (symmetry & MIRROR_Y)
        y = size - 1 - y;
    return symmetry & THEN_TRANSPOSE ? x * size + y : y * size + x;
}

static int most_fixed(int size) {
    return size < 7 ? 0 : size == 7 || size % 2 == 0 ? 4 : 9;
}

bool hr_go_fixed_handicap(int size, int count, uint16_t *points) {
    if (count < 2 || count > most_fixed(size))
        return false;
    int low = size < 13 ? 2 : 3, middle = size / 2, high = size - 1 - low;
    const int places[8][2] = {{low, low},    {high, high},   {low, high},   {high, low},
                              {low, middle}, {high, middle}, {middle, low}, {middle, high}};
    bool centre = count > 4 && count % 2;
    for (int i = 0; i < count - centre; i++)
        points[i] = places[i][1] * size + places[i][0];
    if (centre)
        points[count - 1] = middle * size + middle;
    return true;
}

// The point farthest from the stones. The edge repels as a stone just beyond it would, so that the
// first lines fill last.
static int widest_gap(int size, const uint16_t *stones, int count) {
    int best = 0, best_room = -1;
    for (int point = 0; point < size * size; point++) {
        int x = point % size, y = point / size;
        int line = 1 + hr_min(hr_min(x, size - 1 - x), hr_min(y, size - 1 - y));
        int room = line * line;
        for (int i = 0; i < count && room > best_room; i++) {
            int dx = stones[i] % size - x, dy = stones[i] / size - y;
            room = hr_min(room, dx * dx + dy * dy);
        }
        if (room > best_room) {
            best = point;
            best_room = room;
        }
    }
    return best;
}

bool hr_go_free_handicap(int size, int count, uint16_t *points) {
    if (count < 2 || count >= size * size)
        return false;
    int placed = hr_min(count, most_fixed(size));
    hr_go_fixed_handicap(size, placed, points);
    for (; placed < count; placed++)
        points[placed] = widest_gap(size, points, placed);
    return true;
}
