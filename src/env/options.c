#include "env/options.h"

#include <math.h>
#include <string.h>

static bool refuse(const hr_option *option, const json_t *value, hr_error *err) {
    hr_buf shown = {0}, rule = {0};
    hr_json_append(&shown, value);
    if (option->type == HR_OPTION_TEXT)
        hr_buf_puts(&rule, "text; put it in quotes");
    else if (option->type == HR_OPTION_FLAG)
        hr_buf_puts(&rule, "true or false");
    else if (option->type != HR_OPTION_CHOICE)
        hr_buf_printf(&rule, "a %snumber from %.15g to %.15g",
                      option->type == HR_OPTION_COUNT ? "whole " : "", option->min, option->max);
    for (const char *const *choice = option->choices; choice && *choice; choice++)
        hr_buf_printf(&rule, "%s%s", rule.size == 0 ? "" : choice[1] ? ", " : " or ", *choice);
    hr_error_set(err, HR_BAD_INPUT, "env.options.%s is %.200s, but must be %s", option->name,
                 hr_buf_text(&shown), hr_buf_text(&rule));
    hr_buf_free(&shown);
    hr_buf_free(&rule);
    return false;
}

static bool store_choice(const hr_option *option, const char *text, int *field) {
    for (int i = 0; text && option->choices[i]; i++) {
        if (strcmp(text, option->choices[i]) == 0) {
            *field = i;
            return true;
        }
    }
    return false;
}

static bool store(const hr_option *option, const json_t *value, void *field) {
    double number = json_number_value(value);
    bool in_range = json_is_number(value) && number >= option->min && number <= option->max;
    switch (option->type) {
    case HR_OPTION_TEXT:
        *(const char **)field = json_string_value(value);
        return json_is_string(value);
    case HR_OPTION_NUMBER:
        *(double *)field = number;
        return in_range;
    case HR_OPTION_COUNT:
        *(int64_t *)field = in_range ? (int64_t)number : 0;
        return in_range && number == floor(number);
    case HR_OPTION_FLAG:
        *(bool *)field = json_is_true(value);
        return json_is_boolean(value);
    case HR_OPTION_CHOICE:
        return store_choice(option, json_string_value(value), field);
    case HR_OPTION_VALUE:
        *(const json_t **)field = value;
        return true;
    }
    return false;
}

static bool refuse_name(const char *name, const char *owner, const hr_option *table, size_t count,
                        hr_error *err) {
    hr_buf names = {0};
    for (size_t i = 0; i < count; i++)
        hr_buf_printf(&names, "%s%s", i ? ", " : "", table[i].name);
    hr_error_set(err, HR_BAD_INPUT, "env.options.%.200s is unknown; the options of %s are %s", name,
                 owner, hr_buf_text(&names));
    hr_buf_free(&names);
    return false;
}

bool hr_options_read(const json_t *options, const char *owner, const hr_option *table, size_t count,
                     void *target, hr_error *err) {
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)options, name, value) {
        const hr_option *option = table;
        while (option < table + count && strcmp(option->name, name) != 0)
            option++;
        if (option == table + count)
            return refuse_name(name, owner, table, count, err);
        if (!json_is_null(value) && !store(option, value, (char *)target + option->offset))
            return refuse(option, value, err);
    }
    return true;
}
