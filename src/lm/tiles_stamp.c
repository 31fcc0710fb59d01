#include "lm/tiles_stamp.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/random.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// Files that share a slot only cost each other a check, and the folder never needs cleaning.
enum { STAMP_VERSION = 1, SLOTS = 4096, SECOND_NS = 1000 * 1000 * 1000 };

// Two writes within one tick of a file system's clock leave the same time. Where times are whole
// seconds, a tick may be two of them.
static const double fine_tick_s = 0.05, coarse_tick_s = 2.05;

static int64_t nanoseconds(struct timespec time) {
    return (int64_t)((uint64_t)time.tv_sec * SECOND_NS + (uint64_t)time.tv_nsec);
}

static bool read_start(const char *path, void *bytes, size_t size) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return false;
    bool ok = read(fd, bytes, size) == (ssize_t)size;
    close(fd);
    return ok;
}

hr_stamp hr_stamp_take(const char *path) {
    enum { BOOT_ID_BYTES = 36 };
    struct stat info;
    if (stat(path, &info) != 0)
        return (hr_stamp){0};
    hr_stamp stamp = {.version = STAMP_VERSION,
                      .device = info.st_dev,
                      .inode = info.st_ino,
                      .size = (uint64_t)info.st_size,
                      .modified_ns = nanoseconds(info.st_mtim),
                      .changed_ns = nanoseconds(info.st_ctim)};
    return read_start("/proc/sys/kernel/random/boot_id", stamp.boot, BOOT_ID_BYTES) ? stamp
                                                                                    : (hr_stamp){0};
}

static bool is_current(const hr_stamp *stamp, const char *path) {
    hr_stamp now = hr_stamp_take(path);
    return stamp->version && memcmp(&now, stamp, sizeof now) == 0;
}

// Empty if the user has no cache folder.
static hr_path slot_of(const hr_stamp *stamp) {
    const char *caches = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    unsigned slot = (unsigned)(hr_random_key(stamp->device, stamp->inode) % SLOTS);
    if (caches && *caches == '/')
        return hr_path_format("%s/headrace/verified/%03x", caches, slot);
    if (home && *home)
        return hr_path_format("%s/.cache/headrace/verified/%03x", home, slot);
    return (hr_path){0};
}

bool hr_stamp_is_trusted(const hr_stamp *stamp, const char *path) {
    hr_stamp recorded;
    return read_start(slot_of(stamp).text, &recorded, sizeof recorded) &&
           memcmp(&recorded, stamp, sizeof recorded) == 0 && is_current(stamp, path);
}

// A page that is dirty in a writer's mapping can change again with no new time, until it is synced.
static void sync_file(const char *path) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd >= 0) {
        fdatasync(fd);
        close(fd);
    }
}

bool hr_stamp_settle(const hr_stamp *stamp, const char *path) {
    double tick = stamp->changed_ns % SECOND_NS ? fine_tick_s : coarse_tick_s;
    double wait = (double)stamp->changed_ns / SECOND_NS + tick - hr_wall_time();
    if (!stamp->version || !slot_of(stamp).text[0] || wait > fine_tick_s)
        return false;
    if (wait > 0)
        hr_sleep(wait);
    sync_file(path);
    return true;
}

void hr_stamp_record(const hr_stamp *stamp, const char *path) {
    hr_path slot = slot_of(stamp);
    hr_error err;
    // A write also fails when another process has just made the same record.
    if (is_current(stamp, path) && !hr_stamp_is_trusted(stamp, path) &&
        !(hr_folder_make(hr_path_parent(slot.text).text, &err) &&
          hr_file_write(slot.text, stamp, sizeof *stamp, &err)) &&
        !hr_stamp_is_trusted(stamp, path))
        hr_log("warning: every start will check all of %s, unless XDG_CACHE_HOME names a folder "
               "to write in: %s",
               path, err.message);
}

void hr_stamp_forget(const hr_stamp *stamp) {
    unlink(slot_of(stamp).text);
}
