#include "base/clock.h"
#include "cli/commands.h"
#include "cli/runtime.h"
#include "go/gtp/gtp.h"
#include "task/go/open.h"

#include <unistd.h>

static bool read_options(const hr_args *args, hr_gtp_options *options, hr_error *err) {
    int64_t visits = 0, megabytes = 0, seed = (int64_t)(hr_wall_time() * 1e6);
    *options = (hr_gtp_options){
        .resign = 0.05, .lag = 0.1, .pass_early = hr_args_text(args, "pass-early") != NULL};
    if (!hr_args_integer(args, "visits", 1, 1000000000, &visits, err) ||
        !hr_args_integer(args, "memory", 1, 1 << 20, &megabytes, err) ||
        !hr_args_integer(args, "seed", 0, INT64_MAX, &seed, err) ||
        !hr_args_real(args, "resign", 0, 0.5, &options->resign, err) ||
        !hr_args_real(args, "lag", 0, 60, &options->lag, err))
        return false;
    options->visits = (int)visits;
    options->thinker =
        (hr_go_thinker_options){.memory = (size_t)megabytes << 20, .seed = (uint64_t)seed};
    return true;
}

static bool run(const hr_args *args, hr_error *err) {
    hr_gtp_options options;
    hr_go_network network = {0};
    hr_pool *pool = NULL;
    int threads;
    bool ok =
        read_options(args, &options, err) && hr_args_threads(args, &threads, err) &&
        hr_go_open_network(&network, args->subject, err) && hr_pool_open(&pool, threads, -1, err) &&
        hr_gtp_serve(&network, options, hr_pool_team(pool, 0), STDIN_FILENO, STDOUT_FILENO, err);
    hr_pool_close(pool);
    hr_go_network_free(&network);
    return ok;
}

const hr_command hr_go_gtp_command = {
    .name = "go gtp",
    .subject = "NET",
    .summary = "Play and analyse Go through GTP, as in Sabaki, Lizzie or GoGui",
    .details = "NET is a run folder, an exported network or a Leela Zero file. The engine reads\n"
               "commands from standard input; list_commands names them. It captures dead stones\n"
               "before it passes, if the count needs that. Against a person, add --pass-early.",
    .example = "headrace go gtp runs/go-9x9 --visits 800",
    .flags = {{"visits", "N", "the most for a move (default: as the clock allows, or else 1600)"},
              {"resign", "RATE", "resign below this win rate; 0 is never (default: 0.05)"},
              {"pass-early", NULL, "pass once the game is settled, with dead stones on the board"},
              {"lag", "SECONDS", "what the connection may add to each move (default: 0.1)"},
              {"memory", "MIB", "for the tree and the cache (default: 512)"},
              {"seed", "N", "repeats a game, on one thread and with no clock (default: random)"},
              HR_FLAG_THREADS},
    .run = run,
};
