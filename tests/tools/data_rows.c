// Prints the rows that a run would get, as {"place","row"}, and then {"count"}. With `measure`,
// prints only how long that took.
#include "base/clock.h"
#include "print.h"
#include "task/common/source.h"
#include "task/tasks.h"

#include <stdlib.h>
#include <string.h>

#define USAGE "usage: data_rows print|measure train|eval CHUNK_BYTES FIRST COUNT|all key=value..."

enum { MODE = 1, SPLIT, CHUNK_BYTES, FIRST, COUNT, OVERRIDES };

static bool read_rows(hr_task_source *source, const hr_run_config *config, char **argv,
                      hr_error *err) {
    bool measure = strcmp(argv[MODE], "measure") == 0;
    hr_split split = strcmp(argv[SPLIT], "eval") == 0 ? HR_SPLIT_EVAL : HR_SPLIT_TRAIN;
    double started = hr_now(), longest = 0;
    if (!hr_task_source_open(source, config, split, strtoul(argv[CHUNK_BYTES], NULL, 10), err))
        return false;
    double opened = hr_now(), last = opened;
    int64_t first = strtoll(argv[FIRST], NULL, 10), total = (int64_t)source->count;
    int64_t count = strcmp(argv[COUNT], "all") == 0 ? total : strtoll(argv[COUNT], NULL, 10);
    for (int64_t index = first; index < first + count; index++) {
        uint64_t seed;
        json_t *row;
        if (!hr_task_source_get(source, index, &seed, &row, err))
            return false;
        if (!measure) {
            hr_path place = hr_task_source_place(source);
            print(json_pack("{s:s,s:O}", "place", place.text, "row", row));
        }
        json_decref(row);
        double now = hr_now();
        longest = now - last > longest ? now - last : longest;
        last = now;
    }
    print(measure ? json_pack("{s:I,s:f,s:f,s:f}", "count", (json_int_t)total, "open_s",
                              opened - started, "fetch_s", last - opened, "longest_s", longest)
                  : json_pack("{s:I}", "count", (json_int_t)total));
    return true;
}

int main(int argc, char **argv) {
    hr_run_config config = {0};
    hr_task_source source = {0}, held_out = {0};
    hr_error err;
    bool ok = (argc > OVERRIDES || hr_reject(&err, USAGE)) &&
              hr_run_config_open(&config, "/dev/null", (const char *const *)argv + OVERRIDES,
                                 (size_t)(argc - OVERRIDES), hr_tasks, &err) &&
              read_rows(&source, &config, argv, &err);
    // As an evaluation during the run would.
    if (ok && strcmp(argv[MODE], "measure") == 0) {
        argv[SPLIT] = "eval", argv[FIRST] = "0", argv[COUNT] = "200";
        ok = read_rows(&held_out, &config, argv, &err);
    }
    if (!ok)
        fprintf(stderr, "%s\n", err.message);
    hr_task_source_close(&held_out);
    hr_task_source_close(&source);
    hr_run_config_close(&config);
    return ok ? 0 : (int)err.status;
}
