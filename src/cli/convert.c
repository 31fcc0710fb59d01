#include "cli/commands.h"
#include "cli/runtime.h"
#include "lm/tiles.h"

#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>

// Checked first, since the model may have to be downloaded.
static bool check_output(const char *path, hr_error *err) {
    if (!path)
        return hr_reject(err, "-o FILE.tiles is missing; see `headrace convert --help`");
    const char *dot = strrchr(path, '.');
    if (!dot || strcasecmp(dot, ".tiles") != 0)
        return hr_reject(err, "-o is '%s', but must end in .tiles, the one format of `convert`",
                         path);
    if (hr_folder_exists(path))
        return hr_reject(err, "%s is a folder; choose another name with -o", path);
    return hr_folder_make(hr_path_parent(path).text, err);
}

static bool report(const hr_model *model, const char *path, bool as_json, hr_error *err) {
    struct stat info;
    if (stat(path, &info) != 0)
        return hr_fail_errno(err, "cannot read %s", path);
    const char *quant = hr_types[hr_model_type(model)].name;
    if (as_json)
        return hr_print_json(json_pack("{s:o,s:I,s:s}", "file", hr_json_text(path, strlen(path)),
                                       "bytes", (json_int_t)info.st_size, "quant", quant),
                             err);
    printf("wrote %s: %s, %.1f MB\n", path, quant, (double)info.st_size / 1e6);
    return true;
}

static bool run(const hr_args *args, hr_error *err) {
    const char *path = hr_args_text(args, "o");
    hr_runtime runtime = {0};
    bool ok = check_output(path, err) && hr_runtime_open_unloaded(&runtime, args, err) &&
              hr_tiles_write(runtime.model, path, runtime.team, err) &&
              report(runtime.model, path, hr_args_text(args, "json"), err);
    hr_runtime_close(&runtime);
    return ok;
}

const hr_command hr_convert_command = {
    .name = "convert",
    .subject = "MODEL",
    .summary = "Write a model as a .tiles file, which starts at once",
    .details = "The file also holds the config, the tokenizer and the chat template. The model is\n"
               "converted a piece at a time, so it need not fit in memory.",
    .example = "headrace convert HuggingFaceTB/SmolLM2-135M-Instruct --quant q8 -o smol.tiles",
    .flags = {{"o", "FILE.tiles", "the file to write, or to replace"},
              HR_FLAG_QUANT,
              HR_FLAG_THREADS,
              HR_FLAG_JSON},
    .run = run,
};
