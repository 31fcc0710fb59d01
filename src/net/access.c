#include "net/access.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <string.h>

// Comparing digests takes the same time whatever the key's bytes and length.
bool hr_exchange_bears(const hr_exchange *exchange, const char *key) {
    const char *header = hr_exchange_header(exchange, "Authorization");
    static const char scheme[] = "Bearer ";
    if (!header || strncasecmp(header, scheme, strlen(scheme)) != 0)
        return false;
    const char *given = header + strlen(scheme);
    unsigned char theirs[SHA256_DIGEST_LENGTH], ours[SHA256_DIGEST_LENGTH];
    return SHA256((const unsigned char *)given, strlen(given), theirs) &&
           SHA256((const unsigned char *)key, strlen(key), ours) &&
           CRYPTO_memcmp(theirs, ours, sizeof ours) == 0;
}

// Of "host", "host:port" or "[host]:port", with or without a scheme before it.
static bool names_loopback(const char *header) {
    const char *scheme_end = strstr(header, "://"), *start = scheme_end ? scheme_end + 3 : header;
    bool bracketed = *start == '[';
    char host[64];
    start += bracketed;
    snprintf(host, sizeof host, "%.*s", (int)strcspn(start, bracketed ? "]" : ":"), start);
    hr_address address;
    hr_error not_an_address;
    return hr_address_parse(&address, host, 0, &not_an_address) && hr_address_is_loopback(&address);
}

const char *hr_exchange_foreign_header(const hr_exchange *exchange) {
    static const char *const names[] = {"Host", "Origin"};
    for (size_t i = 0; i < HR_COUNT(names); i++) {
        const char *header = hr_exchange_header(exchange, names[i]);
        if (header && !names_loopback(header))
            return names[i];
    }
    return NULL;
}
