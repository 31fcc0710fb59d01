// The table of commands, and the loop that answers them.
#include "go/gtp/engine.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { ANY = HR_GTP_MOST_WORDS, JUDGE_MEMORY = 1 << 20 };

typedef struct {
    const char *name;
    int least, most; // words
    const char *usage;
    hr_gtp_handler *run;
    const char *answer; // of a command that has no handler
} command;

static hr_gtp_handler known_command, list_commands, quit;

static const command commands[] = {
    {"protocol_version", .answer = "2"},
    {"name", .answer = "Headrace"},
    // Lizzie takes the first word for Leela Zero's version, and objects to one below 0.15.
    {"version", .answer = "0.17 compatible, Headrace " HR_VERSION},
    {"known_command", 1, 1, "NAME", .run = known_command},
    {"list_commands", .run = list_commands},
    {"quit", .run = quit},
    {"boardsize", 1, 2, "SIZE", .run = hr_gtp_boardsize},
    {"clear_board", .run = hr_gtp_clear_board},
    {"komi", 1, 1, "POINTS", .run = hr_gtp_komi},
    {"play", 2, 2, "COLOR VERTEX", .run = hr_gtp_play},
    {"genmove", 1, 1, "COLOR", .run = hr_gtp_genmove},
    {"reg_genmove", 1, 1, "COLOR", .run = hr_gtp_reg_genmove},
    {"undo", .run = hr_gtp_undo},
    {"fixed_handicap", 1, 1, "STONES", .run = hr_gtp_fixed_handicap},
    {"place_free_handicap", 1, 1, "STONES", .run = hr_gtp_place_free_handicap},
    {"set_free_handicap", 0, ANY, .run = hr_gtp_set_free_handicap},
    {"loadsgf", 1, ANY, "FILE [MOVE]", .run = hr_gtp_loadsgf},
    {"printsgf", 0, ANY, .run = hr_gtp_printsgf},
    {"showboard", .run = hr_gtp_showboard},
    {"time_settings", 3, 3, "MAIN PERIOD STONES", .run = hr_gtp_time_settings},
    {"time_left", 3, 3, "COLOR SECONDS STONES", .run = hr_gtp_time_left},
    {"final_score", .run = hr_gtp_final_score},
    {"final_status_list", 1, 1, "alive|dead|seki", .run = hr_gtp_final_status_list},
    {"kgs-time_settings", 1, 4, "SYSTEM [MAIN [PERIOD COUNT]]", .run = hr_gtp_kgs_time_settings},
    {"kgs-genmove_cleanup", 1, 1, "COLOR", .run = hr_gtp_genmove_cleanup},
    {"lz-analyze", 0, ANY, .run = hr_gtp_analyze},
    {"lz-genmove_analyze", 0, ANY, .run = hr_gtp_genmove_analyze},
    {"gogui-analyze_commands", .answer = "dboard/Ownership/headrace-ownership\n"
                                         "sboard/Policy in percent/headrace-policy\n"
                                         "plist/Dead stones/final_status_list dead\n"
                                         "string/Score/final_score"},
    {"headrace-ownership", .run = hr_gtp_ownership},
    {"headrace-policy", .run = hr_gtp_policy},
};

static const command *find(const char *name) {
    for (size_t i = 0; i < HR_COUNT(commands); i++)
        if (strcmp(commands[i].name, name) == 0)
            return &commands[i];
    return NULL;
}

static bool known_command(hr_gtp_engine *engine, hr_error *err) {
    (void)err;
    hr_buf_puts(&engine->answer, find(engine->request.words[0]) ? "true" : "false");
    return true;
}

static bool list_commands(hr_gtp_engine *engine, hr_error *err) {
    (void)err;
    for (size_t i = 0; i < HR_COUNT(commands); i++)
        hr_buf_printf(&engine->answer, "%s\n", commands[i].name);
    return true;
}

static bool quit(hr_gtp_engine *engine, hr_error *err) {
    (void)err;
    engine->quitting = true;
    return true;
}

static bool obey(hr_gtp_engine *engine, hr_error *err) {
    const hr_gtp_request *request = &engine->request;
    const command *found = find(request->name);
    if (!found)
        return hr_reject(err, "unknown command");
    if (request->too_long)
        return hr_reject(err, "syntax error: a command may have %d bytes and %d arguments",
                         HR_GTP_LONGEST_LINE, HR_GTP_MOST_WORDS);
    if (request->count < found->least || request->count > found->most)
        return hr_reject(err, "syntax error: %s takes %s", found->name,
                         found->usage ? found->usage : "no arguments");
    if (found->answer)
        hr_buf_puts(&engine->answer, found->answer);
    return (found->answer || found->run(engine, err)) && hr_buf_check(&engine->answer, err);
}

void hr_gtp_begin_stream(hr_gtp_engine *engine) {
    engine->streaming = true;
    hr_buf_printf(&engine->answer, "=%s\n", engine->request.id);
    hr_gtp_send(&engine->channel, hr_buf_text(&engine->answer));
    hr_buf_truncate(&engine->answer, 0);
}

static bool converse(hr_gtp_engine *engine, hr_error *err) {
    hr_gtp_channel *channel = &engine->channel;
    while (!engine->quitting && !channel->write_failure &&
           hr_gtp_receive(channel, &engine->request)) {
        engine->streaming = false;
        bool ok = obey(engine, err);
        if (engine->streaming && !ok) // GTP has no way to take a success back
            return false;
        const char *text = ok ? hr_buf_text(&engine->answer) : err->message;
        if (engine->streaming) {
            hr_gtp_send(channel, text);
            hr_gtp_send(channel, "\n");
        } else {
            hr_gtp_send_answer(channel, ok, engine->request.id, text);
        }
        hr_buf_free(&engine->answer);
    }
    errno = channel->write_failure ? channel->write_failure : channel->read_failure;
    return !errno || hr_fail_errno(err, channel->write_failure ? "cannot write an answer"
                                                               : "cannot read a command");
}

bool hr_gtp_serve(const hr_go_network *network, hr_gtp_options options, hr_team *team, int in,
                  int out, hr_error *err) {
    hr_gtp_engine *engine = calloc(1, sizeof *engine);
    if (!engine)
        return hr_no_memory(err);
    engine->network = network;
    engine->options = options;
    engine->channel = (hr_gtp_channel){.in = in, .out = out};
    engine->record = (hr_go_record){.size = network->shape.size, .komi = network->shape.komi};
    hr_go_start(&engine->board, network->shape.size, network->shape.komi);
    hr_go_thinker_options small = {.memory = JUDGE_MEMORY};
    bool ok = hr_go_thinker_open(&engine->thinker, network, options.thinker, team, err) &&
              hr_go_thinker_open(&engine->judge, network, small, team, err) &&
              converse(engine, err);
    hr_go_thinker_close(engine->judge);
    hr_go_thinker_close(engine->thinker);
    hr_go_record_free(&engine->record);
    hr_buf_free(&engine->answer);
    free(engine);
    return ok;
}
