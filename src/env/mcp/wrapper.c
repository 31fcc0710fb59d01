// env.mcp: adds the tools of MCP servers to an inner environment, which sets the problems and gives
// the rewards. A turn's calls run one after another, as a later one may rely on an earlier one.
#include "env/kind.h"
#include "env/mcp/content.h"
#include "env/mcp/toolbox.h"
#include "env/mcp/turn.h"
#include "env/tools.h"
#include "text/toolcall.h"

#include <math.h>
#include <stdlib.h>

// An environment has no descriptor to wait on, so while both sides owe a reply they take turns.
static const double shared_slice_s = 0.001;

typedef struct {
    hr_env_episodes *episodes;
    hr_env *inner;
    hr_mcp_toolbox *toolbox;
    size_t max_output;
    size_t forwarded; // requests that the inner environment has yet to answer
} wrapper;

typedef struct {
    bool forwarded, calling;
    bool inner_has_tools;
    json_t *earlier; // what the inner environment has not seen
    hr_mcp_turn turn;
    hr_mcp_call call;
} wrapped_episode;

static void set_forwarded(wrapper *self, wrapped_episode *state, bool forwarded) {
    self->forwarded += (size_t)forwarded - (size_t)state->forwarded;
    state->forwarded = forwarded;
}

static void drop_turn(wrapped_episode *state) {
    state->calling = false;
    hr_mcp_call_clear(&state->call);
    hr_mcp_turn_clear(&state->turn);
}

static bool reset(void *opaque, hr_env_episode *episode, const hr_env_start *start) {
    wrapper *self = opaque;
    wrapped_episode *state = episode->state = calloc(1, sizeof *state);
    if (!state)
        return false;
    state->earlier = json_array();
    set_forwarded(self, state, true);
    hr_error ignored;
    return state->earlier && hr_env_reset(self->inner, start, &ignored);
}

static void release(void *opaque, hr_env_episode *episode) {
    wrapper *self = opaque;
    wrapped_episode *state = episode->state;
    hr_env_close_episode(self->inner, episode->id);
    set_forwarded(self, state, false);
    drop_turn(state);
    json_decref(state->earlier);
    free(state);
}

static bool forward(wrapper *self, hr_env_episode *episode, hr_env_turn turn) {
    wrapped_episode *state = episode->state;
    json_t *earlier = state->earlier;
    state->earlier = json_array();
    turn.earlier = json_array_size(earlier) ? earlier : NULL;
    set_forwarded(self, state, true);
    hr_error ignored;
    bool ok = state->earlier && hr_env_step(self->inner, episode->id, &turn, &ignored);
    json_decref(earlier);
    return ok;
}

static bool forward_rest(wrapper *self, hr_env_episode *episode) {
    wrapped_episode *state = episode->state;
    const hr_mcp_turn *held = &state->turn;
    json_t *message = hr_mcp_turn_split(held, state->earlier);
    bool ok =
        message && forward(self, episode,
                           (hr_env_turn){.message = message,
                                         .finish_reason = json_string_value(held->finish_reason),
                                         .tokens = held->tokens.ids,
                                         .length = held->tokens.count,
                                         .prompt_length = held->prompt_length,
                                         .turn_start = held->turn_start});
    json_decref(message);
    return ok;
}

static bool answer_alone(wrapper *self, hr_env_episode *episode) {
    wrapped_episode *state = episode->state;
    json_t *reply = json_pack("{sO}", "messages", state->turn.results);
    bool ok = reply && json_array_append(state->earlier, state->turn.message) == 0 &&
              json_array_extend(state->earlier, state->turn.results) == 0;
    if (ok)
        hr_env_episodes_answer(self->episodes, episode, reply);
    json_decref(reply);
    drop_turn(state);
    return ok;
}

// Takes over the result.
static bool add_result(const wrapper *self, wrapped_episode *state, json_t *result) {
    return json_array_append_new(state->turn.results, result) == 0 &&
           (!self->max_output || hr_tool_cut_content(result, self->max_output));
}

// Goes through the turn's calls until one has to wait for a server.
static bool run_calls(wrapper *self, hr_env_episode *episode) {
    wrapped_episode *state = episode->state;
    for (const json_t *call; (call = hr_mcp_turn_next_call(&state->turn));) {
        const hr_mcp_tool *tool = hr_mcp_toolbox_find(self->toolbox, hr_tool_name(call));
        json_t *arguments = tool ? hr_mcp_call_arguments(call) : NULL, *result;
        if (arguments) {
            state->calling = true;
            hr_mcp_call_start(&state->call, tool->server, tool->name, arguments);
            return true;
        }
        if (tool)
            result = hr_tool_error(call, "the arguments must be one JSON object.");
        else if (state->inner_has_tools)
            result = json_null();
        else
            result = hr_tool_unknown(call, hr_mcp_toolbox_schemas(self->toolbox));
        if (!add_result(self, state, result))
            return false;
    }
    return hr_mcp_turn_is_shared(&state->turn) ? forward_rest(self, episode)
                                               : answer_alone(self, episode);
}

static bool concerns_us(const wrapper *self, const wrapped_episode *state, const json_t *message) {
    const json_t *calls = json_object_get(message, "tool_calls");
    if (!state->inner_has_tools)
        return json_array_size(calls) > 0 || hr_message_has_broken_call(message);
    for (size_t i = 0; i < json_array_size(calls); i++)
        if (hr_mcp_toolbox_find(self->toolbox, hr_tool_name(json_array_get(calls, i))))
            return true;
    return false;
}

static bool step(void *opaque, hr_env_episode *episode, const hr_env_turn *turn) {
    wrapper *self = opaque;
    wrapped_episode *state = episode->state;
    for (size_t i = 0; i < json_array_size(turn->earlier); i++)
        if (json_array_append_new(state->earlier, json_deep_copy(json_array_get(turn->earlier, i))))
            return false;
    if (turn->last || !concerns_us(self, state, turn->message))
        return forward(self, episode, *turn);
    return hr_mcp_turn_hold(&state->turn, turn, state->inner_has_tools) &&
           (!hr_message_has_broken_call(turn->message) ||
            add_result(self, state, hr_tool_malformed())) &&
           run_calls(self, episode);
}

static void take_result(wrapper *self, hr_env_episode *episode) {
    wrapped_episode *state = episode->state;
    if (!state->call.reply) {
        hr_env_episodes_fail(self->episodes, episode, "%s", state->call.failure);
        episode->timed_out = state->call.timed_out;
        drop_turn(state);
        return;
    }
    json_t *result = hr_mcp_tool_message(hr_mcp_turn_next_call(&state->turn), state->call.reply);
    state->calling = false;
    hr_mcp_call_clear(&state->call);
    if (!add_result(self, state, result) || !run_calls(self, episode))
        hr_env_episodes_fail(self->episodes, episode, "out of memory");
}

static void await_servers(wrapper *self, double seconds) {
    hr_error why;
    if (!hr_mcp_toolbox_wait(self->toolbox, seconds, &why))
        hr_env_episodes_abort(self->episodes, &why);
    for (size_t i = 0; i < self->episodes->count; i++) {
        const wrapped_episode *state = self->episodes->items[i].state;
        if (state->calling && !state->call.server)
            take_result(self, &self->episodes->items[i]);
    }
}

static json_t *join_tools(wrapper *self, json_t *theirs) {
    json_t *ours = hr_mcp_toolbox_schemas(self->toolbox);
    if (!theirs)
        return json_incref(ours);
    for (size_t i = 0; i < json_array_size(theirs); i++) {
        const hr_mcp_tool *twin =
            hr_mcp_toolbox_find(self->toolbox, hr_tool_name(json_array_get(theirs, i)));
        if (!twin)
            continue;
        hr_error why;
        hr_error_set(&why, HR_BAD_INPUT,
                     "env.mcp: two tools are named %.100s, one of the environment and one of %s; "
                     "leave the second out by listing the `tools` to take from that server",
                     twin->name, twin->server_name);
        hr_env_episodes_abort(self->episodes, &why);
    }
    json_t *all = json_copy(theirs);
    if (json_array_extend(all, ours) == 0)
        return all;
    json_decref(all);
    return NULL;
}

static void relay(wrapper *self, hr_env_episode *episode, const hr_env_reply *reply) {
    wrapped_episode *state = episode->state;
    set_forwarded(self, state, false);
    if (reply->outcome == HR_ENV_FAILED || (episode->stepped && !state->turn.message)) {
        hr_env_episodes_relay(self->episodes, episode, reply);
        drop_turn(state);
        return;
    }
    if (!episode->stepped)
        state->inner_has_tools = reply->tools != NULL;
    json_t *object = json_copy(reply->object);
    if (json_object_set_new(object, episode->stepped ? "messages" : "tools",
                            episode->stepped ? hr_mcp_turn_merge(&state->turn, reply->messages)
                                             : join_tools(self, reply->tools)) == 0)
        hr_env_episodes_answer(self->episodes, episode, object);
    else
        hr_env_episodes_fail(self->episodes, episode, "out of memory");
    json_decref(object);
    drop_turn(state);
}

// Whether it had anything to say.
static bool await_inner(wrapper *self, double seconds) {
    for (bool heard = false;; heard = true) {
        hr_env_reply reply;
        hr_error why;
        if (!hr_env_poll(self->inner, heard ? 0 : seconds, &reply, &why)) {
            hr_env_episodes_abort(self->episodes, &why);
            return true;
        }
        if (reply.outcome == HR_ENV_NOTHING)
            return heard;
        hr_env_episode *episode = hr_env_episodes_find(self->episodes, reply.id);
        if (episode)
            relay(self, episode, &reply);
    }
}

static void await_replies(void *opaque, double seconds) {
    wrapper *self = opaque;
    bool calling = hr_mcp_toolbox_has_calls(self->toolbox);
    if (await_inner(self, calling ? 0 : seconds) || !calling)
        seconds = 0;
    await_servers(self, self->forwarded ? fmin(seconds, shared_slice_s) : seconds);
}

static void explain(void *opaque, hr_error *err) {
    wrapper *self = opaque;
    hr_env_explain(self->inner, err);
    hr_mcp_toolbox_explain(self->toolbox, err);
}

static bool open_wrapper(void **out, const hr_env_config *config, hr_env_episodes *episodes,
                         hr_error *err) {
    if (!(config->timeout > 0))
        return hr_reject(err, "env.timeout is %g, but must be above 0", config->timeout);
    wrapper *self = *out = calloc(1, sizeof *self);
    if (!self)
        return hr_no_memory(err);
    self->episodes = episodes;
    self->max_output = config->max_output;
    hr_env_config inner = *config;
    inner.mcp = NULL;
    inner.wrapped = true;
    return hr_env_open(&self->inner, &inner, err) &&
           hr_mcp_toolbox_open(&self->toolbox, config, err);
}

static void close_wrapper(void *opaque) {
    wrapper *self = opaque;
    hr_mcp_toolbox_close(self->toolbox);
    hr_env_close(self->inner);
    free(self);
}

const hr_env_kind hr_env_mcp_kind = {.open = open_wrapper,
                                     .close = close_wrapper,
                                     .reset = reset,
                                     .step = step,
                                     .release = release,
                                     .wait = await_replies,
                                     .explain = explain};
