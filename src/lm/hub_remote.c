#include "lm/hub_remote.h"

#include "net/download.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool make_url(const hr_hub_remote *remote, const char *revision, const char *name,
                     hr_buf *url, hr_error *err) {
    hr_buf_printf(url, "%s/%s/resolve/", remote->settings->endpoint, remote->id->repo);
    hr_url_append(url, revision, "");
    hr_buf_putc(url, '/');
    hr_url_append(url, name, "/");
    return hr_buf_check(url, err);
}

static const char *token(const hr_hub_remote *remote) {
    return remote->settings->token[0] ? remote->settings->token : NULL;
}

static bool explain_refusal(const hr_hub_remote *remote, long status, hr_error *err) {
    const char *code = hr_http_header(remote->http, "X-Error-Code");
    const char *message = hr_http_header(remote->http, "X-Error-Message");
    const char *repo = remote->id->repo, *endpoint = remote->settings->endpoint;
    if (strcmp(code, "GatedRepo") == 0)
        return hr_reject(err,
                         "%s is gated%s: log in and accept its terms at %s/%s, then set HF_TOKEN "
                         "to a token of that account, from %s/settings/tokens",
                         repo, token(remote) ? ", and your token has no access" : "", endpoint,
                         repo, endpoint);
    if (strcmp(code, "RevisionNotFound") == 0)
        return hr_reject(err, "%s has no branch, tag or commit '%s'; check the part after @", repo,
                         remote->id->revision);
    if (status == 401 && token(remote) && strcmp(code, "RepoNotFound") != 0)
        return hr_reject(err,
                         "%s refused your access token for %s; set HF_TOKEN to a valid one, from "
                         "%s/settings/tokens",
                         endpoint, repo, endpoint);
    // To a stranger the hub does not tell a private model from a missing one.
    if (status == 401 || status == 404)
        return hr_reject(err,
                         "there is no folder %s, and no such model at %s; check the spelling, or "
                         "set HF_TOKEN if the model is private",
                         repo, endpoint);
    if (status == 403)
        return hr_reject(err,
                         "%s refuses to serve %s (HTTP status 403%s%.300s); if the model is gated "
                         "or private, get access on its page and set HF_TOKEN",
                         endpoint, repo, *message ? ": " : "", message);
    return hr_fail(err, "%s answered with HTTP status %ld for %s%s%.300s; try again later%s",
                   endpoint, status, repo, *message ? ": " : "", message,
                   status == 429 && !token(remote) ? ", or set HF_TOKEN" : "");
}

// For a large file the hub redirects, and describes the target in X-Linked headers.
static bool read_entry(const hr_hub_remote *remote, const hr_http_reply *reply, const char *name,
                       hr_hub_entry *entry, hr_error *err) {
    const char *etag = hr_http_header(remote->http, "X-Linked-Etag");
    if (!*etag)
        etag = hr_http_header(remote->http, "ETag");
    if (strncmp(etag, "W/", 2) == 0)
        etag += 2;
    etag += *etag == '"';
    size_t length = strcspn(etag, "\"");
    const char *size = hr_http_header(remote->http, "X-Linked-Size");
    char *end = NULL;
    entry->size = *size ? strtoll(size, &end, 10) : reply->size;
    if (!hr_hub_is_word(etag, length) || (end && (*end || entry->size < 0)) ||
        !hr_hub_commit_parse(hr_http_header(remote->http, "X-Repo-Commit"), &entry->commit))
        return hr_fail(err,
                       "%s does not answer like a model hub: %s of %s lacks a usable ETag, size or "
                       "X-Repo-Commit; check HF_ENDPOINT and any proxy",
                       remote->settings->endpoint, name, remote->id->repo);
    snprintf(entry->etag, sizeof entry->etag, "%.*s", (int)length, etag);
    entry->exists = true;
    return true;
}

static bool ask(const hr_hub_remote *remote, const char *url, bool retry, hr_http_reply *reply,
                hr_error *err) {
    hr_http_request request = {.url = url,
                               .token = token(remote),
                               .final_header = "X-Linked-Size",
                               .patience = remote->settings->lookup_patience};
    for (int failures = 1;; failures++) {
        bool answered = hr_http_send(remote->http, &request, reply, err);
        if (!reply->transient || !retry || !hr_http_back_off(remote->http, failures))
            return answered || hr_fail(err,
                                       "cannot reach the hub for %s: %s; check the network, "
                                       "HF_ENDPOINT and https_proxy, or give a model folder",
                                       remote->id->repo, err->message);
    }
}

bool hr_hub_look_up(const hr_hub_remote *remote, const char *revision, const char *name, bool retry,
                    hr_hub_entry *entry, hr_error *err) {
    *entry = (hr_hub_entry){0};
    hr_buf url = {0};
    hr_http_reply reply;
    bool ok =
        make_url(remote, revision, name, &url, err) && ask(remote, url.data, retry, &reply, err);
    hr_buf_free(&url);
    if (!ok)
        return false;
    if (reply.status < 400)
        return read_entry(remote, &reply, name, entry, err);
    const char *code = hr_http_header(remote->http, "X-Error-Code");
    entry->surely_absent = strcmp(code, "EntryNotFound") == 0;
    return (reply.status == 404 && (entry->surely_absent || !*code)) ||
           explain_refusal(remote, reply.status, err);
}

bool hr_hub_download(const hr_hub_remote *remote, const char *name, const hr_hub_entry *entry,
                     const char *path, hr_error *err) {
    hr_buf url = {0};
    bool ok = make_url(remote, entry->commit.text, name, &url, err);
    // Every try starts at the hub, because the address that it redirects to expires.
    hr_download download = {.url = url.data,
                            .token = token(remote),
                            .patience = remote->settings->download_patience,
                            .label = name,
                            .size = entry->size,
                            .sha256 = hr_hub_is_hex(entry->etag, 64) ? entry->etag : NULL};
    ok = ok && hr_download_to(remote->http, &download, path, err);
    hr_buf_free(&url);
    return ok;
}
