#include "task/go/exchange/corpus.h"

#include "base/file.h"
#include "base/log.h"

#include <errno.h>
#include <fts.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MOST_TOLD_A_FILE = 10 };

typedef struct {
    hr_go_corpus *corpus;
    int size;
    bool quiet;
    const char *path; // of the present file
    hr_error first_fault;
} loader;

static void tell(loader *self, const hr_error *fault) {
    if (!self->first_fault.status)
        self->first_fault = *fault;
    if (!self->quiet)
        hr_log("skipped %s", fault->message);
}

static bool fits(loader *self, int size) {
    if (!self->size || size == self->size)
        return true;
    self->corpus->other_size++;
    self->corpus->last_other_size = size;
    return false;
}

static bool add_item(hr_go_corpus *corpus, const hr_go_item *item, hr_error *err) {
    if (!hr_grow(&corpus->items, &corpus->capacity, corpus->count + 1, sizeof *item))
        return hr_no_memory(err);
    corpus->items[corpus->count++] = *item;
    corpus->games += item->game != NULL;
    corpus->positions += item->game ? (int64_t)item->game->count : 1;
    return true;
}

static void free_game(hr_go_record *game) {
    if (game)
        hr_go_record_free(game);
    free(game);
}

// Counts bad input and goes on, but passes on any other failure.
static bool skip_broken(loader *self, hr_error *err) {
    if (err->status != HR_BAD_INPUT)
        return false;
    hr_error_prefix(err, "%s", self->path);
    self->corpus->broken++;
    tell(self, err);
    return true;
}

static bool add_games(loader *self, const hr_mapping *file, hr_error *err) {
    hr_sgf_reader *reader;
    if (!hr_sgf_reader_open(&reader, (const char *)file->data, file->size, err))
        return skip_broken(self, err);
    bool ok = true;
    while (ok && hr_sgf_reader_has_more(reader)) {
        hr_go_record *game = calloc(1, sizeof *game);
        bool kept = false;
        if (!game)
            ok = hr_no_memory(err);
        else if (!hr_sgf_reader_next(reader, game, err))
            ok = skip_broken(self, err);
        else if (game->count && fits(self, game->size))
            ok = kept =
                add_item(self->corpus, &(hr_go_item){.game = game, .path = self->path}, err);
        if (!kept)
            free_game(game);
    }
    hr_sgf_reader_close(reader);
    return ok;
}

static bool add_records(loader *self, const hr_mapping *file, hr_error *err) {
    size_t usual = 0; // the size of a sound record
    for (size_t at = 0, faults = 0, used; at < file->size; at += used) {
        hr_go_example example;
        if (hr_go_example_read(&example, file->data + at, file->size - at, &used, err)) {
            usual = used;
            hr_go_item item = {.path = self->path, .offset = at, .bytes = used};
            if (fits(self, example.size) && !add_item(self->corpus, &item, err))
                return false;
            continue;
        }
        used = 1 + hr_go_example_seek(file->data + at + 1, file->size - at - 1);
        hr_error_prefix(err, "the record at byte %zu", at);
        if (used == file->size)
            return skip_broken(self, err);
        hr_error_prefix(err, "%s", self->path);
        if (faults++ < MOST_TOLD_A_FILE)
            tell(self, err);
        if (!usual)
            hr_go_example_read(&example, file->data + used, file->size - used, &usual, err);
        // Damage may have wiped out the lengths, so records are counted by the room that they took.
        self->corpus->damaged += used > usual && usual ? (int64_t)((used + usual / 2) / usual) : 1;
    }
    return true;
}

static bool ends_in(const char *name, const char *ending) {
    const char *dot = strrchr(name, '.');
    return dot && strcasecmp(dot, ending) == 0;
}

// Records are full of zeros, and no text has four in a row, even in UTF-16.
static bool holds_records(const char *path, const hr_mapping *file) {
    return ends_in(path, ".pb") ||
           (!ends_in(path, ".sgf") && file->size && memmem(file->data, file->size, "\0\0\0\0", 4));
}

static bool add_file(loader *self, const char *path, bool is_alone, hr_error *err) {
    hr_go_corpus *corpus = self->corpus;
    char *kept = NULL;
    if (!hr_grow(&corpus->paths, &corpus->path_capacity, corpus->path_count + 1, sizeof kept) ||
        !(kept = strdup(path)))
        return hr_no_memory(err);
    self->path = corpus->paths[corpus->path_count++] = kept;
    hr_mapping file = {0};
    if (!hr_file_map(path, &file, err)) {
        if (is_alone)
            return false;
        corpus->broken++;
        tell(self, err);
        return true;
    }
    bool ok =
        holds_records(path, &file) ? add_records(self, &file, err) : add_games(self, &file, err);
    hr_file_unmap(&file);
    return ok;
}

static int by_name(const FTSENT **a, const FTSENT **b) {
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

// Hidden names are passed over, such as the ._game.sgf that macOS leaves beside a game.
static bool add_folder(loader *self, const char *path, hr_error *err) {
    FTS *walk = fts_open((char *[]){(char *)path, NULL}, FTS_LOGICAL | FTS_NOCHDIR, by_name);
    if (!walk)
        return hr_reject_errno(err, "cannot read %s", path);
    bool ok = true;
    for (FTSENT *entry; ok && (entry = fts_read(walk));) {
        const char *name = entry->fts_name;
        if (entry->fts_level > 0 && name[0] == '.') {
            fts_set(walk, entry, FTS_SKIP);
        } else if (entry->fts_info == FTS_DNR) {
            errno = entry->fts_errno;
            ok = hr_reject_errno(err, "cannot read %s", entry->fts_path);
        } else if ((entry->fts_info == FTS_F || entry->fts_info == FTS_SLNONE) &&
                   (ends_in(name, ".sgf") || ends_in(name, ".pb"))) {
            ok = add_file(self, entry->fts_path, false, err);
        }
    }
    fts_close(walk);
    return ok;
}

static bool explain_emptiness(const loader *self, const char *path, hr_error *err) {
    int other = self->corpus->last_other_size;
    if (other)
        return hr_reject(
            err, "%s has nothing for the size %d; set the size to one that it has, such as %d",
            path, self->size, other);
    if (self->first_fault.status)
        return hr_reject(err, "%s has no sound SGF game or TrainingExample record: %s", path,
                         self->first_fault.message);
    return hr_reject(err,
                     "%s has no moves: give an SGF file, a file of TrainingExample records, "
                     "or a folder of .sgf or .pb files",
                     path);
}

bool hr_go_corpus_open(hr_go_corpus *corpus, const char *path, int size, bool quiet,
                       hr_error *err) {
    loader self = {.corpus = corpus, .size = size, .quiet = quiet};
    if (!(hr_folder_exists(path) ? add_folder(&self, path, err) : add_file(&self, path, true, err)))
        return false;
    if (!corpus->count)
        return explain_emptiness(&self, path, err);
    if (!quiet)
        hr_log("%s: %" PRId64 " positions, %" PRId64 " games; skipped %" PRId64 " broken, %" PRId64
               " damaged records and %" PRId64 " of another size",
               path, corpus->positions, corpus->games, corpus->broken, corpus->damaged,
               corpus->other_size);
    return true;
}

void hr_go_corpus_close(hr_go_corpus *corpus) {
    for (size_t i = 0; i < corpus->count; i++)
        free_game(corpus->items[i].game);
    for (size_t i = 0; i < corpus->path_count; i++)
        free(corpus->paths[i]);
    free(corpus->items);
    free(corpus->paths);
    *corpus = (hr_go_corpus){0};
}
