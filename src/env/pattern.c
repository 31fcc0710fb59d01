#include "env/pattern.h"

#include "text/regex.h"

// Steps and bytes passed over, for all the searches in one text: some tens of milliseconds.
enum { BUDGET = 4 * 1000 * 1000, BUDGET_PER_BYTE = 16, HEAP_KIB = 32 << 10 };

bool hr_pattern_compile(hr_pattern **out, hr_span source, hr_error *err) {
    int problem;
    size_t offset;
    // PCRE2's own limit starts anew at each position of the text, so callouts count the work.
    uint32_t options =
        PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C | PCRE2_AUTO_CALLOUT;
    *out = (hr_pattern *)pcre2_compile((PCRE2_SPTR)source.data, source.size, options, &problem,
                                       &offset, NULL);
    if (*out)
        return true;
    PCRE2_UCHAR reason[128];
    pcre2_get_error_message(problem, reason, sizeof reason);
    return hr_reject(err, "'%.*s' is no regular expression: %s, at byte %zu",
                     source.size < 200 ? (int)source.size : 200, source.data, (char *)reason,
                     offset);
}

void hr_pattern_free(hr_pattern *pattern) {
    pcre2_code_free((pcre2_code *)pattern);
}

typedef struct {
    size_t spent, budget, position;
} meter;

static int charge(pcre2_callout_block *block, void *context) {
    meter *work = context;
    size_t at = block->current_position;
    work->spent += 1 + (at > work->position ? (at - work->position) / 8 : 0);
    work->position = at;
    return work->spent > work->budget ? PCRE2_ERROR_MATCHLIMIT : 0;
}

static hr_span first_group(hr_span text, const size_t *bounds, int groups) {
    int group = 1;
    while (group < groups && bounds[2 * group] == PCRE2_UNSET)
        group++;
    bounds += group < groups ? 2 * group : 0;
    return (hr_span){text.data + bounds[0], bounds[1] - bounds[0]};
}

static hr_pattern_outcome search(const pcre2_code *code, hr_span text, pcre2_match_data *match,
                                 pcre2_match_context *limits, hr_span *found) {
    hr_pattern_outcome outcome = HR_PATTERN_ABSENT;
    const size_t *bounds = pcre2_get_ovector_pointer(match);
    for (size_t from = 0;; from = bounds[1]) {
        uint32_t options = PCRE2_NO_UTF_CHECK | (outcome == HR_PATTERN_FOUND ? PCRE2_NOTEMPTY : 0);
        int groups =
            pcre2_match(code, (PCRE2_SPTR)text.data, text.size, from, options, match, limits);
        if (groups < 0)
            return groups == PCRE2_ERROR_NOMATCH ? outcome : HR_PATTERN_TOO_COSTLY;
        *found = first_group(text, bounds, groups);
        outcome = HR_PATTERN_FOUND;
    }
}

hr_pattern_outcome hr_pattern_last(const hr_pattern *pattern, hr_span text, hr_span *found) {
    const pcre2_code *code = (const pcre2_code *)pattern;
    pcre2_match_data *match = pcre2_match_data_create_from_pattern(code, NULL);
    pcre2_match_context *limits = pcre2_match_context_create(NULL);
    meter work = {.budget = BUDGET + BUDGET_PER_BYTE * text.size};
    hr_pattern_outcome outcome = HR_PATTERN_TOO_COSTLY;
    if (match && limits) {
        pcre2_set_callout(limits, charge, &work);
        pcre2_set_heap_limit(limits, HEAP_KIB);
        outcome = search(code, text, match, limits, found);
    }
    pcre2_match_data_free(match);
    pcre2_match_context_free(limits);
    return outcome;
}
