#include "lm/export_mark.h"

#include "base/file.h"
#include "base/format.h"

enum { FORMAT = 1 };

static hr_path file_of(const char *folder) {
    return hr_path_join(folder, "headrace-export.json");
}

bool hr_export_mark_load(const char *folder, json_t **mark, hr_error *err) {
    hr_path path = file_of(folder);
    *mark = NULL;
    return !hr_file_exists(path.text) ||
           (hr_json_load(path.text, mark, err) &&
            hr_format_check(path.text, json_integer_value(json_object_get(*mark, "format")), FORMAT,
                            err));
}

bool hr_export_mark_save(const char *folder, const json_t *template_args, hr_error *err) {
    json_t *mark =
        json_pack("{s:i,s:O*}", "format", FORMAT, "template_args", (json_t *)template_args);
    bool ok = (mark || hr_no_memory(err)) && hr_folder_make(folder, err) &&
              hr_json_save(file_of(folder).text, mark, err);
    json_decref(mark);
    return ok;
}
