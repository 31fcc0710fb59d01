#include "task/go/exchange/export.h"

#include "base/file.h"
#include "base/log.h"
#include "run/folder.h"
#include "run/lookup.h"
#include "store/store.h"
#include "task/go/exchange/corpus.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct {
    const char *path;
    hr_file_writer writer;
    bool begun; // with the first record, so that a source without any replaces no file
    hr_buf bytes;
    hr_go_export_counts *counts;
} exporter;

static bool flush(exporter *self, hr_error *err) {
    if (self->path && self->bytes.size) {
        if (!self->begun && !(hr_folder_make(hr_path_parent(self->path).text, err) &&
                              hr_file_begin(&self->writer, self->path, err)))
            return false;
        self->begun = true;
        hr_file_append(&self->writer, self->bytes.data, self->bytes.size);
    }
    hr_buf_truncate(&self->bytes, 0);
    return hr_buf_check(&self->bytes, err);
}

static void add_example(exporter *self, const hr_go_example *example) {
    self->counts->positions++;
    if (self->path)
        hr_go_example_append(&self->bytes, example);
}

static void add_position(exporter *self, const hr_go_episode *episode, size_t position,
                         const hr_go_board *board) {
    hr_go_example example;
    hr_go_example_of(board, &example);
    float outcome = hr_go_episode_outcome(episode), sum = 0;
    example.result = board->to_move == HR_GO_BLACK ? outcome : 0 - outcome;
    const uint16_t *shares = hr_go_episode_policy(episode, position);
    for (int move = 0; move <= hr_go_pass(board); move++)
        sum += (float)shares[move];
    for (int move = 0; sum > 0 && move <= hr_go_pass(board); move++)
        example.policy[move] = (float)shares[move] / sum;
    if (episode->lessons[position] == HR_GO_TEACHES_MOVE)
        sum = example.policy[episode->record.turns[position].move] = 1;
    if (sum > 0)
        add_example(self, &example);
}

static bool add_episode(exporter *self, const hr_go_episode *episode, hr_error *err) {
    const hr_go_record *game = &episode->record;
    if (game->ending == HR_GO_UNFINISHED) {
        self->counts->unfinished++;
        return true;
    }
    hr_go_board board;
    if (!hr_go_record_replay(game, game->count, &board, err) ||
        !hr_go_record_replay(game, 0, &board, err))
        return false;
    self->counts->games++;
    for (size_t i = 0; i <= game->count; i++) {
        if (i < game->count || game->next)
            board.to_move = i < game->count ? game->turns[i].color : game->next;
        if (episode->lessons[i] >= HR_GO_TEACHES_MOVE)
            add_position(self, episode, i, &board);
        if (i < game->count)
            hr_go_play(&board, game->turns[i].move);
    }
    return true;
}

static bool add_item(exporter *self, const hr_go_item *item, hr_error *err) {
    if (!item->game) { // an episode would round its policy
        hr_go_example example;
        if (!hr_go_item_example(item, &example, err))
            return false;
        add_example(self, &example);
        return true;
    }
    hr_go_episode episode;
    bool ok = hr_go_item_episode(item, 0, &episode, err) && add_episode(self, &episode, err);
    hr_go_episode_free(&episode);
    return ok;
}

static bool add_group(exporter *self, const hr_stored_group *group, int size, hr_error *err) {
    hr_go_episode episode = {0};
    bool ok = (!group->damaged || hr_reject(err, "it fails its checksum")) &&
              hr_go_episode_decode(&episode, group->record.data, group->record.size, err);
    if (ok && size && episode.record.size != size)
        self->counts->other_size++;
    else
        ok = ok && add_episode(self, &episode, err);
    hr_go_episode_free(&episode);
    if (ok || !hr_is_damage(err))
        return ok;
    hr_log("skipped game %" PRId64 ": %s", group->header.id, err->message);
    self->counts->damaged++;
    return true;
}

static bool add_run(exporter *self, const char *name, int size, hr_error *err) {
    hr_found_run run;
    hr_stored_group group = {0};
    bool ok = hr_run_look_up(&run, name, err) &&
              (strcmp(run.task, "go") == 0 ||
               hr_reject(err, "%s is not a run of Go; `headrace episodes` prints it", name));
    bool found = run.store != NULL;
    for (int64_t from = 0; ok && found; from = group.header.id + 1)
        ok = hr_store_scan(run.store, from, &group, &found, err) &&
             (!found || ((add_group(self, &group, size, err) || hr_fail_in(err, "%s", name)) &&
                         flush(self, err)));
    hr_buf_free(&group.record);
    hr_store_close(run.store);
    return ok;
}

// Otherwise each repeat of the command would add every position once more.
static bool check_not_read(const char *path, const hr_go_corpus *corpus, const char *folder,
                           hr_error *err) {
    for (size_t i = 0; i < corpus->path_count; i++)
        if (hr_same_file(path, corpus->paths[i]))
            return hr_reject(err,
                             "%s is among the files of %s, and would be read into itself; delete "
                             "it, or give -o a file outside that folder",
                             path, folder);
    return true;
}

static bool add_corpus(exporter *self, const char *source, int size, hr_error *err) {
    hr_go_corpus corpus = {0};
    bool ok = hr_go_corpus_open(&corpus, source, size, false, err);
    if (ok && self->path && hr_folder_exists(source))
        ok = check_not_read(self->path, &corpus, source, err);
    for (size_t i = 0; ok && i < corpus.count; i++)
        ok = add_item(self, &corpus.items[i], err) && flush(self, err);
    self->counts->broken = corpus.broken;
    self->counts->damaged = corpus.damaged;
    self->counts->other_size = corpus.other_size;
    hr_go_corpus_close(&corpus);
    return ok;
}

bool hr_go_export_positions(const char *source, int size, const char *path,
                            hr_go_export_counts *counts, hr_error *err) {
    *counts = (hr_go_export_counts){0};
    exporter self = {.path = path, .counts = counts};
    bool is_run = hr_names_served_run(source) || hr_run_exists(source);
    bool ok = (is_run ? add_run : add_corpus)(&self, source, size, err);
    hr_buf_free(&self.bytes);
    if (self.begun) {
        hr_error unused;
        if (!ok)
            self.writer.failure = ECANCELED; // so that what was written is removed
        ok = hr_file_finish(&self.writer, ok ? err : &unused) && ok;
    }
    if (ok && path && !counts->positions)
        return hr_reject(err, "%s has no position to write%s", source,
                         counts->unfinished   ? ": a record needs a result, and its games have none"
                         : counts->other_size ? " for that size"
                                              : "");
    return ok;
}
