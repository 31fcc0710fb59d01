// The file that marks a folder as one that `export` wrote, and holds the run's template_args.
#ifndef HR_LM_EXPORT_MARK_H
#define HR_LM_EXPORT_MARK_H

#include "base/json.h"

// *mark is the caller's, even after a failure, and NULL if the folder has none.
bool hr_export_mark_load(const char *folder, json_t **mark, hr_error *err);
// Makes the folder if need be. `template_args` may be NULL.
bool hr_export_mark_save(const char *folder, const json_t *template_args, hr_error *err);

#endif
