// ${NAME} in a config stands for that environment variable, so that a secret reaches neither the
// saved config nor the log. No error shows a value.
#ifndef HR_ENV_SECRETS_H
#define HR_ENV_SECRETS_H

#include "base/buf.h"

// Appends the text with each variable replaced. One that is unset or empty is refused.
bool hr_secrets_expand(hr_buf *out, const char *text, hr_error *err);
// The same, but a value within the user or the password is percent-encoded.
bool hr_secrets_expand_url(hr_buf *out, const char *url, hr_error *err);

typedef struct {
    char text[160];
} hr_url_name;

// For messages: the URL as it was written, less the user, the password and the query.
hr_url_name hr_url_name_of(const char *url);

#endif
