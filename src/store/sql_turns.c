#include "store/sql_turns.h"

#include "base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

// A gate is a futex: two flags, and above them a count of those who have passed.
enum { HELD = 1, WANTED = 2, PASSED = 4 };
// Its two queues.
enum { FRONT = 1, BACK = 2 };
static const double patience_s = 0.05;

struct hr_sql_turns {
    atomic_uint writer, syncer;
    atomic_int mark;
    atomic_ullong asked, synced; // syncs that were asked for, and the last of them that is done
};

bool hr_sql_turns_open(hr_sql_turns **out, const char *path, hr_error *err) {
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0644);
    if (fd < 0)
        return hr_fail_errno(err, "cannot write %s", path);
    // Without its block, a full disk would end the process at the first write.
    errno = posix_fallocate(fd, 0, sizeof **out);
    hr_sql_turns *turns =
        errno ? MAP_FAILED : mmap(NULL, sizeof *turns, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    bool ok = turns != MAP_FAILED || hr_fail_errno(err, "cannot write %s", path);
    close(fd);
    if (!ok)
        return false;
    // Only damage does this, and it would excuse syncs that are still to come.
    unsigned long long synced = atomic_load(&turns->synced);
    if (synced > atomic_load(&turns->asked))
        atomic_store(&turns->synced, 0);
    *out = turns;
    return true;
}

void hr_sql_turns_close(hr_sql_turns *turns) {
    if (turns)
        munmap(turns, sizeof *turns);
}

// Sleeps while the gate is as `seen`. False if nobody has passed it for too long.
static bool await(atomic_uint *gate, unsigned seen, unsigned queue) {
    struct timespec end = hr_time_after(patience_s);
    return syscall(SYS_futex, gate, FUTEX_WAIT_BITSET, seen, &end, NULL, queue) == 0 ||
           errno == EINTR || errno == EAGAIN || atomic_load(gate) / PASSED != seen / PASSED;
}

static bool wake(atomic_uint *gate, int most, unsigned queues) {
    return syscall(SYS_futex, gate, FUTEX_WAKE_BITSET, most, NULL, NULL, queues) > 0;
}

// Sets *seen to the gate. True if it was free, and is now the caller's, with the `flags`.
static bool take_or_want(atomic_uint *gate, unsigned flags, unsigned *seen) {
    unsigned old = atomic_load(gate);
    do
        *seen = old | (old & HELD ? WANTED : HELD | flags);
    while (!atomic_compare_exchange_weak(gate, &old, *seen));
    return !(old & HELD);
}

// True if somebody may be asleep at the gate.
static bool release(atomic_uint *gate) {
    unsigned old = atomic_load(gate);
    while (!atomic_compare_exchange_weak(gate, &old, (old / PASSED + 1) * PASSED)) {
    }
    return old & WANTED;
}

// A process that is running may slip in before one that is being woken, or the lock would idle
// through every wake-up. The loser moves to the front.
void hr_sql_turns_enter(hr_sql_turns *turns, bool urgent) {
    unsigned queue = urgent ? FRONT : BACK, flags = 0, seen;
    while (!take_or_want(&turns->writer, flags, &seen) && await(&turns->writer, seen, queue)) {
        queue = FRONT;
        flags = WANTED; // others may still be asleep
    }
}

void hr_sql_turns_leave(hr_sql_turns *turns) {
    if (release(&turns->writer) && !wake(&turns->writer, 1, FRONT))
        wake(&turns->writer, 1, FRONT | BACK);
}

bool hr_sql_turns_pass_mark(hr_sql_turns *turns, int mark) {
    return mark > atomic_exchange(&turns->mark, mark);
}

bool hr_sql_turns_sync(hr_sql_turns *turns, int fd) {
    unsigned long long ticket = atomic_fetch_add(&turns->asked, 1) + 1;
    unsigned seen;
    while (!take_or_want(&turns->syncer, 0, &seen) && await(&turns->syncer, seen, BACK))
        if (atomic_load(&turns->synced) >= ticket)
            return true;
    unsigned long long covered = atomic_load(&turns->asked);
    bool ok = atomic_load(&turns->synced) >= ticket;
    if (!ok && fdatasync(fd) == 0) {
        atomic_store(&turns->synced, covered);
        ok = true;
    }
    int cause = errno;
    if (release(&turns->syncer))
        wake(&turns->syncer, INT_MAX, BACK);
    errno = cause;
    return ok;
}
