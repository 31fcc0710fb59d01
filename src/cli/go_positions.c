#include "base/file.h"
#include "cli/commands.h"
#include "go/board.h"
#include "task/go/exchange/export.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static bool report(const hr_go_export_counts *counts, const char *path, bool as_json,
                   hr_error *err) {
    if (as_json)
        return hr_print_json(
            json_pack("{sI sI sI sI sI sI}", "positions", (json_int_t)counts->positions, "games",
                      (json_int_t)counts->games, "broken", (json_int_t)counts->broken, "damaged",
                      (json_int_t)counts->damaged, "other_size", (json_int_t)counts->other_size,
                      "unfinished", (json_int_t)counts->unfinished),
            err);
    printf("%s %" PRId64 " positions%s%s", path ? "wrote" : "found", counts->positions,
           path ? " to " : "", path ? path : "");
    if (counts->unfinished)
        printf(", leaving out %" PRId64 " games without a result", counts->unfinished);
    printf("\n");
    return true;
}

static bool run(const hr_args *args, hr_error *err) {
    const char *path = hr_args_text(args, "o"), *dot = path ? strrchr(path, '.') : NULL;
    if (path && (hr_folder_exists(path) || !*path || (dot && strcasecmp(dot, ".sgf") == 0)))
        return hr_reject(err, "-o is '%s', but must name a file for records, such as positions.pb",
                         path);
    int64_t size = 0;
    hr_go_export_counts counts;
    return hr_args_integer(args, "size", HR_GO_MIN_SIZE, HR_GO_MAX_SIZE, &size, err) &&
           hr_go_export_positions(args->subject, (int)size, path, &counts, err) &&
           report(&counts, path, hr_args_text(args, "json"), err);
}

const hr_command hr_go_positions_command = {
    .name = "go positions",
    .subject = "SOURCE",
    .summary = "Write positions of Go as TrainingExample records",
    .details =
        "SOURCE is a run, an SGF file, a file of records, or a folder of .sgf and .pb files.\n"
        "What is broken is named and left out. Without -o it only checks and counts.",
    .example = "headrace go positions games/ --size 9 -o positions.pb",
    .flags = {{"o", "FILE.pb", "the file to write, or to replace"},
              {"size", "N", "only boards of this size (default: all)"},
              HR_FLAG_JSON},
    .run = run,
};
