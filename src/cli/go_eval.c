#include "cli/commands.h"
#include "cli/runtime.h"
#include "go/network.h"
#include "go/record.h"
#include "task/go/open.h"

#include <stdio.h>

enum { SYMMETRIES = 8, SHOWN_MOVES = 5 };

typedef struct {
    hr_go_network network;
    hr_go_board board;
    hr_go_output output;
    float policy[HR_GO_MAX_MOVES];
} verdict;

static bool load_position(hr_go_board *board, const char *path, hr_error *err) {
    hr_go_record record = {0};
    bool ok =
        hr_sgf_load(&record, path, err) &&
        (hr_go_record_replay(&record, record.count, board, err) || hr_fail_in(err, "%s", path));
    hr_go_record_free(&record);
    return ok;
}

static bool evaluate(verdict *self, uint8_t symmetry, hr_error *err) {
    hr_go_prepared *prepared = NULL;
    hr_go_runner *runner = NULL;
    bool ok = hr_go_prepared_open(&prepared, &self->network, self->board.size, err) &&
              hr_go_runner_open(&runner, &self->network, self->board.size, err);
    if (ok) {
        hr_go_input input;
        hr_go_input_of(&self->network.shape, &self->board, &input);
        hr_go_prepared_update_exactly(prepared, (const float *)self->network.weights.data);
        hr_go_run(runner, prepared, &input, &symmetry, 1, true, &self->output);
        int moves = hr_go_pass(&self->board) + 1;
        float top = hr_kernels.max(self->output.logits, moves);
        float sum = hr_kernels.exp_sum(self->policy, self->output.logits, moves, top, 1);
        hr_scale(self->policy, 1 / sum, moves);
    }
    hr_go_runner_close(runner);
    hr_go_prepared_close(prepared);
    return ok;
}

static bool knows_area(const verdict *self) {
    return self->network.shape.architecture == HR_GO_FAST;
}

static json_t *describe(const verdict *self) {
    size_t points = (size_t)hr_go_pass(&self->board);
    return json_pack(
        "{s:o,s:o,s:s,s:i,s:o,s:o}", "policy", hr_json_floats(self->policy, points + 1), "winrate",
        hr_json_float((1 + self->output.value) / 2), "to_move",
        self->board.to_move == HR_GO_BLACK ? "black" : "white", "size", self->board.size, "lead",
        knows_area(self) ? hr_json_float(self->output.lead) : json_null(), "ownership",
        knows_area(self) ? hr_json_floats(self->output.ownership, points) : json_null());
}

static void print(const verdict *self) {
    const hr_go_board *board = &self->board;
    printf("to move   %s\n", board->to_move == HR_GO_BLACK ? "Black" : "White");
    printf("winrate   %.1f%%\n", 50 * (1 + self->output.value));
    if (knows_area(self))
        printf("lead      %+.1f points, with komi %g\n", self->output.lead, board->komi);
    uint16_t moves[HR_GO_MAX_MOVES];
    int count = hr_go_legal_moves(board, moves);
    for (int shown = 0; shown < hr_min(count, SHOWN_MOVES); shown++) {
        int best = shown;
        for (int i = shown + 1; i < count; i++)
            best = self->policy[moves[i]] > self->policy[moves[best]] ? i : best;
        printf("%-9s %-4s %5.1f%%\n", shown ? "" : "moves",
               hr_go_vertex_of(board->size, moves[best]).text, 100 * self->policy[moves[best]]);
        moves[best] = moves[shown];
    }
}

static bool run(const hr_args *args, hr_error *err) {
    verdict self = {0};
    int64_t symmetry = 0;
    int threads;
    bool ok =
        hr_args_integer(args, "symmetry", 0, SYMMETRIES - 1, &symmetry, err) &&
        hr_args_threads(args, &threads, err) &&
        hr_go_open_network(&self.network, args->subject, err) &&
        load_position(&self.board, args->second_subject, err) &&
        (evaluate(&self, (uint8_t)symmetry, err) || hr_fail_in(err, "%s", args->second_subject));
    if (ok && hr_args_text(args, "json"))
        ok = hr_print_json(describe(&self), err);
    else if (ok)
        print(&self);
    hr_go_network_free(&self.network);
    return ok;
}

const hr_command hr_go_eval_command = {
    .name = "go eval",
    .subject = "NET",
    .second_subject = "FILE.sgf",
    .summary = "Show what a Go network, without search, makes of a game's last position",
    .details =
        "NET is a run folder, an exported network or a Leela Zero file. All is for the side\n"
        "to move. In JSON the policy has every point, legal or not, at y * size + x from\n"
        "A1, and then the pass.",
    .example = "headrace go eval runs/go-9x9 game.sgf --json",
    .flags = {{"symmetry", "N", "turn or mirror the board for the network, 0 to 7 (default: 0)"},
              {"threads", "N", "accepted as by other commands; one position takes one thread"},
              HR_FLAG_JSON},
    .run = run,
};
