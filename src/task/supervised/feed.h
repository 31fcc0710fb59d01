// The rows of a split as groups of sequences that fit the limit on length.
#ifndef HR_TASK_SUPERVISED_FEED_H
#define HR_TASK_SUPERVISED_FEED_H

#include "store/episode.h"
#include "task/common/source.h"
#include "task/supervised/example.h"
#include "task/supervised/supervised.h"

// `skipped` rows have their trained tokens beyond the limit, and `empty` ones have none.
typedef struct {
    int64_t rows, cut, skipped, empty;
    size_t tokens, longest; // before cutting
} hr_row_counts;

typedef struct {
    const char *path;
    hr_row_form form;
    int max_length;
    hr_task_source source;
    hr_chat *chat;
    hr_encoder encoder;
    hr_row_counts counts; // of the rows read so far

    // The row that was read last.
    hr_path place; // FILE:LINE
    hr_example examples[2];
    hr_episode_group group; // without messages; its episodes have failed if it cannot train
    size_t episode_capacity;
    hr_buf zeros; // the log-probabilities and versions of any of them
} hr_feed;

// Does not keep the model. Close it even after a failure.
bool hr_feed_open(hr_feed *feed, const hr_run_config *config, const hr_model *model, hr_split split,
                  hr_error *err);
void hr_feed_close(hr_feed *feed);

// Depends on the index alone.
bool hr_feed_read(hr_feed *feed, int64_t index, hr_error *err);
// Tells of the rows read so far that were cut or skipped. Fails if none of them can train.
bool hr_feed_report(const hr_feed *feed, hr_error *err);

#endif
