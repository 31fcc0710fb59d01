#include "env/delay.h"

#include "base/random.h"

#include <math.h>

static bool take_number(json_t *options, const char *key, double most, const char *meaning,
                        double *value, hr_error *err) {
    const json_t *given = json_object_get(options, key);
    *value = json_number_value(given);
    if (given && (!json_is_number(given) || *value < 0 || *value > most)) {
        hr_buf text = {0};
        hr_json_append(&text, given);
        hr_error_set(err, HR_BAD_INPUT, "env.options.%s is %s, but must be %s, from 0 to %g", key,
                     hr_buf_text(&text), meaning, most);
        hr_buf_free(&text);
        return false;
    }
    json_object_del(options, key);
    return true;
}

bool hr_env_delay_read(hr_env_delay *delay, json_t *options, hr_error *err) {
    const json_t *in_eval = json_object_get(options, "delay_eval");
    if (in_eval && !json_is_boolean(in_eval))
        return hr_reject(err, "env.options.delay_eval must be true or false");
    delay->in_eval = json_is_true(in_eval);
    json_object_del(options, "delay_eval");
    return take_number(options, "delay", 86400, "the median in seconds", &delay->median_s, err) &&
           take_number(options, "delay_tail", 10, "the standard deviation of the delay's logarithm",
                       &delay->sigma, err);
}

double hr_env_delay_draw(const hr_env_delay *delay, uint64_t key) {
    hr_random random = {key};
    return delay->median_s * exp(delay->sigma * hr_random_normal(&random));
}
