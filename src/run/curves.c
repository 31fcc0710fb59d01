#include "run/curves.h"

#include "base/utf8.h"

#include <math.h>
#include <string.h>

static json_t *figure(const hr_named_sum *now, const hr_named_sum *then) {
    if (now->count == 0)
        return now->sum == floor(now->sum) && fabs(now->sum) < 0x1p53
                   ? json_integer((json_int_t)now->sum)
                   : hr_json_number(now->sum);
    if (!then)
        return hr_json_number(now->sum / (double)now->count);
    return hr_json_float((float)((now->sum - then->sum) / (double)(now->count - then->count)));
}

bool hr_curves_set(json_t *object, const hr_named_sums *sums, const hr_named_sums *earlier,
                   hr_error *err) {
    static const hr_named_sum nothing;
    for (size_t i = 0; i < sums->count; i++) {
        const hr_named_sum *now = &sums->items[i];
        const hr_named_sum *then = earlier ? hr_named_sums_find(earlier, now->name) : NULL;
        if (json_object_set_new(object, now->name, figure(now, earlier && !then ? &nothing : then)))
            return hr_no_memory(err);
    }
    return true;
}

static int widest_name(json_t *object) {
    size_t widest = 0;
    const char *name;
    json_t *value;
    json_object_foreach(object, name, value) {
        if (strchr(name, '/') && strlen(name) > widest)
            widest = strlen(name);
    }
    return (int)widest;
}

// A name comes from the environment, and must not steer the terminal.
void hr_curves_describe(hr_buf *out, const json_t *object, int indent) {
    int width = widest_name((json_t *)object);
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)object, name, value) {
        bool zero_total = json_is_integer(value) && json_integer_value(value) == 0;
        if (!strchr(name, '/') || !json_is_number(value) || zero_total)
            continue;
        hr_buf_printf(out, "\n%*s", indent, "");
        hr_utf8_append_printable(out, name, strlen(name), "");
        hr_buf_printf(out, "%*s  %.*f", width - (int)strlen(name), "",
                      json_is_integer(value) ? 0 : 3, json_number_value(value));
    }
}
