#include "ui/group.h"

#include "go/record.h"
#include "task/tasks.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// A prompt may have worked examples, so the model's turns are the last ones, as many as the mask
// has.
size_t hr_prompt_messages(const json_t *episode) {
    const json_t *mask = json_object_get(episode, "mask"),
                 *messages = json_object_get(episode, "messages");
    size_t turns = 0, count = json_array_size(messages);
    for (size_t i = 1; i < json_array_size(mask); i++)
        turns += json_integer_value(json_array_get(mask, i)) >
                 json_integer_value(json_array_get(mask, i - 1));
    for (size_t i = count; turns > 0 && i-- > 0;) {
        const char *role = hr_json_string_at(json_array_get(messages, i), "role");
        if (role && strcmp(role, "assistant") == 0) {
            count = i;
            turns--;
        }
    }
    return count;
}

static void count_tokens(json_t *sequence) {
    static const char *const arrays[] = {"tokens", "mask", "logprobs", "versions"};
    const json_t *mask = json_object_get(sequence, "mask"),
                 *versions = json_object_get(sequence, "versions");
    json_int_t length = (json_int_t)json_array_size(mask), sampled = 0, oldest = INT32_MAX,
               newest = 0;
    for (size_t i = 0; i < json_array_size(mask); i++) {
        json_int_t version = json_integer_value(json_array_get(versions, i));
        if (!json_integer_value(json_array_get(mask, i)))
            continue;
        sampled++;
        oldest = version < oldest ? version : oldest;
        newest = version > newest ? version : newest;
    }
    for (size_t i = 0; i < HR_COUNT(arrays); i++)
        json_object_del(sequence, arrays[i]);
    json_object_update_new(sequence, json_pack("{sI sI so*}", "length", length, "sampled", sampled,
                                               "versions",
                                               sampled ? json_pack("[II]", oldest, newest) : NULL));
}

// A letter for each point, from A1.
static json_t *stones_of(const hr_go_board *board) {
    char letters[HR_GO_MAX_POINTS];
    for (int i = 0; i < hr_go_pass(board); i++)
        letters[i] = ".BW"[board->stones[i]];
    return json_stringn(letters, (size_t)hr_go_pass(board));
}

// The rules stay in one place, and the page only draws.
static bool replay(const hr_go_record *record, hr_go_board *board, json_t *positions,
                   hr_error *err) {
    if (!hr_go_record_replay(record, record->count, board, err) ||
        !hr_go_record_replay(record, 0, board, err))
        return false;
    json_array_append_new(positions, json_pack("{so}", "stones", stones_of(board)));
    for (const hr_go_turn *turn = record->turns; turn < record->turns + record->count; turn++) {
        board->to_move = turn->color;
        hr_go_play(board, turn->move);
        json_array_append_new(positions,
                              json_pack("{so ss si ss}", "stones", stones_of(board), "color",
                                        turn->color == HR_GO_BLACK ? "Black" : "White", "point",
                                        turn->move, "move",
                                        hr_go_vertex_of(record->size, turn->move).text));
    }
    return true;
}

static bool add_game(json_t *episode, const json_t *sgf, hr_error *err) {
    hr_go_record record = {0};
    hr_go_board *board = malloc(sizeof *board);
    json_t *positions = json_array();
    bool ok = (board || hr_no_memory(err)) &&
              hr_sgf_parse(&record, json_string_value(sgf), json_string_length(sgf), err) &&
              replay(&record, board, positions, err);
    if (ok)
        json_object_set_new(episode, "game",
                            json_pack("{si so sO}", "size", record.size, "komi",
                                      hr_json_float(record.komi), "positions", positions));
    json_decref(positions);
    free(board);
    hr_go_record_free(&record);
    return ok;
}

static bool make_readable(json_t *episode, hr_error *err) {
    const json_t *sgf = json_object_get(episode, "sgf"),
                 *branches = json_object_get(episode, "branches");
    if (json_is_string(sgf) && !json_object_get(episode, "mask"))
        return add_game(episode, sgf, err);
    json_object_set_new(episode, "prompt_messages",
                        json_integer((json_int_t)hr_prompt_messages(episode)));
    count_tokens(episode);
    for (size_t i = 0; i < json_array_size(branches); i++)
        count_tokens(json_array_get(branches, i));
    return true;
}

static bool read_group(hr_store *store, int64_t id, hr_stored_group *group, hr_error *err) {
    bool found = false;
    if (store && !hr_store_scan(store, id, group, &found, err))
        return false;
    if (!found || group->header.id != id)
        return hr_reject(
            err,
            "group %" PRId64
            " is not stored: it has not arrived, or was trimmed to keep within learn.max_disk",
            id);
    return !group->damaged || hr_reject(err, "group %" PRId64 " is damaged", id);
}

bool hr_group_show(const char *place, int64_t id, json_t **episodes, hr_error *err) {
    hr_found_run run;
    const hr_task *task;
    hr_stored_group group = {0};
    *episodes = json_array();
    bool ok = hr_find_run(&run, &task, place, err) && read_group(run.store, id, &group, err) &&
              task->describe(&group, *episodes, err);
    for (size_t i = 0; ok && i < json_array_size(*episodes); i++)
        ok = make_readable(json_array_get(*episodes, i), err);
    if (!ok)
        json_decref(*episodes);
    hr_buf_free(&group.record);
    hr_store_close(run.store);
    return ok;
}
