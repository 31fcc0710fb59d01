#include "go/gtp/status.h"

#include "go/grid.h"

#include <math.h>
#include <string.h>

static const float dead_below = -0.35F, sure_above = 0.7F;

static float sign_of(hr_go_color color) {
    return color == HR_GO_BLACK ? 1 : -1;
}

static void estimate_ownership(const hr_go_board *board, const float *belief, float *ownership) {
    int8_t certain[HR_GO_MAX_POINTS];
    if (hr_go_settled(board, certain) < hr_go_pass(board))
        hr_go_play_out(board, ownership);
    for (int point = 0; point < hr_go_pass(board); point++)
        ownership[point] = certain[point]
                               ? (float)certain[point]
                               : belief[point] + (1 - fabsf(belief[point])) * ownership[point];
}

int hr_go_list_chain(const hr_go_board *board, int start, uint16_t *members) {
    const hr_go_neighbors *grid = hr_go_grid(board->size);
    bool seen[HR_GO_MAX_POINTS] = {0};
    int count = 1;
    members[0] = start;
    seen[start] = true;
    for (int done = 0; done < count; done++)
        for (int i = 0; i < grid[members[done]].count; i++) {
            int point = grid[members[done]].points[i];
            if (!seen[point] && board->stones[point] == board->stones[start])
                members[count++] = point;
            seen[point] = true;
        }
    return count;
}

static void find_dead(const hr_go_board *board, hr_go_status *status) {
    uint16_t members[HR_GO_MAX_POINTS];
    for (int point = 0; point < hr_go_pass(board); point++) {
        if (!board->stones[point] || status->fates[point])
            continue;
        int count = hr_go_list_chain(board, point, members);
        float held = 0;
        for (int i = 0; i < count; i++)
            held += sign_of(board->stones[point]) * status->ownership[members[i]];
        for (int i = 0; i < count; i++)
            status->fates[members[i]] = held < dead_below * (float)count ? HR_GO_DEAD : HR_GO_ALIVE;
    }
}

// If neither side can fill the neutral point, the chains beside it are in seki.
static bool mark_seki(const hr_go_board *living, int point, hr_go_status *status) {
    if (!hr_go_is_self_atari(living, point, HR_GO_BLACK, 2) ||
        !hr_go_is_self_atari(living, point, HR_GO_WHITE, 2))
        return false;
    const hr_go_neighbors *near = &hr_go_grid(living->size)[point];
    uint16_t members[HR_GO_MAX_POINTS];
    for (int i = 0; i < near->count; i++)
        if (living->stones[near->points[i]])
            for (int left = hr_go_list_chain(living, near->points[i], members); left--;)
                status->fates[members[left]] = HR_GO_SEKI;
    return true;
}

void hr_go_status_of(const hr_go_board *board, const float *belief, hr_go_status *status) {
    memset(status, 0, sizeof *status);
    estimate_ownership(board, belief, status->ownership);
    find_dead(board, status);

    int points = hr_go_pass(board);
    uint8_t stones[HR_GO_MAX_POINTS] = {0};
    for (int point = 0; point < points; point++)
        stones[point] = status->fates[point] == HR_GO_DEAD ? HR_GO_EMPTY : board->stones[point];
    hr_go_board living;
    hr_error unused; // removing stones takes no liberty away
    hr_go_start(&living, board->size, board->komi);
    hr_go_set_up(&living, stones, HR_GO_BLACK, &unused);
    int8_t owners[HR_GO_MAX_POINTS];
    status->lead = hr_go_score(&living, owners);

    status->settled = true;
    for (int point = 0; point < points; point++)
        status->settled &= owners[point]
                               ? (float)owners[point] * status->ownership[point] > sure_above
                               : mark_seki(&living, point, status);
}

static int outcome(const hr_go_board *board, float lead) {
    lead *= sign_of(board->to_move);
    return (lead > 0) - (lead < 0);
}

static bool has_dead_enemies(const hr_go_board *board, const hr_go_status *status) {
    for (int point = 0; point < hr_go_pass(board); point++)
        if (status->fates[point] == HR_GO_DEAD && board->stones[point] != board->to_move)
            return true;
    return false;
}

bool hr_go_should_pass(const hr_go_board *board, const hr_go_status *status, hr_go_manner manner,
                       bool search_passes, float value) {
    int as_it_stands = outcome(board, hr_go_score(board, NULL));
    int agreed = outcome(board, status->lead);
    if (manner == HR_GO_PASS_LAST && has_dead_enemies(board, status))
        return false;
    if (manner != HR_GO_PASS_EARLY) // even a first pass lets the opponent end the game
        return search_passes && as_it_stands >= agreed;
    if (agreed > 0 && board->passes && value > 0)
        return true;
    if (status->settled && (agreed > 0 || value <= 0 || search_passes))
        return true;
    return search_passes && agreed >= as_it_stands;
}
