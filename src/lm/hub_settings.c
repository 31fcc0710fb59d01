#include "lm/hub_settings.h"

#include <ctype.h>
#include <math.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

// An empty variable counts as unset.
static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

// Expands the "~" that a Dockerfile or an .env file leaves as it is.
static hr_path expand_home(const char *path) {
    if (path[0] != '~' || (path[1] && path[1] != '/'))
        return hr_path_format("%s", path);
    const char *home = variable("HOME");
    struct passwd entry, *user = NULL;
    char strings[4096];
    if (!home && getpwuid_r(getuid(), &entry, strings, sizeof strings, &user) == 0 && user)
        home = user->pw_dir;
    return hr_path_format("%s%s", home ? home : ".", path + 1);
}

static hr_path path_setting(const char *name, const char *folder, const char *fallback) {
    return expand_home(variable(name) ? variable(name) : hr_path_join(folder, fallback).text);
}

static const char *if_true(const char *name) {
    static const char *const words[] = {"1", "on", "yes", "true"};
    const char *value = variable(name);
    for (size_t i = 0; value && i < HR_COUNT(words); i++)
        if (strcasecmp(value, words[i]) == 0)
            return name;
    return NULL;
}

static bool read_seconds(const char *name, long fallback, long *seconds, hr_error *err) {
    const char *text = variable(name);
    *seconds = fallback;
    if (!text)
        return true;
    char *end;
    double value = strtod(text, &end);
    if (*end || !(value > 0))
        return hr_reject(err, "%s is '%s'; it must be a number of seconds above 0", name, text);
    *seconds = (long)ceil(fmin(value, 3600));
    return true;
}

static bool read_endpoint(hr_hub_settings *settings, hr_error *err) {
    const char *url = variable("HF_ENDPOINT");
    if (!url)
        url = "https://huggingface.co";
    size_t length = strlen(url);
    if ((strncasecmp(url, "https://", 8) != 0 && strncasecmp(url, "http://", 7) != 0) ||
        length >= sizeof settings->endpoint)
        return hr_reject(err, "HF_ENDPOINT is '%s'; it must start with https:// or http://", url);
    while (url[length - 1] == '/')
        length--;
    snprintf(settings->endpoint, sizeof settings->endpoint, "%.*s", (int)length, url);
    return true;
}

// The error never shows the token.
static bool set_token(hr_hub_settings *settings, const char *text, const char *source,
                      hr_error *err) {
    static const char blanks[] = " \t\r\n";
    if (strncmp(text, "\xEF\xBB\xBF", 3) == 0)
        text += 3;
    text += strspn(text, blanks);
    size_t length = 0;
    while ((unsigned char)text[length] < 0x80 && isgraph((unsigned char)text[length]))
        length++;
    if (text[length + strspn(text + length, blanks)] || length >= sizeof settings->token)
        return hr_reject(err, "%s must hold one access token and nothing else", source);
    snprintf(settings->token, sizeof settings->token, "%.*s", (int)length, text);
    return true;
}

static bool read_token(hr_hub_settings *settings, const char *home, hr_error *err) {
    const char *name = variable("HF_TOKEN") ? "HF_TOKEN" : "HUGGING_FACE_HUB_TOKEN";
    const char *token = variable(name);
    if (token)
        return set_token(settings, token, name, err);
    hr_path path = path_setting("HF_TOKEN_PATH", home, "token");
    // In a shared cache the token may be another user's.
    if (access(path.text, R_OK) != 0)
        return true;
    hr_buf text = {0};
    bool ok = hr_file_read(path.text, &text, err) &&
              set_token(settings, hr_buf_text(&text), path.text, err);
    hr_buf_free(&text);
    return ok;
}

bool hr_hub_settings_read(hr_hub_settings *settings, hr_error *err) {
    hr_path caches = path_setting("XDG_CACHE_HOME", "~", ".cache");
    hr_path home = path_setting("HF_HOME", caches.text, "huggingface");
    const char *cache = variable("HF_HUB_CACHE") ? "HF_HUB_CACHE" : "HUGGINGFACE_HUB_CACHE";
    const char *offline = variable("HF_HUB_OFFLINE") ? "HF_HUB_OFFLINE" : "TRANSFORMERS_OFFLINE";
    *settings = (hr_hub_settings){.cache = path_setting(cache, home.text, "hub"),
                                  .offline = if_true(offline)};
    return settings->offline ||
           (read_endpoint(settings, err) && read_token(settings, home.text, err) &&
            read_seconds("HF_HUB_ETAG_TIMEOUT", 10, &settings->lookup_patience, err) &&
            read_seconds("HF_HUB_DOWNLOAD_TIMEOUT", 30, &settings->download_patience, err));
}
