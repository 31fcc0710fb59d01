// The commands that set the clocks. Fractions of a second are accepted, though GTP has none.
#include "go/gtp/engine.h"

#include <math.h>
#include <strings.h>

void hr_gtp_restart_clocks(hr_gtp_engine *engine) {
    engine->clocks[HR_GO_BLACK] = engine->clocks[HR_GO_WHITE] = hr_go_clock_start(engine->control);
}

static bool read_seconds(const char *word, double *seconds, hr_error *err) {
    return hr_gtp_read_real(word, seconds, err) &&
           (*seconds >= 0 || hr_reject(err, "syntax error: the time %.40s is negative", word));
}

// `words` has none, the main time, or also the period and the count.
static bool set_control(hr_gtp_engine *engine, hr_time_system system, const char *const *words,
                        int count, hr_error *err) {
    hr_time_control control = {.system = system};
    if ((count > 0 && !read_seconds(words[0], &control.main, err)) ||
        (count > 1 && !(read_seconds(words[1], &control.period, err) &&
                        hr_gtp_read_integer(words[2], &control.count, err))))
        return false;
    if (system == HR_TIME_CANADIAN && control.period > 0 && !control.count) // GTP's "no limit"
        control.system = HR_TIME_UNLIMITED;
    engine->control = control;
    hr_gtp_restart_clocks(engine);
    return true;
}

bool hr_gtp_time_settings(hr_gtp_engine *engine, hr_error *err) {
    return set_control(engine, HR_TIME_CANADIAN, engine->request.words, 3, err);
}

bool hr_gtp_kgs_time_settings(hr_gtp_engine *engine, hr_error *err) {
    static const struct {
        const char *name;
        hr_time_system system;
        int count;
    } forms[] = {{"none", HR_TIME_UNLIMITED, 0},
                 {"absolute", HR_TIME_ABSOLUTE, 1},
                 {"canadian", HR_TIME_CANADIAN, 3},
                 {"byoyomi", HR_TIME_JAPANESE, 3}};
    const hr_gtp_request *request = &engine->request;
    for (size_t i = 0; i < HR_COUNT(forms); i++)
        if (strcasecmp(request->words[0], forms[i].name) == 0 &&
            request->count == 1 + forms[i].count)
            return set_control(engine, forms[i].system, request->words + 1, forms[i].count, err);
    return hr_reject(err, "syntax error: give none, absolute MAIN, canadian MAIN PERIOD STONES or "
                          "byoyomi MAIN PERIOD PERIODS");
}

bool hr_gtp_time_left(hr_gtp_engine *engine, hr_error *err) {
    const char *const *words = engine->request.words;
    hr_go_color color;
    double seconds; // negative from a controller that lets an overdue player go on
    int count;
    if (!hr_gtp_read_color(words[0], &color, err) || !hr_gtp_read_real(words[1], &seconds, err) ||
        !hr_gtp_read_integer(words[2], &count, err))
        return false;
    engine->clocks[color] = hr_go_clock_told(engine->clocks[color], fmax(seconds, 0), count);
    return true;
}
