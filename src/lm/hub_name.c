#include "lm/hub_name.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { WORD_LIMIT = 96 };

bool hr_hub_is_hex(const char *text, size_t digits) {
    return strlen(text) == digits && strspn(text, "0123456789abcdef") == digits;
}

bool hr_hub_commit_parse(const char *text, hr_hub_commit *commit) {
    if (!hr_hub_is_hex(text, sizeof commit->text - 1))
        return false;
    memcpy(commit->text, text, sizeof commit->text);
    return true;
}

bool hr_hub_is_word(const char *text, size_t size) {
    for (size_t i = 0; i < size; i++) {
        unsigned char c = (unsigned char)text[i];
        if (c >= 0x80 || !(isalnum(c) || c == '-' || c == '_' || c == '.'))
            return false;
    }
    return size > 0 && size <= WORD_LIMIT && text[0] != '.';
}

bool hr_hub_is_inner_path(const char *text, size_t size) {
    size_t part = 0, dots = 0;
    for (size_t i = 0; i <= size; i++) {
        if (i == size || text[i] == '/') {
            if (part == dots || part > NAME_MAX)
                return false;
            part = dots = 0;
        } else if (iscntrl((unsigned char)text[i]) || text[i] == '\\') {
            return false;
        } else {
            part++;
            dots += text[i] == '.';
        }
    }
    return size < PATH_MAX / 4;
}

// The cache writes the slash as "--", so an id with those characters could pass for another.
static bool is_repo(const char *text, size_t size) {
    if (memmem(text, size, "--", 2) || memmem(text, size, "..", 2))
        return false;
    const char *slash = memchr(text, '/', size);
    if (!slash)
        return hr_hub_is_word(text, size);
    size_t owner = (size_t)(slash - text);
    return hr_hub_is_word(text, owner) && hr_hub_is_word(slash + 1, size - owner - 1);
}

bool hr_hub_id_parse(const char *model, hr_hub_id *id, hr_error *err) {
    if (!*model)
        return hr_reject(err, "the model's name is empty; give a folder or a hub id (org/name)");
    if (hr_file_exists(model))
        return hr_reject(err,
                         "%s is neither a .gguf nor a .tiles file; give the model's folder, which "
                         "holds config.json",
                         model);
    if (strstr(model, "://"))
        return hr_reject(err, "%s is an address; give only the hub id (org/name)", model);
    size_t length = strcspn(model, "@");
    if (!is_repo(model, length))
        return hr_reject(err, "there is no folder %s, and it is not a hub id (org/name)", model);
    const char *revision = model[length] ? model + length + 1 : "main";
    if (strlen(revision) >= sizeof id->revision ||
        !hr_hub_is_inner_path(revision, strlen(revision)))
        return hr_reject(err, "%s: '%s' is not a branch, a tag or a commit", model, revision);
    snprintf(id->repo, sizeof id->repo, "%.*s", (int)length, model);
    snprintf(id->revision, sizeof id->revision, "%s", revision);
    return true;
}
