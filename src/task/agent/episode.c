#include "task/agent/episode.h"

#include "base/log.h"
#include "base/random.h"
#include "task/agent/turn.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { FAULTS_LOGGED_AT_FIRST = 5, THEN_ONE_FAULT_IN = 100 };

void hr_episode_free(hr_live_episode *episode) {
    for (size_t i = 0; i < episode->branch_count; i++)
        hr_branch_free(&episode->branches[i]);
    free(episode->branches);
    json_decref(episode->rewards);
    json_decref(episode->stops);
    free(episode->records);
    free(episode->error);
    hr_buf_free(&episode->named_rewards);
}

static hr_live_branch *current(const hr_live_episode *episode) {
    return &episode->branches[episode->current];
}

static bool record_branches(hr_live_episode *episode) {
    hr_episode *record = episode->record;
    record->messages = "[]";
    if (episode->branch_count == 0)
        return true;
    episode->records = calloc(episode->branch_count, sizeof *episode->records);
    bool ok = episode->records && hr_branch_save(current(episode), episode->sequence);
    for (size_t i = 0; ok && i < episode->branch_count; i++)
        ok = hr_branch_record(&episode->branches[i], &episode->records[i]);
    if (!ok)
        return false;
    record->trace = episode->records->trace;
    record->messages = episode->records->messages;
    record->branches = episode->records + 1;
    record->branch_count = episode->branch_count - 1;
    return true;
}

// `failure` is NULL for an episode that was scored.
static bool finish(hr_player *player, hr_live_episode *episode, const char *failure,
                   hr_error *err) {
    bool ok = record_branches(episode) && (!failure || (episode->error = strdup(failure)));
    if (episode->rewards)
        hr_json_append(&episode->named_rewards, episode->rewards);
    episode->record->rewards = episode->named_rewards.data;
    episode->record->failed = failure != NULL;
    episode->record->error = episode->error;
    hr_env_close_episode(player->env, episode->env_id);
    hr_engine_remove(player->engine, episode->sequence);
    episode->sequence = NULL;
    episode->group->unfinished--;
    player->playing--;
    return (ok && !episode->named_rewards.failed) || hr_no_memory(err);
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

// With the tokens in player->scratch.
static bool start_turn(hr_player *player, hr_live_episode *episode, hr_error *err) {
    int most = (int)hr_agent_settings_of(player->config)->max_tokens;
    return hr_engine_prompt(player->engine, episode->sequence, player->scratch.ids,
                            player->scratch.count,
                            episode->max_tokens ? hr_min(episode->max_tokens, most) : most, err);
}

static bool has_room_to_answer(const hr_player *player, int length) {
    return (size_t)length + player->scratch.count < (size_t)player->plan.max_length;
}

static bool render(hr_player *player, const json_t *messages, const json_t *tools, hr_error *err) {
    return hr_chat_render(player->chat, messages, tools,
                          HR_CHAT_GENERATION_PROMPT | HR_CHAT_GUARDED, NULL, &player->scratch, err);
}

static bool add_branch(hr_live_episode *episode, json_t *messages, json_t *tools, hr_error *err) {
    if (!hr_grow(&episode->branches, &episode->branch_capacity, episode->branch_count + 1,
                 sizeof *episode->branches))
        return hr_no_memory(err);
    episode->current = episode->branch_count++;
    *current(episode) =
        (hr_live_branch){.messages = json_copy(messages), .tools = json_incref(tools)};
    return current(episode)->messages || hr_no_memory(err);
}

static bool begin(hr_player *player, hr_live_episode *episode, const hr_env_reply *reply,
                  hr_error *err) {
    if (!add_branch(episode, reply->messages, reply->tools, err) ||
        !render(player, reply->messages, reply->tools, err))
        return false;
    if (!has_room_to_answer(player, 0))
        return hr_reject(
            err,
            "the prompt has %zu tokens, which leaves no room within rollout.max_length "
            "of %d (the model's context is %d); shorten the prompt or raise the limit",
            player->scratch.count, player->plan.max_length, player->model->config.context);
    current(episode)->prompt_length = (int)player->scratch.count;
    return start_turn(player, episode, err);
}

static bool send_turn(hr_player *player, const hr_live_episode *episode, json_t *message,
                      hr_env_turn turn, hr_error *err) {
    hr_probe_step(player->probe, episode->env_id, message, turn.finish_reason, turn.last);
    turn.message = message;
    turn.tokens = episode->sequence->tokens;
    turn.length = (size_t)episode->sequence->length;
    turn.prompt_length = (size_t)current(episode)->prompt_length;
    turn.turn_start = (size_t)episode->sequence->turn_start;
    return hr_env_step(player->env, episode->env_id, &turn, err);
}

// The reply itself used up the length, so the environment is asked to score an empty turn.
static bool send_silence(hr_player *player, hr_live_episode *episode, hr_error *err) {
    episode->record->cut = true;
    json_t *silence = json_pack("{s:s,s:s}", "role", "assistant", "content", "");
    hr_env_turn turn = {.finish_reason = "length", .last = true, .no_room = true};
    bool ok = silence ? send_turn(player, episode, silence, turn, err) : hr_no_memory(err);
    json_decref(silence);
    return ok;
}

// The engine holds only the current branch. The next gets another seed, or a repeated prompt
// would get the same answer.
static bool leave_branch(hr_player *player, hr_live_episode *episode, hr_error *err) {
    hr_sequence *left = episode->sequence, *next;
    if (!hr_branch_save(current(episode), left))
        return hr_no_memory(err);
    if (!hr_engine_add(player->engine, hr_random_key(left->seed, (uint64_t)episode->turns),
                       left->temperature, episode, &next, err))
        return false;
    hr_engine_remove(player->engine, left);
    episode->sequence = next;
    return true;
}

static bool extend(hr_player *player, hr_live_episode *episode, size_t index, json_t *replies,
                   hr_error *err) {
    hr_live_branch *branch = &episode->branches[index];
    bool returns = index != episode->current;
    if (returns)
        hr_tokens_append(&player->scratch, branch->tokens.ids, branch->tokens.count);
    bool ok = hr_chat_continue(player->chat, branch->messages, branch->tools, replies, branch->stop,
                               &player->scratch, err);
    if (json_array_extend(branch->messages, replies) != 0 || player->scratch.failed)
        return hr_no_memory(err);
    if (!ok)
        return false;
    if (!has_room_to_answer(player, returns ? 0 : episode->sequence->length))
        return send_silence(player, episode, err);
    if (returns && !leave_branch(player, episode, err))
        return false;
    episode->current = index;
    return start_turn(player, episode, err);
}

static bool branch_off(hr_player *player, hr_live_episode *episode, json_t *messages, json_t *tools,
                       hr_error *err) {
    if (!render(player, messages, tools, err))
        return false;
    if (!has_room_to_answer(player, 0))
        return send_silence(player, episode, err);
    if (!leave_branch(player, episode, err) || !add_branch(episode, messages, tools, err))
        return false;
    current(episode)->prompt_length = (int)player->scratch.count;
    return start_turn(player, episode, err);
}

// The longest that the conversation extends, and among equals the current one; or NULL.
static hr_live_branch *find_branch(const hr_live_episode *episode, const json_t *messages,
                                   const json_t *tools) {
    hr_live_branch *found = NULL;
    for (size_t i = 0; i < episode->branch_count; i++) {
        hr_live_branch *each = &episode->branches[(episode->current + i) % episode->branch_count];
        if ((!found || json_array_size(each->messages) > json_array_size(found->messages)) &&
            hr_branch_leads_to(each, messages, tools))
            found = each;
    }
    return found;
}

static bool rewrite(hr_player *player, hr_live_episode *episode, const hr_env_reply *reply,
                    hr_error *err) {
    json_t *tools = !reply->tools                   ? current(episode)->tools
                    : json_array_size(reply->tools) ? reply->tools
                                                    : NULL;
    hr_live_branch *branch = find_branch(episode, reply->messages, tools);
    if (!branch)
        return branch_off(player, episode, reply->messages, tools, err);
    // The ids of the echoed calls are those that the results name.
    size_t known = json_array_size(branch->messages);
    json_t *calls = json_object_get(json_array_get(reply->messages, known - 1), "tool_calls");
    json_t *replies = json_array();
    bool ok = replies && (json_array_size(calls) == 0 ||
                          json_object_set(json_array_get(branch->messages, known - 1), "tool_calls",
                                          calls) == 0);
    for (size_t i = known; ok && i < json_array_size(reply->messages); i++)
        ok = json_array_append(replies, json_array_get(reply->messages, i)) == 0;
    ok = ok ? extend(player, episode, (size_t)(branch - episode->branches), replies, err)
            : hr_no_memory(err);
    json_decref(replies);
    return ok;
}

static bool follow(hr_player *player, hr_live_episode *episode, const hr_env_reply *reply,
                   hr_error *err) {
    player->scratch.count = 0;
    json_decref(episode->stops);
    episode->stops = json_incref(reply->stop);
    episode->max_tokens = reply->max_tokens;
    episode->plain = reply->plain;
    if (episode->turns == 0)
        return begin(player, episode, reply, err);
    if (reply->done)
        return reply->rewrite ||
               json_array_extend(current(episode)->messages, reply->messages) == 0 ||
               hr_no_memory(err);
    return reply->rewrite ? rewrite(player, episode, reply, err)
                          : extend(player, episode, episode->current, reply->messages, err);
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
    // Larger ones would overflow the sums of the statistics.
    bool ok = fabs(record->reward) < 1e30 ||
              hr_reject(err, "the reward is %g; keep rewards below 1e30", record->reward);
    if (!ok || !follow(player, episode, reply, err))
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
    hr_live_branch *branch = current(episode);
    const hr_tokenizer *tokenizer = hr_chat_tokenizer(player->chat);
    bool stopped = sequence->state == HR_SEQUENCE_STOPPED;
    branch->stop = stopped ? sequence->tokens[sequence->length - 1] : -1;
    // The branch keeps a stop string, as its tokens do. The environment is not sent it.
    hr_turn_format format = {.tools = branch->tools, .plain = episode->plain};
    json_t *sampled, *message;
    if (!hr_turn_message(tokenizer, sequence, format, &sampled, err))
        return false;
    if (json_array_append_new(branch->messages, sampled) != 0)
        return hr_no_memory(err);
    format.stops = episode->stops;
    if (!hr_turn_message(tokenizer, sequence, format, &message, err))
        return false;
    stopped = stopped || hr_turn_met_stop(tokenizer, sequence, episode->stops);
    episode->turns_cut_as_asked +=
        !stopped && episode->max_tokens == sequence->length - sequence->turn_start;
    bool last = ++episode->turns >= episode->group->entry->env.max_turns ||
                sequence->length + 1 >= player->plan.max_length;
    bool calls = json_object_get(message, "tool_calls") != NULL;
    episode->record->cut = !stopped || (last && calls);
    hr_env_turn turn = {.finish_reason = !stopped ? "length"
                                         : calls  ? "tool_calls"
                                                  : "stop",
                        .last = last};
    bool ok = send_turn(player, episode, message, turn, err);
    json_decref(message);
    return ok;
}

bool hr_episodes_heed_stops(hr_player *player, hr_error *err) {
    const hr_tokenizer *tokenizer = hr_chat_tokenizer(player->chat);
    for (hr_played_group *group = player->groups; group; group = group->next) {
        for (size_t i = 0; i < group->records.count; i++) {
            hr_live_episode *episode = &group->episodes[i];
            hr_sequence *sequence = episode->sequence;
            if (!episode->stops || !sequence || sequence->state != HR_SEQUENCE_GENERATING ||
                !hr_turn_met_stop(tokenizer, sequence, episode->stops))
                continue;
            hr_engine_end_turn(player->engine, sequence);
            if (!hr_episode_end_turn(player, episode, err))
                return false;
        }
    }
    return true;
}
