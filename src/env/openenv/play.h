// One episode's conversation with an OpenEnv server, apart from how its messages travel.
#ifndef HR_ENV_OPENENV_PLAY_H
#define HR_ENV_OPENENV_PLAY_H

#include "env/env.h"
#include "env/openenv/settings.h"

// What all episodes share.
typedef struct {
    hr_openenv_settings settings;
    hr_prompt *prompt;
    size_t max_output;
    // A fault in something that has never worked is the config's.
    bool has_opened, has_acted, has_read_step, has_read_success;
    bool has_logged_rejection;
} hr_openenv_rules;

typedef enum { HR_AWAIT_RESET, HR_AWAIT_TOOLS, HR_AWAIT_STEP, HR_AWAIT_CALL } hr_openenv_phase;

// Start from {0}, with the row.
typedef struct {
    json_t *row, *tools;
    hr_openenv_phase phase;
    hr_success success;
    // Of the turn under way.
    json_t *calls, *messages;
    size_t calls_made;
    double reward;
    bool done;
} hr_openenv_play;

// What comes next, which the caller owns. With neither, `problem` fails the episode.
typedef struct {
    json_t *request; // to the server
    json_t *reply;   // of the environment protocol
    hr_error problem;
    bool fatal; // every episode would meet the problem
} hr_openenv_move;

// `move` starts from {0}.
void hr_openenv_play_turn(hr_openenv_play *play, const hr_openenv_rules *rules,
                          const json_t *message, hr_openenv_move *move);
void hr_openenv_play_hear(hr_openenv_play *play, hr_openenv_rules *rules, const json_t *message,
                          hr_openenv_move *move);
void hr_openenv_play_free(hr_openenv_play *play);

#endif
