// The environment variables of huggingface_hub.
#ifndef HR_LM_HUB_SETTINGS_H
#define HR_LM_HUB_SETTINGS_H

#include "base/file.h"

typedef struct {
    hr_path cache;
    char endpoint[1024]; // no slash at the end
    char token[4096];    // "" for none
    const char *offline; // the variable that forbids the network, or NULL
    long lookup_patience, download_patience;
} hr_hub_settings;

bool hr_hub_settings_read(hr_hub_settings *settings, hr_error *err);

#endif
