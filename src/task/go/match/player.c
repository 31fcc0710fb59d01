#include "task/go/match/player.h"

#include "task/go/open.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

static const char program_prefix[] = "gtp:";

static bool open_network(hr_go_entrant *entrant, hr_error *err) {
    if (access(entrant->name, F_OK) != 0 && errno == ENOENT)
        return hr_reject(err, "there is no network %s; if it is a program, write 'gtp:%s'",
                         entrant->name, entrant->name);
    return hr_go_open_network(&entrant->network, entrant->name, err);
}

bool hr_go_entrant_open(hr_go_entrant *entrant, hr_error *err) {
    if (strncmp(entrant->name, program_prefix, strlen(program_prefix)) != 0)
        return open_network(entrant, err);
    entrant->is_program =
        wordexp(entrant->name + strlen(program_prefix), &entrant->words, WRDE_NOCMD) == 0;
    return (entrant->is_program && entrant->words.we_wordc > 0) ||
           hr_reject(err,
                     "'%s' is not a plain command, such as 'gtp:gnugo --mode gtp'. No shell reads "
                     "it: quote special characters, or put it in a script",
                     entrant->name);
}

void hr_go_entrant_free(hr_go_entrant *entrant) {
    if (entrant->is_program)
        wordfree(&entrant->words);
    hr_go_network_free(&entrant->network);
}

static bool ask(hr_go_player *player, const char **answer, bool *refused, hr_error *err,
                const char *format, ...) HR_PRINTF(5);

static bool ask(hr_go_player *player, const char **answer, bool *refused, hr_error *err,
                const char *format, ...) {
    char command[64];
    va_list args;
    va_start(args, format);
    vsnprintf(command, sizeof command, format, args);
    va_end(args);
    return hr_gtp_program_ask(player->engine, command, answer, refused, err) ||
           hr_fail_in(err, "%s", player->entrant->name);
}

static bool start_program(hr_go_player *player, hr_error *err) {
    const hr_go_entrant *entrant = player->entrant;
    const char *answer;
    bool refused;
    if (!hr_gtp_program_open(&player->engine, (const char *const *)entrant->words.we_wordv,
                             entrant->timeout, err))
        return hr_fail_in(err, "%s", entrant->name);
    if (!ask(player, &answer, &refused, err, "known_command kgs-genmove_cleanup"))
        return false;
    player->can_clean_up = !refused && strcmp(answer, "true") == 0;
    return true;
}

// A new thinker has no tree and no cache, so a game depends on its seed alone.
bool hr_go_player_begin(hr_go_player *player, int size, float komi, uint64_t seed, hr_error *err) {
    const char *answer;
    if (player->entrant->is_program)
        return (player->engine || start_program(player, err)) &&
               ask(player, &answer, NULL, err, "boardsize %d", size) &&
               ask(player, &answer, NULL, err, "clear_board") &&
               ask(player, &answer, NULL, err, "komi %g", komi);
    hr_go_thinker_close(player->thinker);
    player->thinker = NULL;
    return (player->pool || hr_pool_open(&player->pool, 1, -1, err)) &&
           hr_go_thinker_open(&player->thinker, &player->entrant->network,
                              (hr_go_thinker_options){.seed = seed}, hr_pool_team(player->pool, 0),
                              err);
}

void hr_go_player_close(hr_go_player *player) {
    hr_gtp_program_close(player->engine);
    hr_go_thinker_close(player->thinker);
    hr_pool_close(player->pool);
}

static char letter_of(const hr_go_board *board) {
    return board->to_move == HR_GO_BLACK ? 'B' : 'W';
}

bool hr_go_player_tell(hr_go_player *player, const hr_go_board *before, int move, hr_error *err) {
    const char *answer;
    return !player->engine || ask(player, &answer, NULL, err, "play %c %s", letter_of(before),
                                  hr_go_vertex_of(before->size, move).text);
}

bool hr_go_player_choose(hr_go_player *player, const hr_go_board *board, bool clean_up, int *move,
                         hr_error *err) {
    if (player->engine) {
        const char *answer;
        if (!ask(player, &answer, NULL, err, "%s %c",
                 clean_up && player->can_clean_up ? "kgs-genmove_cleanup" : "genmove",
                 letter_of(board)))
            return false;
        *move = strcasecmp(answer, "resign") == 0 ? HR_GO_RESIGN
                                                  : hr_go_vertex_parse(board->size, answer);
        return true;
    }
    if (!hr_go_thinker_set_board(player->thinker, board, err))
        return hr_fail_in(err, "%s", player->entrant->name);
    hr_go_thought thought;
    hr_go_think(player->thinker, player->entrant->visits, INFINITY, &thought);
    *move = thought.moves[0].move;
    return true;
}

bool hr_go_player_sees_dead_stones(hr_go_player *player, bool *sees, hr_error *err) {
    const char *answer;
    bool refused;
    if (!player->can_clean_up)
        return true;
    if (!ask(player, &answer, &refused, err, "final_status_list dead"))
        return false;
    *sees |= !refused && *answer;
    return true;
}
