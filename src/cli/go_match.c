#include "base/log.h"
#include "cli/commands.h"
#include "cli/runtime.h"
#include "go/board.h"
#include "task/go/match/match.h"

#include <math.h>
#include <stdio.h>

static bool read_options(const hr_args *args, hr_go_match_options *options, hr_error *err) {
    int64_t games = 100, size = 0, visits = 800, opening = 2, seed = 1;
    *options = (hr_go_match_options){.players = {args->subject, args->second_subject},
                                     .komi = NAN,
                                     .timeout = 600,
                                     .folder = hr_args_text(args, "sgf")};
    if (!hr_args_integer(args, "games", 1, 1000000, &games, err) ||
        !hr_args_integer(args, "size", HR_GO_MIN_SIZE, HR_GO_MAX_SIZE, &size, err) ||
        !hr_args_real(args, "komi", -HR_GO_MAX_POINTS, HR_GO_MAX_POINTS, &options->komi, err) ||
        !hr_args_integer(args, "visits", 1, 100000000, &visits, err) ||
        !hr_args_integer(args, "opening", 0, HR_GO_MAX_POINTS, &opening, err) ||
        !hr_args_integer(args, "seed", 0, INT64_MAX, &seed, err) ||
        !hr_args_real(args, "timeout", 0.01, 1e6, &options->timeout, err))
        return false;
    options->games = (int)games;
    options->size = (int)size;
    options->opening_moves = (int)opening;
    options->seed = (uint64_t)seed;
    options->visits[0] = (int)visits;
    bool ok = hr_args_integer(args, "visits-b", 1, 100000000, &visits, err) &&
              hr_args_threads(args, &options->threads, err);
    options->visits[1] = (int)visits;
    return ok;
}

static int count_at(const json_t *object, const char *key) {
    return (int)json_integer_value(json_object_get(object, key));
}

static void print_side(const char *label, const json_t *side) {
    if (count_at(side, "games"))
        printf("%-9s %5.1f%%  %d won, %d drawn, %d lost\n", label,
               100 * json_number_value(json_object_get(side, "score")), count_at(side, "won"),
               count_at(side, "drawn"), count_at(side, "lost"));
}

static void print_plainly(const json_t *result) {
    const json_t *interval = json_object_get(result, "interval"),
                 *elo = json_object_get(result, "elo");
    printf("A against B on %dx%d, with komi %g\n", count_at(result, "size"),
           count_at(result, "size"), json_number_value(json_object_get(result, "komi")));
    print_side("In all", result);
    print_side("As Black", json_object_get(result, "as_black"));
    print_side("As White", json_object_get(result, "as_white"));
    printf("95%% interval %.1f%% to %.1f%%", 100 * json_number_value(json_array_get(interval, 0)),
           100 * json_number_value(json_array_get(interval, 1)));
    if (json_is_number(elo))
        printf("; %+.0f Elo", json_number_value(elo));
    if (count_at(result, "forfeits"))
        printf("; games ended by an illegal move: %d", count_at(result, "forfeits"));
    printf("\n");
}

static bool run(const hr_args *args, hr_error *err) {
    hr_go_match_options options;
    json_t *result;
    if (!read_options(args, &options, err) || !hr_go_match_run(&options, &result, err))
        return false;
    if (hr_args_text(args, "json"))
        return hr_print_json(result, err);
    hr_log_status("");
    print_plainly(result);
    json_decref(result);
    return true;
}

const hr_command hr_go_match_command = {
    .name = "go match",
    .subject = "A",
    .second_subject = "B",
    .summary = "Play two networks or GTP programs against each other",
    .details =
        "Each is a NET or gtp:COMMAND. Every opening is played with both colours, and a draw\n"
        "counts as half.",
    .example = "headrace go match runs/go-9x9 'gtp:gnugo --mode gtp --chinese-rules' --games 20",
    .flags = {{"games", "N", "(default: 100)"},
              {"size", "N", "of the board (default: the first network's, or 19)"},
              {"komi", "X", "(default: what is fair: 9 on 7x7, 7.5 on larger boards)"},
              {"visits", "N", "a move, for networks (default: 800)"},
              {"visits-b", "N", "the same for B alone"},
              {"opening", "N", "random first moves, from the third line inward (default: 2)"},
              {"seed", "N", "(default: 1)"},
              {"sgf", "DIR", "saves the games; the same command then carries on"},
              {"timeout", "SECONDS", "for a program's answer (default: 600)"},
              {"threads", "N", "games at once (default: one a core)"},
              HR_FLAG_JSON},
    .run = run,
};
