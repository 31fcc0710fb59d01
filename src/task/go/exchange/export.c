#include "task/go/exchange/export.h"

#include "base/file.h"
#include "task/go/exchange/corpus.h"

#include <errno.h>
#include <inttypes.h>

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

static bool add_game(exporter *self, const hr_go_record *game, hr_error *err) {
    if (game->ending == HR_GO_UNFINISHED) {
        self->counts->unfinished++;
        return true;
    }
    hr_go_board board;
    if (!hr_go_record_replay(game, 0, &board, err))
        return false;
    self->counts->games++;
    self->counts->positions += (int64_t)game->count;
    for (size_t i = 0; i < game->count && self->path; i++) {
        hr_go_example example;
        board.to_move = game->turns[i].color;
        hr_go_example_of(&board, &example);
        example.policy[game->turns[i].move] = 1;
        example.result = !game->winner ? 0.0f : game->winner == board.to_move ? 1.0f : -1.0f;
        hr_go_example_append(&self->bytes, &example);
        hr_go_play(&board, game->turns[i].move);
    }
    return true;
}

static bool add_records(exporter *self, const hr_go_item *item, hr_error *err) {
    hr_buf records = {0};
    bool ok = hr_go_item_read(item, &records, err);
    for (size_t at = 0, used = 0; ok && at < records.size; at += used) {
        hr_go_example example;
        ok = hr_go_example_read(&example, (uint8_t *)records.data + at, records.size - at, &used,
                                err);
        if (ok)
            hr_go_example_append(&self->bytes, &example);
    }
    self->counts->positions += item->positions;
    hr_buf_free(&records);
    return ok;
}

static bool add_corpus(exporter *self, const char *source, int size, hr_error *err) {
    hr_go_corpus corpus = {0};
    bool ok = hr_go_corpus_open(&corpus, source, size, false, err);
    for (size_t i = 0; ok && i < corpus.count; i++) {
        const hr_go_item *item = &corpus.items[i];
        ok = (item->bytes ? add_records(self, item, err) : add_game(self, &item->game, err)) &&
             flush(self, err);
    }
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
    bool ok = add_corpus(&self, source, size, err);
    hr_buf_free(&self.bytes);
    if (self.begun) {
        hr_error unused;
        if (!ok)
            self.writer.failure = ECANCELED; // so that what was written is removed
        ok = hr_file_finish(&self.writer, ok ? err : &unused) && ok;
    }
    return ok && (counts->positions || !path ||
                  hr_reject(err,
                            "%s has no position to write: a record needs a result, and %" PRId64
                            " games have none",
                            source, counts->unfinished));
}
