// Stored rows as the lines of `headrace episodes`.
#include "task/supervised/objective.h"

bool hr_supervised_describe(const hr_stored_group *group, json_t *episodes, hr_error *err) {
    size_t first = json_array_size(episodes);
    if (!hr_lm_describe(group, episodes, err))
        return false;
    for (size_t i = first; i < json_array_size(episodes); i++) {
        json_t *line = json_array_get(episodes, i);
        json_object_update_new(line, json_incref(json_object_get(line, "messages")));
        json_object_del(line, HR_SKIPPED_BEFORE);
        json_object_set_new(line, "reward", json_null());
        // A later piece of a document starts with a token that the one before it trains.
        json_array_set_new(json_object_get(line, "mask"), 0, json_integer(0));
    }
    return true;
}
