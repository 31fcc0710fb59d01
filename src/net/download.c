#include "net/download.h"

#include "base/file.h"
#include "net/progress.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

typedef struct {
    const hr_download *download;
    hr_path path;
    int fd;
    int64_t size;
    bool damaged; // so not worth resuming
    hr_progress progress;
} partial_file;

static bool start_over(partial_file *file, hr_error *err) {
    if (file->size > 0 && ftruncate(file->fd, 0) != 0)
        return hr_fail_errno(err, "cannot write %s", file->path.text);
    file->size = 0;
    return true;
}

static bool receive(void *context, int64_t position, const char *bytes, size_t size,
                    hr_error *err) {
    partial_file *file = context;
    if (position == 0 && !start_over(file, err))
        return false;
    int64_t expected = file->download->size;
    if (expected >= 0 && file->size + (int64_t)size > expected) {
        file->damaged = true;
        return hr_fail(err, "the server sent more than the %lld bytes that it announced",
                       (long long)expected);
    }
    if (!hr_write_all(file->fd, bytes, size))
        return hr_fail_errno(err, "cannot write %s", file->path.text);
    file->size += (int64_t)size;
    hr_progress_show(&file->progress, file->size);
    return true;
}

static bool check_room(const partial_file *file, hr_error *err) {
    struct statvfs disk;
    // Some network file systems report no blocks at all.
    if (fstatvfs(file->fd, &disk) != 0 || disk.f_blocks == 0)
        return true;
    double room = (double)(geteuid() == 0 ? disk.f_bfree : disk.f_bavail) * (double)disk.f_frsize;
    double needed = (double)(file->download->size - file->size);
    errno = ENOSPC;
    return needed <= room ||
           hr_fail_errno(err, "it needs %.0f MB, and %s has %.0f MB", needed / 1e6,
                         hr_path_parent(file->path.text).text, room / 1e6);
}

static bool try_once(hr_http *http, partial_file *file, bool *transient, hr_error *err) {
    const hr_download *download = file->download;
    *transient = false;
    if (download->size < 0 && !start_over(file, err))
        return false;
    hr_http_request request = {.url = download->url,
                               .token = download->token,
                               .patience = download->patience,
                               .offset = file->size,
                               .receive = receive,
                               .context = file};
    hr_http_reply reply;
    bool answered = hr_http_send(http, &request, &reply, err);
    *transient = reply.transient;
    if (!answered)
        return false;
    if (reply.status == 416) // no such range
        *transient = start_over(file, err);
    if (reply.status != 200 && reply.status != 206)
        return hr_fail(err, "the server answered with HTTP status %ld", reply.status);
    *transient = true;
    return file->size >= download->size ||
           hr_fail(err, "the server sent %lld of %lld bytes", (long long)file->size,
                   (long long)download->size);
}

// Only tries that get no further count towards giving up, so a poor line still finishes.
static bool fetch_rest(hr_http *http, partial_file *file, hr_error *err) {
    int64_t furthest = file->size;
    for (int failures = 1; file->size != file->download->size; failures++) {
        bool transient;
        if (try_once(http, file, &transient, err))
            break;
        if (!transient)
            return false;
        if (file->size > furthest && file->download->size >= 0) {
            furthest = file->size;
            failures = 1;
        }
        if (!hr_http_back_off(http, failures))
            return hr_fail(err, "%s; run the same command again to carry on", err->message);
    }
    return true;
}

static bool check_sha256(partial_file *file, hr_error *err) {
    if (!file->download->sha256)
        return true;
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    bool ok = hash && EVP_DigestInit_ex(hash, EVP_sha256(), NULL);
    unsigned char block[1 << 16], digest[32];
    for (int64_t at = 0; ok && at < file->size;) {
        ssize_t got = pread(file->fd, block, sizeof block, at);
        ok = got > 0 && EVP_DigestUpdate(hash, block, (size_t)got);
        at += got;
    }
    ok = ok && EVP_DigestFinal_ex(hash, digest, NULL);
    EVP_MD_CTX_free(hash);
    if (!ok)
        return hr_fail_errno(err, "cannot take the checksum of %s", file->path.text);
    char hex[2 * sizeof digest + 1];
    for (size_t i = 0; i < sizeof digest; i++)
        snprintf(hex + 2 * i, 3, "%02x", digest[i]);
    file->damaged = strcasecmp(hex, file->download->sha256) != 0;
    return !file->damaged ||
           hr_fail(err,
                   "it arrived damaged, with SHA-256 %s in place of %s; try again, and check "
                   "any proxy or mirror",
                   hex, file->download->sha256);
}

static bool complete(hr_http *http, partial_file *file, hr_error *err) {
    file->damaged = false;
    hr_progress_begin(&file->progress, file->download->label, file->size, file->download->size);
    bool ok = check_room(file, err) && fetch_rest(http, file, err) && check_sha256(file, err);
    hr_progress_end(&file->progress);
    return ok;
}

bool hr_download_to(hr_http *http, const hr_download *download, const char *path, hr_error *err) {
    partial_file file = {.download = download, .path = hr_path_format("%s.incomplete", path)};
    file.fd = open(file.path.text, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (file.fd < 0)
        return hr_fail_errno(err, "cannot write %s", file.path.text);
    struct stat info;
    bool ok = fstat(file.fd, &info) == 0 || hr_fail_errno(err, "cannot read %s", file.path.text);
    file.size = ok ? info.st_size : 0;
    ok =
        ok && (file.size <= download->size || start_over(&file, err)) && complete(http, &file, err);
    if (file.damaged)
        ok = start_over(&file, err) && complete(http, &file, err);
    ok = ok && (fsync(file.fd) == 0 || hr_fail_errno(err, "cannot write %s", file.path.text));
    close(file.fd);
    if (!ok && (file.damaged || file.size == 0))
        unlink(file.path.text);
    return ok && hr_rename_durably(file.path.text, path, err);
}
