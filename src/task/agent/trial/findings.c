#include "task/agent/trial/state.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

void hr_trial_find(hr_trial *trial, hr_severity severity, const char *name, const char *way_out,
                   const char *format, ...) {
    for (size_t i = 0; i < json_array_size(trial->findings); i++)
        if (strcmp(hr_json_string_at(json_array_get(trial->findings, i), "name"), name) == 0)
            return;
    char text[4096];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    json_t *finding = json_pack("{ss ss* ss so ss}", "name", name, "env", trial->entry->name,
                                "severity", severity == HR_MISTAKE ? "mistake" : "advice",
                                "message", hr_json_text(text, strlen(text)), "way_out", way_out);
    trial->out_of_memory |= json_array_append_new(trial->findings, finding) != 0;
}

hr_trial_label hr_trial_label_of(const hr_trial_episode *episode) {
    hr_trial_label label;
    const json_t *source = episode->place;
    snprintf(label.text, sizeof label.text, "%sgroup %" PRId64 "%s%.300s%s",
             episode->round == HR_TRIAL_EVAL ? "held-out " : "", episode->group, source ? " (" : "",
             source ? json_string_value(source) : "", source ? ")" : "");
    return label;
}

bool hr_trial_same(const json_t *a, const json_t *b) {
    return a == b || json_equal(a, b);
}

bool hr_trial_wrote(const hr_trial_episode *episode, const json_t *message) {
    for (size_t i = 0; i < json_array_size(episode->turns); i++)
        if (json_array_get(episode->turns, i) == message)
            return true;
    return false;
}
