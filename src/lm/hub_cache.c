#include "lm/hub_cache.h"

#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

void hr_hub_cache_init(hr_hub_cache *cache, const char *root, const char *repo) {
    int owner = (int)strcspn(repo, "/");
    hr_path name = repo[owner] ? hr_path_format("models--%.*s--%s", owner, repo, repo + owner + 1)
                               : hr_path_format("models--%s", repo);
    cache->folder = hr_path_join(root, name.text);
    cache->locks = hr_path_format("%s/.locks/%s", root, name.text);
}

static bool make_parent(const hr_path *path, hr_error *err) {
    return hr_folder_make(hr_path_parent(path->text).text, err);
}

hr_path hr_hub_cache_snapshot(const hr_hub_cache *cache, const hr_hub_commit *commit) {
    return hr_path_format("%s/snapshots/%s", cache->folder.text, commit->text);
}

bool hr_hub_cache_has(const hr_hub_cache *cache, const hr_hub_commit *commit, const char *name) {
    return hr_file_exists(hr_path_join(hr_hub_cache_snapshot(cache, commit).text, name).text);
}

hr_path hr_hub_cache_blob(const hr_hub_cache *cache, const char *etag) {
    return hr_path_format("%s/blobs/%s", cache->folder.text, etag);
}

bool hr_hub_cache_link(const hr_hub_cache *cache, const hr_hub_commit *commit, const char *name,
                       const char *etag, hr_error *err) {
    hr_path link = hr_path_join(hr_hub_cache_snapshot(cache, commit).text, name);
    hr_path target = hr_path_format("../../blobs/%s", etag);
    for (const char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/'))
        target = hr_path_format("../%s", target.text);
    if (!make_parent(&link, err))
        return false;
    if (hr_file_exists(link.text))
        return true;
    unlink(link.text); // a link whose blob is gone
    if (symlink(target.text, link.text) == 0)
        return true;
    if (errno == EPERM || errno == EOPNOTSUPP || errno == ENOSYS) // a file system without links
        return hr_rename_durably(hr_hub_cache_blob(cache, etag).text, link.text, err);
    return hr_fail_errno(err, "cannot write %s", link.text);
}

static hr_path absent_mark(const hr_hub_cache *cache, const hr_hub_commit *commit,
                           const char *name) {
    return hr_path_format("%s/.no_exist/%s/%s", cache->folder.text, commit->text, name);
}

bool hr_hub_cache_known_absent(const hr_hub_cache *cache, const hr_hub_commit *commit,
                               const char *name) {
    return hr_file_exists(absent_mark(cache, commit, name).text);
}

void hr_hub_cache_mark_absent(const hr_hub_cache *cache, const hr_hub_commit *commit,
                              const char *name) {
    hr_path mark = absent_mark(cache, commit, name);
    hr_error ignored;
    int fd =
        make_parent(&mark, &ignored) ? open(mark.text, O_WRONLY | O_CREAT | O_CLOEXEC, 0666) : -1;
    if (fd >= 0)
        close(fd);
}

static hr_path ref_path(const hr_hub_cache *cache, const char *revision) {
    return hr_path_format("%s/refs/%s", cache->folder.text, revision);
}

bool hr_hub_cache_read_ref(const hr_hub_cache *cache, const char *revision, hr_hub_commit *commit) {
    hr_buf text = {0};
    hr_error ignored;
    bool ok = hr_file_read(ref_path(cache, revision).text, &text, &ignored);
    hr_buf_truncate(&text, strcspn(hr_buf_text(&text), "\r\n"));
    ok = ok && hr_hub_commit_parse(hr_buf_text(&text), commit);
    hr_buf_free(&text);
    return ok;
}

bool hr_hub_cache_write_ref(const hr_hub_cache *cache, const char *revision,
                            const hr_hub_commit *commit, hr_error *err) {
    hr_path path = ref_path(cache, revision);
    int lock;
    if (!hr_hub_cache_lock(cache, "refs", NULL, &lock, err))
        return false;
    bool ok = make_parent(&path, err) &&
              hr_file_write(path.text, commit->text, strlen(commit->text), err);
    close(lock);
    return ok;
}

// Python's filelock may remove the file as it lets go, which leaves a waiter locking nothing.
static bool was_replaced(int fd, const char *path) {
    struct stat held, named;
    return fstat(fd, &held) == 0 &&
           (stat(path, &named) == 0 ? held.st_ino != named.st_ino : errno == ENOENT);
}

bool hr_hub_cache_lock(const hr_hub_cache *cache, const char *etag, const char *label, int *fd,
                       hr_error *err) {
    hr_path path = hr_path_format("%s/%s.lock", cache->locks.text, etag);
    if (!make_parent(&path, err))
        return false;
    for (;;) {
        *fd = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
        if (*fd < 0)
            return hr_fail_errno(err, "cannot write %s", path.text);
        // Any other failure means a file system without locks, where the checksum is the guard.
        if (flock(*fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
            if (label)
                hr_log("waiting for another process that is downloading %s", label);
            while (flock(*fd, LOCK_EX) != 0 && errno == EINTR)
                continue;
        }
        if (!was_replaced(*fd, path.text))
            return true;
        close(*fd);
    }
}
