// A turn of the model whose calls are divided between the MCP servers and the inner environment.
#ifndef HR_ENV_MCP_TURN_H
#define HR_ENV_MCP_TURN_H

#include "env/env.h"

// Owns its members. Start from {0}.
typedef struct {
    json_t *message;
    json_t *results; // of its calls so far; null stands for a call of the inner environment
    json_t *finish_reason;
    hr_tokens tokens;
    size_t prompt_length, turn_start;
} hr_mcp_turn;

// Those that give false or NULL have run out of memory.

bool hr_mcp_turn_hold(hr_mcp_turn *held, const hr_env_turn *turn, bool with_tokens);
void hr_mcp_turn_clear(hr_mcp_turn *held);
// The first call that has no result, or NULL.
const json_t *hr_mcp_turn_next_call(const hr_mcp_turn *held);
// Whether some call is the inner environment's.
bool hr_mcp_turn_is_shared(const hr_mcp_turn *held);
// Appends our calls to `earlier` as a turn of their own, and their results. Returns the message
// with only the other calls.
json_t *hr_mcp_turn_split(const hr_mcp_turn *held, json_t *earlier);
// Our results and the inner environment's, in the order of the calls, and then its other messages.
json_t *hr_mcp_turn_merge(const hr_mcp_turn *held, json_t *theirs);

// The call's arguments as an object, or NULL if the model wrote something else.
json_t *hr_mcp_call_arguments(const json_t *call);

#endif
