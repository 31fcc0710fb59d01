#include "lm/config_read.h"

#include <math.h>

bool hr_config_refuse(const char *key, const json_t *value, const char *rule, hr_error *err) {
    hr_buf text = {0};
    if (value)
        hr_json_append(&text, value);
    hr_error_set(err, HR_BAD_INPUT, "%s is %.200s, %s", key, value ? hr_buf_text(&text) : "missing",
                 rule);
    hr_buf_free(&text);
    return false;
}

bool hr_config_size(const json_t *json, const char *key, int fallback, int most, int *size,
                    hr_error *err) {
    const json_t *value = hr_json_member(json, key);
    double number = value ? json_number_value(value) : fallback;
    if (number < 1 || number > most || number != floor(number))
        return hr_config_refuse(key, value, "but must be a positive whole number of a sane size",
                                err);
    *size = (int)number;
    return true;
}

bool hr_config_positive(const json_t *json, const char *key, double *number, hr_error *err) {
    *number = json_number_value(hr_json_member(json, key));
    return *number > 0 ||
           hr_config_refuse(key, hr_json_member(json, key), "but must be a positive number", err);
}

bool hr_config_switch(const json_t *json, const char *key, bool *on, hr_error *err) {
    const json_t *value = hr_json_member(json, key);
    *on = json_is_true(value);
    return !value || json_is_boolean(value) ||
           hr_config_refuse(key, value, "but must be true or false", err);
}
