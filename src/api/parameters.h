// Reading a request's parameters. One that is null counts as left out.
#ifndef HR_API_PARAMETERS_H
#define HR_API_PARAMETERS_H

#include "api/problem.h"

// Takes what parsing this JSON would need out of *room, or refuses it.
bool hr_api_afford(const char *text, size_t size, size_t *room, hr_api_problem *problem);

// The caller owns *object, even after a failure.
bool hr_api_parse_object(const hr_buf *body, json_t **object, hr_api_problem *problem);

// Refuses a parameter that the route does not know, or does not implement with that value.
bool hr_api_check_names(const json_t *body, bool is_chat, hr_api_problem *problem);

bool hr_api_is_word(const json_t *value, const char *word);

// These leave *value as it is if the parameter is left out.
bool hr_api_boolean(const json_t *object, const char *name, bool *value, hr_api_problem *problem);
bool hr_api_integer(const json_t *object, const char *name, int low, int high, int *value,
                    hr_api_problem *problem);
bool hr_api_real(const json_t *object, const char *name, double low, double high, double *value,
                 hr_api_problem *problem);

#endif
