#include "net/websocket_address.h"

#include <ctype.h>
#include <curl/curl.h>
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

void hr_websocket_http_url(hr_buf *out, const char *url) {
    if (strncasecmp(url, "ws://", 5) == 0 || strncasecmp(url, "wss://", 6) == 0)
        hr_buf_printf(out, "http%s", url + 2);
    else
        hr_buf_printf(out, "%s%s", strstr(url, "://") ? "" : "http://", url);
}

// Appends nothing for a part that the URL lacks.
static bool append_part(hr_buf *out, const char *before, CURLU *url, CURLUPart which,
                        unsigned flags) {
    char *part = NULL;
    bool found = curl_url_get(url, which, &part, flags) == CURLUE_OK;
    if (found)
        hr_buf_printf(out, "%s%s", before, part);
    curl_free(part);
    return found;
}

static void append_login(hr_buf *out, CURLU *url) {
    hr_buf login = {0};
    if (append_part(&login, "", url, CURLUPART_USER, CURLU_URLDECODE)) {
        hr_buf_putc(&login, ':');
        append_part(&login, "", url, CURLUPART_PASSWORD, CURLU_URLDECODE);
        hr_buf_puts(out, "Basic ");
        char *encoded = hr_buf_extend(out, (login.size + 2) / 3 * 4);
        if (encoded)
            EVP_EncodeBlock((unsigned char *)encoded, (unsigned char *)login.data, (int)login.size);
    }
    out->failed |= login.failed;
    hr_buf_free(&login);
}

static bool take_apart(hr_websocket_address *address, CURLU *url, const char *token) {
    append_part(&address->origin, "", url, CURLUPART_SCHEME, 0);
    const char *scheme = hr_buf_text(&address->origin);
    if (strcmp(scheme, "http") != 0 && strcmp(scheme, "https") != 0)
        return false;
    append_part(&address->host, "", url, CURLUPART_HOST, 0);
    append_part(&address->host, ":", url, CURLUPART_PORT, CURLU_NO_DEFAULT_PORT);
    hr_buf_printf(&address->origin, "://%s", hr_buf_text(&address->host));
    append_part(&address->target, "", url, CURLUPART_PATH, 0);
    append_part(&address->target, "?", url, CURLUPART_QUERY, 0);
    if (token)
        hr_buf_printf(&address->authorization, "Bearer %s", token);
    else
        append_login(&address->authorization, url);
    return true;
}

bool hr_websocket_address_read(hr_websocket_address *address, const char *url, const char *token,
                               hr_error *err) {
    for (const char *c = token; c && *c; c++)
        if (iscntrl((unsigned char)*c))
            return hr_reject(err, "the token has a control character, such as a line end");
    hr_buf plain = {0};
    hr_websocket_http_url(&plain, url);
    CURLU *parsed = curl_url();
    bool ok = parsed && curl_url_set(parsed, CURLUPART_URL, hr_buf_text(&plain), 0) == CURLUE_OK &&
              take_apart(address, parsed, token);
    curl_url_cleanup(parsed);
    hr_buf_free(&plain);
    if (!ok)
        return hr_reject(err, "it is not an address such as http://localhost:8000");
    return hr_buf_check(&address->origin, err) && hr_buf_check(&address->host, err) &&
           hr_buf_check(&address->target, err) && hr_buf_check(&address->authorization, err);
}

void hr_websocket_address_free(hr_websocket_address *address) {
    hr_buf_free(&address->origin);
    hr_buf_free(&address->host);
    hr_buf_free(&address->target);
    hr_buf_free(&address->authorization);
}

hr_websocket_proof hr_websocket_request(hr_buf *out, const hr_websocket_address *address) {
    unsigned char nonce[16] = {0}, key[25], digest[EVP_MAX_MD_SIZE] = {0};
    RAND_bytes(nonce, sizeof nonce);
    EVP_EncodeBlock(key, nonce, sizeof nonce);
    hr_buf_printf(out,
                  "GET %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: headrace/" HR_VERSION "\r\n"
                  "Upgrade: websocket\r\nConnection: Upgrade\r\n"
                  "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: %s\r\n",
                  address->target.data, address->host.data, key);
    if (address->authorization.size)
        hr_buf_printf(out, "Authorization: %s\r\n", address->authorization.data);
    hr_buf_puts(out, "\r\n");

    enum { SHA1_SIZE = 20 };
    char salted[64];
    snprintf(salted, sizeof salted, "%s258EAFA5-E914-47DA-95CA-C5AB0DC85B11", key); // RFC 6455
    EVP_Digest(salted, strlen(salted), digest, NULL, EVP_sha1(), NULL);
    hr_websocket_proof proof;
    EVP_EncodeBlock((unsigned char *)proof.text, digest, SHA1_SIZE);
    return proof;
}

bool hr_websocket_check_reply(const char *head, const hr_websocket_proof *proof, hr_error *err) {
    if (strncmp(head, "HTTP/", 5) != 0)
        return hr_reject(err, "it does not answer in HTTP");
    long status = strtol(head + strcspn(head, " "), NULL, 10);
    if (status == 408 || status == 429 || status >= 500)
        return hr_fail(err, "it answers with HTTP status %ld", status);
    if (status != 101)
        return hr_reject(err, "it answers with HTTP status %ld, and opens no WebSocket", status);
    static const char header[] = "\nSec-WebSocket-Accept:";
    const char *value = strcasestr(head, header);
    if (value)
        value += strlen(header) + strspn(value + strlen(header), " \t");
    return (value && strncmp(value, proof->text, strlen(proof->text)) == 0) ||
           hr_reject(err, "its Sec-WebSocket-Accept is wrong");
}
