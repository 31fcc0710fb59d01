// What the files that read a config.json share.
#ifndef HR_LM_CONFIG_READ_H
#define HR_LM_CONFIG_READ_H

#include "lm/config.h"

enum { HR_CONFIG_MAX_WIDTH = 1 << 18, HR_CONFIG_MAX_COUNT = 1 << 24 };

#define HR_CONFIG_UNSUPPORTED "which is not supported; choose a model without it"

// Fails with "KEY is VALUE, RULE".
bool hr_config_refuse(const char *key, const json_t *value, const char *rule, hr_error *err);
// A fallback of 0 makes the key required.
bool hr_config_size(const json_t *json, const char *key, int fallback, int most, int *size,
                    hr_error *err);
bool hr_config_positive(const json_t *json, const char *key, double *number, hr_error *err);
bool hr_config_switch(const json_t *json, const char *key, bool *on, hr_error *err);

// Each needs the family and the shape.
bool hr_config_read_rotary(hr_lm_config *config, const json_t *json, hr_error *err);
bool hr_config_read_windows(hr_lm_config *config, const json_t *json, hr_error *err);
bool hr_config_read_mixture(hr_lm_config *config, const json_t *json, hr_error *err);
bool hr_config_read_pipeline(hr_lm_config *config, const json_t *json, hr_error *err);

#endif
