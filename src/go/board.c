#include "go/board.h"

#include "base/buf.h"
#include "go/grid.h"
#include "go/record.h"

#include <string.h>

enum { NOW = 0x0101 }; // in `past`, the bits of age 0

// A few multiplications, which cost less than the cache lines of a table.
static uint64_t key_of(int point, hr_go_color color) {
    uint64_t z = (uint64_t)(point * 4 + color) * 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
}

static size_t seen_in_use(const hr_go_board *board) {
    return board->seen_count < HR_GO_REMEMBERED ? board->seen_count : HR_GO_REMEMBERED;
}

static size_t filter_word(const hr_go_board *board, uint64_t hash) {
    return hash / 64 % HR_COUNT(board->seen_filter);
}

static void remember(hr_go_board *board) {
    board->seen_filter[filter_word(board, board->hash)] |= (uint64_t)1 << board->hash % 64;
    board->seen[board->seen_count++ % HR_GO_REMEMBERED] = board->hash;
}

static bool was_seen(const hr_go_board *board, uint64_t hash) {
    if (!(board->seen_filter[filter_word(board, hash)] >> hash % 64 & 1))
        return false;
    for (size_t i = seen_in_use(board); i-- > 0;)
        if (board->seen[i] == hash)
            return true;
    return false;
}

static void clear(hr_go_board *board, int size, float komi) {
    memset(board, 0, offsetof(hr_go_board, seen));
    board->size = size;
    board->komi = komi;
    board->to_move = HR_GO_BLACK;
    board->hash = key_of(size, HR_GO_EMPTY); // so that sizes differ
    for (int age = 0; age < HR_GO_HISTORY; age++)
        board->recent[age] = HR_GO_NO_MOVE;
}

void hr_go_start(hr_go_board *board, int size, float komi) {
    clear(board, size, komi);
    remember(board);
}

void hr_go_copy(hr_go_board *to, const hr_go_board *from) {
    if (to == from)
        return;
    size_t points = hr_go_pass(from);
    memcpy(to, from, offsetof(hr_go_board, past) + points * sizeof *from->past);
    memcpy(to->links, from->links, points * sizeof *from->links);
    memcpy(to->held, from->held, points);
    to->seen_count = from->seen_count;
    memcpy(to->seen_filter, from->seen_filter, sizeof from->seen_filter);
    memcpy(to->seen, from->seen, seen_in_use(from) * sizeof *from->seen);
}

static void join(hr_go_link *links, int one, int other) {
    int kept = links[one].length >= links[other].length ? one : other, lost = one + other - kept;
    links[kept].length += links[lost].length;
    links[kept].contacts += links[lost].contacts;
    int stone = lost;
    do {
        links[stone].chain = kept;
        stone = links[stone].next;
    } while (stone != lost);
    int after_lost = links[lost].next;
    links[lost].next = links[kept].next;
    links[kept].next = after_lost;
}

static void add_stone(hr_go_board *board, const hr_go_neighbors *grid, int point,
                      hr_go_color color) {
    hr_go_link *links = board->links;
    const hr_go_neighbors *near = &grid[point];
    board->stones[point] = color;
    board->held[point] |= color;
    board->past[point] |= color == HR_GO_BLACK ? 1 : 1 << 8;
    board->hash ^= key_of(point, color);
    links[point] = (hr_go_link){.chain = point, .next = point, .length = 1};
    for (int i = 0; i < near->count; i++) {
        int other = near->points[i], own = links[point].chain;
        if (!board->stones[other]) {
            links[own].contacts++;
            continue;
        }
        int chain = links[other].chain;
        links[chain].contacts--;
        if (board->stones[other] == color && chain != own)
            join(links, chain, own);
    }
}

static void capture(hr_go_board *board, const hr_go_neighbors *grid, int chain) {
    hr_go_color color = board->stones[chain], captor = hr_go_other(color);
    int stone = chain;
    do {
        board->stones[stone] = HR_GO_EMPTY;
        board->past[stone] &= ~NOW;
        board->hash ^= key_of(stone, color);
        for (int i = 0; i < grid[stone].count; i++) {
            int other = grid[stone].points[i];
            if (board->stones[other] == captor)
                board->links[board->links[other].chain].contacts++;
        }
        stone = board->links[stone].next;
    } while (stone != chain);
}

bool hr_go_set_up(hr_go_board *board, const uint8_t *stones, hr_go_color to_move, hr_error *err) {
    const hr_go_neighbors *grid = hr_go_grid(board->size);
    int points = hr_go_pass(board);
    hr_go_board made;
    clear(&made, board->size, board->komi);
    for (int point = 0; point < points; point++) {
        if (stones[point] > HR_GO_WHITE)
            return hr_reject(err, "the point %s has no colour of Go",
                             hr_go_vertex_of(board->size, point).text);
        if (stones[point]) {
            add_stone(&made, grid, point, stones[point]);
            made.past[point] *= 0xff;
        }
    }
    for (int point = 0; point < points; point++)
        if (stones[point] && !made.links[made.links[point].chain].contacts)
            return hr_reject(err, "the stone on %s is set up without liberties",
                             hr_go_vertex_of(board->size, point).text);
    made.to_move = to_move == HR_GO_WHITE ? HR_GO_WHITE : HR_GO_BLACK;
    remember(&made);
    hr_go_copy(board, &made);
    return true;
}

void hr_go_play(hr_go_board *board, int move) {
    hr_go_color color = board->to_move, enemy = hr_go_other(color);
    int points = hr_go_pass(board);
    for (int point = 0; point < points; point++)
        board->past[point] = (board->past[point] << 1 & ~NOW) | (board->past[point] & NOW);
    memmove(board->recent + 1, board->recent, sizeof board->recent - sizeof *board->recent);
    board->recent[0] = move;
    board->move_count++;
    board->to_move = enemy;
    board->passes = move == points ? board->passes + 1 : 0;
    if (move == points)
        return;
    const hr_go_neighbors *grid = hr_go_grid(board->size);
    add_stone(board, grid, move, color);
    for (int i = 0; i < grid[move].count; i++) {
        int other = grid[move].points[i], chain = board->links[other].chain;
        if (board->stones[other] == enemy && !board->links[chain].contacts)
            capture(board, grid, chain);
    }
    remember(board);
}

// Whether the empty point with these neighbours is the chain's last liberty.
static bool is_last_liberty(const hr_go_board *board, const hr_go_neighbors *near, int chain) {
    int contacts = board->links[chain].contacts;
    if (contacts > near->count)
        return false;
    for (int i = 0; i < near->count; i++)
        contacts -= board->stones[near->points[i]] && board->links[near->points[i]].chain == chain;
    return contacts == 0;
}

static inline bool is_suicide(const hr_go_board *board, const hr_go_neighbors *near) {
    bool open = false;
    for (int i = 0; i < near->count; i++)
        open |= !board->stones[near->points[i]];
    if (open)
        return false;
    for (int i = 0; i < near->count; i++) {
        int other = near->points[i];
        bool own = board->stones[other] == board->to_move;
        if (own != is_last_liberty(board, near, board->links[other].chain))
            return false;
    }
    return true;
}

static uint64_t hash_after(const hr_go_board *board, const hr_go_neighbors *near, int point) {
    hr_go_color enemy = hr_go_other(board->to_move);
    uint64_t hash = board->hash ^ key_of(point, board->to_move);
    int taken[4], count = 0;
    for (int i = 0; i < near->count; i++) {
        int chain = board->links[near->points[i]].chain;
        bool falls = board->stones[near->points[i]] == enemy && is_last_liberty(board, near, chain);
        for (int earlier = 0; earlier < count; earlier++)
            falls &= taken[earlier] != chain;
        if (!falls)
            continue;
        int stone = taken[count++] = chain;
        do {
            hash ^= key_of(stone, enemy);
            stone = board->links[stone].next;
        } while (stone != chain);
    }
    return hash;
}

// A position can only come back through a point on which the mover has had a stone before.
static inline bool repeats(const hr_go_board *board, const hr_go_neighbors *near, int point) {
    return board->held[point] & board->to_move && was_seen(board, hash_after(board, near, point));
}

bool hr_go_is_playable(const hr_go_board *board, int move) {
    if (move < 0 || move >= hr_go_pass(board))
        return move == hr_go_pass(board);
    return !board->stones[move] && !is_suicide(board, &hr_go_grid(board->size)[move]);
}

bool hr_go_is_legal(const hr_go_board *board, int move) {
    return hr_go_is_playable(board, move) &&
           (move == hr_go_pass(board) || !repeats(board, &hr_go_grid(board->size)[move], move));
}

// Without a branch, which the stones would make unpredictable. `points` has room for one more.
static int list_empty(const hr_go_board *board, uint16_t *points) {
    int count = 0;
    for (int point = 0, end = hr_go_pass(board); point < end; point++) {
        points[count] = point;
        count += !board->stones[point];
    }
    return count;
}

int hr_go_legal_moves(const hr_go_board *board, uint16_t *moves) {
    const hr_go_neighbors *grid = hr_go_grid(board->size);
    int count = 0, empty = list_empty(board, moves);
    for (int i = 0; i < empty; i++) {
        int point = moves[count] = moves[i];
        count += !is_suicide(board, &grid[point]) && !repeats(board, &grid[point], point);
    }
    moves[count] = hr_go_pass(board);
    return count + 1;
}

void hr_go_ko_points(const hr_go_board *board, uint8_t *forbidden) {
    const hr_go_neighbors *grid = hr_go_grid(board->size);
    int points = hr_go_pass(board);
    for (int point = 0; point < points; point++)
        forbidden[point] = !board->stones[point] & !!(board->held[point] & board->to_move);
    for (int point = 0; point < points; point++)
        if (forbidden[point])
            forbidden[point] =
                repeats(board, &grid[point], point) && !is_suicide(board, &grid[point]);
}

void hr_go_past_stones(const hr_go_board *board, int age, uint8_t *stones) {
    for (int point = 0, end = hr_go_pass(board); point < end; point++) {
        uint16_t then = board->past[point] >> age;
        stones[point] = (then & 1) | (then >> 7 & 2);
    }
}

void hr_go_liberties(const hr_go_board *board, uint8_t *liberties) {
    const hr_go_neighbors *grid = hr_go_grid(board->size);
    int points = hr_go_pass(board);
    // Empty points form one more chain, and `last` keeps a liberty from counting twice.
    uint16_t chains[HR_GO_MAX_POINTS], empty[HR_GO_MAX_MOVES];
    struct {
        uint16_t count, last;
    } tallies[HR_GO_MAX_POINTS + 1];
    memset(tallies, 0, (points + 1) * sizeof *tallies);
    for (int point = 0; point < points; point++)
        chains[point] = (board->links[point].chain + 1) * !!board->stones[point];
    for (int i = list_empty(board, empty); i > 0; i--) {
        const hr_go_neighbors *near = &grid[empty[i - 1]];
        for (int side = 0; side < near->count; side++) {
            int chain = chains[near->points[side]];
            tallies[chain].count += tallies[chain].last != i;
            tallies[chain].last = i;
        }
    }
    tallies[0].count = 0;
    for (int point = 0; point < points; point++) {
        int count = tallies[chains[point]].count;
        liberties[point] = count < 255 ? count : 255;
    }
}

bool hr_go_fills_own_eye(const hr_go_board *board, int move) {
    if (move < 0 || move >= hr_go_pass(board) || board->stones[move])
        return false;
    int size = board->size;
    const hr_go_neighbors *near = &hr_go_grid(size)[move];
    bool one_chain = true;
    for (int i = 0; i < near->count; i++) {
        if (board->stones[near->points[i]] != board->to_move)
            return false;
        one_chain &= board->links[near->points[i]].chain == board->links[near->points[0]].chain;
    }
    int flaws = near->count < 4; // the edge is as bad as one enemy on a diagonal
    for (int y = move / size - 1; y <= move / size + 1; y += 2)
        for (int x = move % size - 1; x <= move % size + 1; x += 2)
            if (x >= 0 && x < size && y >= 0 && y < size)
                flaws += board->stones[y * size + x] == hr_go_other(board->to_move);
    return one_chain || flaws < 2;
}
