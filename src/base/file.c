#include "base/file.h"

#include "base/staging.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

hr_path hr_path_format(const char *format, ...) {
    hr_path path;
    va_list args;
    va_start(args, format);
    vsnprintf(path.text, sizeof path.text, format, args);
    va_end(args);
    return path;
}

hr_path hr_path_join(const char *folder, const char *name) {
    if (name[0] == '/' || strcmp(folder, ".") == 0)
        return hr_path_format("%s", name);
    size_t length = strlen(folder);
    return hr_path_format("%s%s%s", folder, length && folder[length - 1] != '/' ? "/" : "", name);
}

hr_path hr_path_parent(const char *path) {
    hr_path copy = hr_path_format("%s", path);
    return hr_path_format("%s", dirname(copy.text));
}

bool hr_path_is_within(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || !path[length]);
}

bool hr_file_exists(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && !S_ISDIR(info.st_mode);
}

bool hr_folder_exists(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

bool hr_same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static bool make_folder(const char *path) {
    hr_path staged;
    if (!hr_staging_name(path, &staged))
        return mkdir(path, 0777) == 0;
    return mkdir(staged.text, 0777) == 0 && rename(staged.text, path) == 0;
}

bool hr_folder_make(const char *path, hr_error *err) {
    if (hr_folder_exists(path))
        return true;
    bool lacks_parent = access(path, F_OK) != 0 && errno == ENOENT;
    hr_path parent = hr_path_parent(path);
    if (lacks_parent && strlen(parent.text) < strlen(path) && !hr_folder_make(parent.text, err))
        return false;
    if (!make_folder(path) && !((errno == EEXIST || errno == ENOTEMPTY) && hr_folder_exists(path)))
        return hr_fail_errno(err, "cannot make the folder %s", path);
    return true;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk) {
    (void)info, (void)kind, (void)walk;
    return remove(path);
}

static bool remove_all(const char *path) {
    return nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT;
}

bool hr_remove_tree(const char *path, hr_error *err) {
    hr_path staged;
    struct stat info;
    if (!hr_staging_name(path, &staged))
        return remove_all(path) || hr_fail_errno(err, "cannot remove %s", path);
    if (rename(path, staged.text) != 0)
        return (errno == ENOENT && lstat(path, &info) != 0) ||
               hr_fail_errno(err, "cannot remove %s", path);
    remove_all(staged.text); // what is left goes with the staging folder
    return true;
}

static bool move(const char *from, const char *to) {
    hr_path staged;
    if (!hr_staging_name(to, &staged) || hr_staging_holds(from))
        return rename(from, to) == 0;
    if (rename(from, staged.text) != 0)
        return false;
    if (rename(staged.text, to) == 0)
        return true;
    int cause = errno;
    rename(staged.text, from);
    errno = cause;
    return false;
}

bool hr_rename_durably(const char *from, const char *to, hr_error *err) {
    if (!move(from, to))
        return hr_fail_errno(err, "cannot rename %s to %s", from, to);
    hr_path parent = hr_path_parent(to);
    int fd = open(parent.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    // Some file systems cannot sync a folder.
    bool ok = (fd >= 0 && (fsync(fd) == 0 || errno == EINVAL)) ||
              hr_fail_errno(err, "cannot sync %s", parent.text);
    if (fd >= 0)
        close(fd);
    return ok;
}

bool hr_file_read(const char *path, hr_buf *out, hr_error *err) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return hr_reject_errno(err, "cannot read %s", path);
    char block[1 << 16];
    ssize_t got;
    do {
        got = read(fd, block, sizeof block);
        if (got >= 0)
            hr_buf_append(out, block, (size_t)got);
    } while ((got > 0 && !out->failed) || (got < 0 && errno == EINTR));
    bool ok = got >= 0 || hr_reject_errno(err, "cannot read %s", path);
    close(fd);
    return ok && hr_buf_check(out, err);
}

bool hr_write_all(int fd, const void *bytes, size_t size) {
    for (const char *next = bytes; size > 0;) {
        ssize_t written = write(fd, next, size);
        if (written < 0 && errno != EINTR)
            return false;
        if (written > 0) {
            next += written;
            size -= (size_t)written;
        }
    }
    return true;
}

bool hr_file_begin(hr_file_writer *writer, const char *path, hr_error *err) {
    writer->path = hr_path_format("%s", path);
    if (!hr_staging_name(path, &writer->partial))
        writer->partial = hr_path_format("%s.partial", path);
    writer->failure = 0;
    writer->fd = open(writer->partial.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    return writer->fd >= 0 || hr_fail_errno(err, "cannot write %s", path);
}

void hr_file_append(hr_file_writer *writer, const void *bytes, size_t size) {
    if (!writer->failure && !hr_write_all(writer->fd, bytes, size))
        writer->failure = errno;
}

bool hr_file_finish(hr_file_writer *writer, hr_error *err) {
    if (!writer->failure && fsync(writer->fd) != 0)
        writer->failure = errno;
    if (close(writer->fd) != 0 && !writer->failure)
        writer->failure = errno;
    errno = writer->failure;
    bool ok = writer->failure ? hr_fail_errno(err, "cannot write %s", writer->path.text)
                              : hr_rename_durably(writer->partial.text, writer->path.text, err);
    if (!ok)
        unlink(writer->partial.text);
    return ok;
}

bool hr_file_write(const char *path, const void *bytes, size_t size, hr_error *err) {
    hr_file_writer writer;
    if (!hr_file_begin(&writer, path, err))
        return false;
    hr_file_append(&writer, bytes, size);
    return hr_file_finish(&writer, err);
}

bool hr_file_write_and_hold(const char *path, const void *bytes, size_t size, int *fd,
                            hr_error *err) {
    hr_file_writer writer;
    *fd = -1;
    if (!hr_file_begin(&writer, path, err))
        return false;
    *fd = open(writer.partial.text, O_WRONLY | O_APPEND | O_CLOEXEC);
    writer.failure = *fd < 0 ? errno : 0;
    hr_file_append(&writer, bytes, size);
    return hr_file_finish(&writer, err);
}

bool hr_file_map(const char *path, hr_mapping *mapping, hr_error *err) {
    *mapping = (hr_mapping){0};
    // Opening a pipe would otherwise wait for its writer.
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return hr_reject_errno(err, "cannot read %s", path);
    struct stat info;
    bool ok = fstat(fd, &info) == 0;
    if (ok && !S_ISREG(info.st_mode)) {
        close(fd);
        return hr_reject(err, "cannot read %s: it is %s, not a file", path,
                         S_ISDIR(info.st_mode) ? "a folder" : "a pipe or a device");
    }
    if (ok && info.st_size > 0) {
        void *data = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
        ok = data != MAP_FAILED;
        if (ok)
            *mapping = (hr_mapping){data, (size_t)info.st_size};
    }
    if (!ok)
        hr_error_set_errno(err, HR_FAILURE, "cannot map %s", path);
    close(fd);
    return ok;
}

void hr_file_release_pages(const hr_mapping *mapping) {
    if (mapping->data)
        madvise((void *)mapping->data, mapping->size, MADV_DONTNEED);
}

void hr_file_unmap(hr_mapping *mapping) {
    if (mapping->data)
        munmap((void *)mapping->data, mapping->size);
    *mapping = (hr_mapping){0};
}
