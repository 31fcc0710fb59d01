// What the files of the GTP engine share.
#ifndef HR_GO_GTP_ENGINE_H
#define HR_GO_GTP_ENGINE_H

#include "go/gtp/channel.h"
#include "go/gtp/clock.h"
#include "go/gtp/gtp.h"
#include "go/gtp/status.h"
#include "go/record.h"

typedef struct {
    const hr_go_network *network;
    hr_gtp_options options;
    hr_go_thinker *thinker;
    hr_go_thinker *judge; // for what the network alone thinks, so that the thinker keeps its tree
    hr_go_thought thought;

    hr_go_record record;
    hr_go_board board; // after the record's last turn
    hr_time_control control;
    hr_go_clock clocks[HR_GO_WHITE + 1];

    hr_go_status status;
    hr_go_board judged; // what the status is of

    hr_gtp_channel channel;
    hr_gtp_request request;
    hr_buf answer;
    bool streaming; // the answer's first line is out, and the command sends the others itself
    bool quitting;
} hr_gtp_engine;

// It reads engine->request, whose count of words is checked, and appends to engine->answer.
// One that fails has changed nothing.
typedef bool hr_gtp_handler(hr_gtp_engine *engine, hr_error *err);

hr_gtp_handler hr_gtp_boardsize, hr_gtp_clear_board, hr_gtp_komi, hr_gtp_play, hr_gtp_undo,
    hr_gtp_fixed_handicap, hr_gtp_place_free_handicap, hr_gtp_set_free_handicap, hr_gtp_loadsgf,
    hr_gtp_printsgf;
hr_gtp_handler hr_gtp_time_settings, hr_gtp_kgs_time_settings, hr_gtp_time_left;
hr_gtp_handler hr_gtp_genmove, hr_gtp_reg_genmove, hr_gtp_genmove_cleanup, hr_gtp_genmove_analyze,
    hr_gtp_analyze;
hr_gtp_handler hr_gtp_showboard, hr_gtp_final_score, hr_gtp_final_status_list, hr_gtp_ownership,
    hr_gtp_policy;

bool hr_gtp_read_color(const char *word, hr_go_color *color, hr_error *err);
bool hr_gtp_read_move(const char *word, int size, int *move, hr_error *err);
// From 0 to 2^31 - 1, as GTP's are.
bool hr_gtp_read_integer(const char *word, int *value, hr_error *err);
bool hr_gtp_read_real(const char *word, double *value, hr_error *err);

// The move must be playable for the colour.
bool hr_gtp_add_move(hr_gtp_engine *engine, hr_go_color color, int move, hr_error *err);
void hr_gtp_restart_clocks(hr_gtp_engine *engine);
// Brings engine->status up to date.
bool hr_gtp_judge(hr_gtp_engine *engine, hr_error *err);

// The arguments of Leela Zero's commands.
typedef struct {
    hr_go_color color;
    double interval; // between two lines; 0 for none
    int least_moves;
    hr_go_bars bars;
} hr_gtp_analysis;

bool hr_gtp_read_analysis(const hr_gtp_engine *engine, hr_gtp_analysis *analysis, hr_error *err);
// Gives the thinker the board, with the analysis's colour to move.
bool hr_gtp_pose(hr_gtp_engine *engine, const hr_gtp_analysis *analysis, hr_error *err);
// As hr_go_think, into engine->thought.
void hr_gtp_think(hr_gtp_engine *engine, int visits, double seconds);
void hr_gtp_begin_stream(hr_gtp_engine *engine);
// One line about engine->thought.
void hr_gtp_send_analysis(hr_gtp_engine *engine, const hr_gtp_analysis *analysis);

#endif
