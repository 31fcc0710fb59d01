#include "task/agent/episode.h"

#include "base/log.h"
#include "text/toolcall.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { FAULTS_LOGGED_AT_FIRST = 5, THEN_ONE_FAULT_IN = 100 };

void hr_episode_free(hr_live_episode *episode) {
    json_decref(episode->messages);
    json_decref(episode->tools);
    json_decref(episode->rewards);
    free(episode->trace);
    free(episode->error);
    hr_buf_free(&episode->transcript);
    hr_buf_free(&episode->named_rewards);
}

static bool copy_trace(hr_live_episode *episode) {
    const hr_sequence *sequence = episode->sequence;
    size_t length = (size_t)sequence->length, words = length * sizeof(int32_t);
    uint8_t *copy = episode->trace = malloc(3 * words + length + 1);
    if (!copy)
        return false;
    episode->record->trace = (hr_trace){
        .length = length,
        .tokens = memcpy(copy, sequence->tokens, words),
        .logprobs = memcpy(copy + words, sequence->logprobs, words),
        .versions = memcpy(copy + 2 * words, sequence->versions, words),
        .mask = memcpy(copy + 3 * words, sequence->sampled, length),
    };
    return true;
}

// `failure` is NULL for an episode that was scored.
static bool finish(hr_player *player, hr_live_episode *episode, const char *failure,
                   hr_error *err) {
    bool ok = copy_trace(episode) && (!failure || (episode->error = strdup(failure)));
    hr_json_append(&episode->transcript, episode->messages);
    if (episode->rewards)
        hr_json_append(&episode->named_rewards, episode->rewards);
    episode->record->rewards = episode->named_rewards.data;
    episode->record->failed = failure != NULL;
    episode->record->error = episode->error;
    episode->record->messages = episode->transcript.data;
    hr_env_close_episode(player->env, episode->env_id);
    hr_engine_remove(player->engine, episode->sequence);
    episode->sequence = NULL;
    episode->group->unfinished--;
    player->playing--;
    return (ok && !episode->transcript.failed && !episode->named_rewards.failed) ||
           hr_no_memory(err);
}

// Bad input fails the episode and is logged once a group. Any other error ends the run.
static bool fail_for(hr_player *player, hr_live_episode *episode, hr_error *err) {
    if (err->status != HR_BAD_INPUT)
        return false;
    player->last_fault = *err;
    if (!episode->group->faulty &&
        (++player->faults <= FAULTS_LOGGED_AT_FIRST || player->faults % THEN_ONE_FAULT_IN == 0))
        hr_log("an episode of group %" PRId64 " failed (such groups so far: %" PRId64 "): %s",
               episode->group->records.id, player->faults, err->message);
    episode->group->faulty = true;
    return finish(player, episode, player->last_fault.message, err);
}

static bool start_turn(hr_player *player, hr_live_episode *episode, hr_error *err) {
    return hr_engine_prompt(player->engine, episode->sequence, player->scratch.ids,
                            player->scratch.count,
                            (int)hr_agent_settings_of(player->config)->max_tokens, err);
}

static bool has_room_to_answer(const hr_player *player, const hr_live_episode *episode) {
    return episode->sequence->length + player->scratch.count < (size_t)player->plan.max_length;
}

static bool begin(hr_player *player, hr_live_episode *episode, hr_error *err) {
    if (!hr_chat_render(player->chat, episode->messages, episode->tools,
                        HR_CHAT_GENERATION_PROMPT | HR_CHAT_GUARDED, NULL, &player->scratch, err))
        return false;
    if (!has_room_to_answer(player, episode))
        return hr_reject(
            err,
            "the prompt has %zu tokens, which leaves no room within rollout.max_length "
            "of %d (the model's context is %d); shorten the prompt or raise the limit",
            player->scratch.count, player->plan.max_length, player->model->config.context);
    episode->prompt_length = (int)player->scratch.count;
    return start_turn(player, episode, err);
}

static bool send_turn(hr_player *player, const hr_live_episode *episode, json_t *message,
                      const char *finish_reason, bool last, hr_error *err) {
    hr_probe_step(player->probe, episode->env_id, message, finish_reason, last);
    const hr_sequence *sequence = episode->sequence;
    hr_env_turn turn = {.message = message,
                        .finish_reason = finish_reason,
                        .last = last,
                        .tokens = sequence->tokens,
                        .length = (size_t)sequence->length,
                        .prompt_length = (size_t)episode->prompt_length,
                        .turn_start = (size_t)sequence->turn_start};
    return hr_env_step(player->env, episode->env_id, &turn, err);
}

static bool go_on(hr_player *player, hr_live_episode *episode, const json_t *replies,
                  hr_error *err) {
    if (!hr_chat_continue(player->chat, episode->messages, episode->tools, replies, episode->stop,
                          &player->scratch, err))
        return false;
    if (has_room_to_answer(player, episode))
        return start_turn(player, episode, err);
    // The reply itself used up the length, so the environment is asked to score an empty turn.
    episode->record->cut = true;
    json_t *silence = json_pack("{s:s,s:s}", "role", "assistant", "content", "");
    bool ok =
        silence ? send_turn(player, episode, silence, "length", true, err) : hr_no_memory(err);
    json_decref(silence);
    return ok;
}

// A part that is null does not apply to this episode.
static bool add_named_rewards(hr_live_episode *episode, json_t *parts) {
    const char *name;
    json_t *part;
    json_object_foreach(parts, name, part) {
        if (json_is_null(part))
            continue;
        if (!episode->rewards)
            episode->rewards = json_object();
        double sum = json_number_value(json_object_get(episode->rewards, name)) +
                     (json_is_true(part) ? 1 : json_number_value(part));
        if (json_object_set_new(episode->rewards, name, json_real(fmax(-1e30, fmin(sum, 1e30)))) !=
            0)
            return false;
    }
    return true;
}

bool hr_episode_take_reply(hr_player *player, hr_live_episode *episode, const hr_env_reply *reply,
                           hr_error *err) {
    hr_probe_reply(player->probe, episode->env_id);
    if (reply->outcome == HR_ENV_FAILED)
        return finish(player, episode, reply->reason, err);
    if (!add_named_rewards(episode, reply->rewards))
        return hr_no_memory(err);
    hr_episode *record = episode->record;
    record->reward += reply->reward;
    record->success = reply->success;
    record->cut |= reply->cut;
    player->scratch.count = 0;
    bool first = episode->turns == 0;
    // Larger ones would overflow the sums of the statistics.
    bool ok = fabs(record->reward) < 1e30 ||
              hr_reject(err, "the reward is %g; keep rewards below 1e30", record->reward);
    ok = ok && (first || reply->done || go_on(player, episode, reply->messages, err));
    if (json_array_extend(episode->messages, reply->messages) != 0)
        return hr_no_memory(err);
    if (ok && first) {
        episode->tools = json_incref(reply->tools);
        ok = begin(player, episode, err);
    }
    if (!ok)
        return fail_for(player, episode, err);
    return !reply->done || finish(player, episode, NULL, err);
}

bool hr_episode_end_turn(hr_player *player, hr_live_episode *episode, hr_error *err) {
    const hr_sequence *sequence = episode->sequence;
    if (sequence->state == HR_SEQUENCE_NOT_FINITE) {
        hr_error_set(err, HR_BAD_INPUT,
                     "the model's output is not finite; its weights are damaged, or training "
                     "diverged and needs a lower learn.lr and --fresh");
        return fail_for(player, episode, err);
    }
    bool stopped = sequence->state == HR_SEQUENCE_STOPPED;
    episode->stop = stopped ? sequence->tokens[sequence->length - 1] : -1;
    json_t *message;
    if (!hr_message_from_tokens(hr_chat_tokenizer(player->chat),
                                sequence->tokens + sequence->turn_start,
                                (size_t)(sequence->length - sequence->turn_start - stopped),
                                episode->tools, &message, err))
        return false;
    if (json_array_append_new(episode->messages, message) != 0)
        return hr_no_memory(err);
    bool last = ++episode->turns >= episode->group->entry->env.max_turns ||
                sequence->length + 1 >= player->plan.max_length;
    bool calls = json_object_get(message, "tool_calls") != NULL;
    episode->record->cut = !stopped || (last && calls);
    return send_turn(player, episode, message,
                     !stopped ? "length"
                     : calls  ? "tool_calls"
                              : "stop",
                     last, err);
}
