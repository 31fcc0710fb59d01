// What a game or a record of a corpus teaches.
#include "task/go/exchange/corpus.h"

#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool hr_go_item_example(const hr_go_item *item, hr_go_example *example, hr_error *err) {
    int fd = open(item->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return hr_reject_errno(err, "cannot read %s", item->path);
    uint8_t *bytes = malloc(item->bytes);
    size_t used;
    bool ok = (bytes || hr_no_memory(err)) &&
              ((pread(fd, bytes, item->bytes, (off_t)item->offset) == (ssize_t)item->bytes &&
                hr_go_example_read(example, bytes, item->bytes, &used, err)) ||
               hr_reject(err, "%s was changed while in use; start again", item->path));
    free(bytes);
    close(fd);
    return ok;
}

static bool teach_record(const hr_go_item *item, float komi, hr_go_episode *episode,
                         hr_error *err) {
    hr_go_example example;
    hr_go_record *game = &episode->record;
    if (!hr_go_item_example(item, &example, err) || !hr_go_example_game(&example, game, err) ||
        !hr_go_episode_reserve(episode, game->count, err))
        return false;
    game->komi = komi;
    episode->lessons[game->count] = HR_GO_TEACHES_POLICY;
    for (int move = 0; move <= game->size * game->size; move++)
        hr_go_episode_policy(episode, game->count)[move] = hr_go_share_of(example.policy[move]);
    float for_black = example.to_move == HR_GO_BLACK ? example.result : -example.result;
    if (for_black == roundf(for_black)) {
        game->ending = HR_GO_BY_SCORE;
        game->winner = for_black > 0 ? HR_GO_BLACK : for_black < 0 ? HR_GO_WHITE : HR_GO_EMPTY;
    } else { // the writer mixed in what its search saw
        episode->values[game->count] = for_black;
    }
    return true;
}

static bool teach_game(const hr_go_record *source, hr_go_episode *episode, hr_error *err) {
    hr_go_record *game = &episode->record;
    *game = *source;
    game->turns = NULL;
    game->capacity = 0;
    hr_go_board board;
    if (!hr_go_episode_reserve(episode, game->count, err) ||
        !hr_go_record_replay(source, source->count, &board, err))
        return false;
    memcpy(game->turns, source->turns, game->count * sizeof *game->turns);
    memset(episode->lessons, HR_GO_TEACHES_MOVE, game->count);
    // People leave dead stones on the board, so it shows the owners only if it shows the result.
    float lead = hr_go_score(&board, episode->owners);
    episode->has_owners = game->ending == HR_GO_BY_SCORE && (game->margin > 0 || !game->winner) &&
                          lead == hr_go_episode_outcome(episode) * game->margin;
    return true;
}

bool hr_go_item_episode(const hr_go_item *item, float komi, hr_go_episode *episode, hr_error *err) {
    *episode = (hr_go_episode){0};
    return item->game ? teach_game(item->game, episode, err)
                      : teach_record(item, komi, episode, err);
}
