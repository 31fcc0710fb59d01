// Games and positions that a user brings: SGF files, files of TrainingExample records, or a folder
// of either at any depth.
#ifndef HR_TASK_GO_EXCHANGE_CORPUS_H
#define HR_TASK_GO_EXCHANGE_CORPUS_H

#include "task/go/episode.h"
#include "task/go/exchange/example.h"

// A game, or a record, which its file keeps.
typedef struct {
    hr_go_record *game; // or NULL
    const char *path;
    size_t offset, bytes;
} hr_go_item;

// Start from {0}. Any thread may read it.
typedef struct {
    hr_go_item *items; // in the order of the files' names
    size_t count, capacity;
    char **paths;
    size_t path_count, path_capacity;
    int64_t games, positions;
    int64_t broken, damaged; // SGF games or whole files, and records
    int64_t other_size;      // games and records
    int last_other_size;
} hr_go_corpus;

// Keeps what is played on boards of `size`, or with 0 on any. Unless it is `quiet`, it logs each
// fault with its place. Refuses a path with no position. Close it even after a failure.
bool hr_go_corpus_open(hr_go_corpus *corpus, const char *path, int size, bool quiet, hr_error *err);
void hr_go_corpus_close(hr_go_corpus *corpus);

// For an item that is a record.
bool hr_go_item_example(const hr_go_item *item, hr_go_example *example, hr_error *err);
// A record has no komi, and gets `komi`. Free the episode even after a failure.
bool hr_go_item_episode(const hr_go_item *item, float komi, hr_go_episode *episode, hr_error *err);

#endif
