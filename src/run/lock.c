#include "run/lock.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

// Every learner locks the first byte, and the byte at its worker.
enum { PRESENT, STARTING };
enum { RANDOM_BITS = 38, KERNEL_BITS = 24 };

static const double retry_interval_s = 0.02, silent_wait_s = 1;

bool hr_run_lock_make(hr_run_lock *lock, hr_error *err) {
    *lock = (hr_run_lock){.fd = -1};
    uint64_t random;
    if (getrandom(&random, sizeof random, 0) != sizeof random)
        return hr_fail_errno(err, "cannot get random numbers");
    hr_buf boot = {0};
    hr_error ignored;
    uint64_t kernel = hr_file_read("/proc/sys/kernel/random/boot_id", &boot, &ignored)
                          ? XXH3_64bits(boot.data, boot.size)
                          : XXH3_64bits(&random, sizeof random);
    hr_buf_free(&boot);
    lock->worker = (kernel >> (64 - KERNEL_BITS) | 1) << RANDOM_BITS | random >> (64 - RANDOM_BITS);
    return true;
}

static struct flock one_byte(short type, uint64_t place) {
    return (struct flock){
        .l_type = type, .l_whence = SEEK_SET, .l_start = (off_t)place, .l_len = 1};
}

static bool set(const hr_run_lock *lock, short type, uint64_t place) {
    struct flock range = one_byte(type, place);
    return fcntl(lock->fd, F_OFD_SETLK, &range) == 0;
}

// --fresh moves the file away with its folder.
static bool is_still_at(const hr_run_lock *lock, const char *path) {
    struct stat held, named;
    return fstat(lock->fd, &held) == 0 && stat(path, &named) == 0 && held.st_ino == named.st_ino;
}

static bool try_to_take(hr_run_lock *lock, const char *folder, bool alone, hr_error *err) {
    hr_path path = hr_path_join(folder, "lock");
    if (!hr_folder_make(folder, err))
        return false;
    lock->fd = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (lock->fd < 0)
        return hr_fail_errno(err, "cannot write %s", path.text);
    bool locked = set(lock, alone ? F_WRLCK : F_RDLCK, PRESENT) && set(lock, F_RDLCK, STARTING) &&
                  set(lock, F_WRLCK, lock->worker);
    bool ok = locked || errno == EAGAIN || errno == EACCES ||
              hr_fail_errno(err, "cannot lock %s", path.text);
    if (!locked || !is_still_at(lock, path.text))
        hr_run_lock_release(lock);
    return ok;
}

bool hr_run_reject_in_use(const char *folder, hr_error *err) {
    return hr_reject(err,
                     "%s is in use by another `headrace train` or `headrace learner`; stop that "
                     "one, or choose another folder with run=FOLDER",
                     folder);
}

bool hr_run_lock_take(hr_run_lock *lock, const char *folder, bool alone, double patience_s,
                      hr_error *err) {
    double start = hr_now();
    for (bool told = false; try_to_take(lock, folder, alone, err); hr_sleep(retry_interval_s)) {
        if (lock->fd >= 0)
            return true;
        if (alone || hr_now() > start + silent_wait_s + patience_s)
            return hr_run_reject_in_use(folder, err);
        if (!told && hr_now() > start + silent_wait_s) {
            hr_log("waiting for another process to start %s anew", folder);
            told = true;
        }
    }
    return false;
}

void hr_run_lock_share(const hr_run_lock *lock) {
    set(lock, F_RDLCK, PRESENT);
}

void hr_run_lock_end_start(const hr_run_lock *lock) {
    set(lock, F_UNLCK, STARTING);
}

void hr_run_lock_release(hr_run_lock *lock) {
    if (lock->fd >= 0)
        close(lock->fd);
    lock->fd = -1;
}

// A note that is lost only makes the next start wait for the lease to run out.
uint64_t hr_run_lock_swap_asker(const hr_run_lock *lock) {
    uint64_t last;
    if (pread(lock->fd, &last, sizeof last, 0) != sizeof last)
        last = 0;
    ssize_t written = pwrite(lock->fd, &lock->worker, sizeof lock->worker, 0);
    (void)written;
    return last;
}

bool hr_run_lock_are_near(uint64_t worker, uint64_t other) {
    return worker >> RANDOM_BITS == other >> RANDOM_BITS;
}

static bool is_locked(const char *folder, uint64_t place) {
    int fd = open(hr_path_join(folder, "lock").text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    struct flock range = one_byte(F_WRLCK, place);
    bool locked = fcntl(fd, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
    close(fd);
    return locked;
}

bool hr_run_lock_is_alive(const char *folder, uint64_t worker) {
    return is_locked(folder, worker);
}

bool hr_run_lock_is_starting(const char *folder) {
    return is_locked(folder, STARTING);
}
