#include "store/sql_turns.h"

#include "base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <xxhash.h>

// A gate is a futex: two flags, and above them a count of those who have passed.
enum { HELD = 1, WANTED = 2, PASSED = 4 };
// Its two queues.
enum { FRONT = 1, BACK = 2 };
// A place on the board holds a ticket, which is a multiple of TICKET, plus one of these.
enum { POSTED = 1, DONE = 2, TICKET = 4 };
enum { RING_BYTES = 2 << 20 };
static const double writer_patience_s = 0.05, leader_patience_s = 0.25, errand_life_s = 1;

// Starts an errand in the ring. Nobody owns a part of the ring or a place on the board, so that a
// death leaves nothing to clean up. What was overwritten fails the checksum, and its owner leads.
typedef struct {
    uint64_t checksum, ticket, size;
    double time;
} envelope;

typedef struct {
    atomic_uint writer, leader;
    atomic_int mark;
    atomic_ullong tickets, ring_used;
    struct {
        atomic_ullong state, offset;
    } board[HR_SQL_MOST_ERRANDS];
    char ring[RING_BYTES + sizeof(envelope) + HR_SQL_MOST_ERRAND_BYTES];
} shared_file;

struct hr_sql_turns {
    shared_file *shared;
    int fd;
    bool has_ring;
};

// Without their blocks, a full disk would end the process at its first write to the pages.
static bool allocate(const hr_sql_turns *turns, size_t bytes) {
    errno = posix_fallocate(turns->fd, 0, (off_t)bytes);
    return errno == 0;
}

// Most runs have one actor, and never need it.
static bool make_ring(hr_sql_turns *turns) {
    turns->has_ring = turns->has_ring || allocate(turns, sizeof(shared_file));
    return turns->has_ring;
}

bool hr_sql_turns_open(hr_sql_turns **out, const char *path, hr_error *err) {
    hr_sql_turns *turns = malloc(sizeof *turns);
    if (!turns)
        return hr_no_memory(err);
    *turns = (hr_sql_turns){MAP_FAILED, open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0644), false};
    if (turns->fd >= 0 && allocate(turns, offsetof(shared_file, ring)))
        turns->shared =
            mmap(NULL, sizeof(shared_file), PROT_READ | PROT_WRITE, MAP_SHARED, turns->fd, 0);
    if (turns->shared != MAP_FAILED) {
        *out = turns;
        return true;
    }
    hr_error_set_errno(err, HR_FAILURE, "cannot write %s", path);
    hr_sql_turns_close(turns);
    return false;
}

void hr_sql_turns_close(hr_sql_turns *turns) {
    if (!turns)
        return;
    if (turns->shared != MAP_FAILED)
        munmap(turns->shared, sizeof(shared_file));
    if (turns->fd >= 0)
        close(turns->fd);
    free(turns);
}

// Sleeps while the gate is as `seen`. False if nobody has passed it for too long.
static bool await(atomic_uint *gate, unsigned seen, unsigned queue, double patience_s) {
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
    while (!take_or_want(&turns->shared->writer, flags, &seen) &&
           await(&turns->shared->writer, seen, queue, writer_patience_s)) {
        queue = FRONT;
        flags = WANTED; // others may still be asleep
    }
}

void hr_sql_turns_leave(hr_sql_turns *turns) {
    if (release(&turns->shared->writer) && !wake(&turns->shared->writer, 1, FRONT))
        wake(&turns->shared->writer, 1, FRONT | BACK);
}

bool hr_sql_turns_pass_mark(hr_sql_turns *turns, int mark) {
    return mark > atomic_exchange(&turns->shared->mark, mark);
}

static uint64_t checksum_of(envelope head, const void *errand) {
    head.checksum = 0;
    return XXH3_64bits_withSeed(errand, head.size, XXH3_64bits(&head, sizeof head));
}

static size_t place_of(uint64_t ticket) {
    return ticket / TICKET % HR_SQL_MOST_ERRANDS;
}

// Returns the ticket, or 0.
static uint64_t post(hr_sql_turns *turns, const hr_sql_part *parts, size_t count) {
    shared_file *shared = turns->shared;
    hr_buf errand = {0};
    hr_error ignored; // then the owner will lead
    for (size_t i = 0; i < count; i++)
        hr_buf_append(&errand, parts[i].bytes, parts[i].size);
    envelope head = {.size = errand.size, .time = hr_wall_time()};
    if (hr_buf_check(&errand, &ignored) && head.size <= HR_SQL_MOST_ERRAND_BYTES &&
        make_ring(turns)) {
        head.ticket = (atomic_fetch_add(&shared->tickets, 1) + 1) * TICKET;
        head.checksum = checksum_of(head, hr_buf_text(&errand));
        size_t offset = atomic_fetch_add(&shared->ring_used, sizeof head + head.size) % RING_BYTES;
        memcpy(shared->ring + offset, &head, sizeof head);
        memcpy(shared->ring + offset + sizeof head, hr_buf_text(&errand), head.size);
        atomic_store(&shared->board[place_of(head.ticket)].offset, offset);
        atomic_store(&shared->board[place_of(head.ticket)].state, head.ticket + POSTED);
    }
    hr_buf_free(&errand);
    return head.ticket;
}

static void settle(shared_file *shared, uint64_t ticket, unsigned outcome) {
    unsigned long long posted = ticket + POSTED;
    atomic_compare_exchange_strong(&shared->board[place_of(ticket)].state, &posted,
                                   ticket + outcome);
}

bool hr_sql_turns_lead(hr_sql_turns *turns, const hr_sql_part *parts, size_t count) {
    shared_file *shared = turns->shared;
    unsigned seen;
    if (take_or_want(&shared->leader, 0, &seen))
        return true;
    uint64_t ticket = post(turns, parts, count);
    while (await(&shared->leader, seen, BACK, leader_patience_s)) {
        if (ticket && atomic_load(&shared->board[place_of(ticket)].state) == ticket + DONE)
            return false;
        if (take_or_want(&shared->leader, 0, &seen))
            break;
    }
    settle(shared, ticket, 0);
    return true;
}

uint64_t hr_sql_turns_errand(hr_sql_turns *turns, int place, hr_buf *errand) {
    shared_file *shared = turns->shared;
    uint64_t state = atomic_load(&shared->board[place].state), ticket = state - POSTED;
    if (state % TICKET != POSTED || !make_ring(turns))
        return 0;
    const char *start = shared->ring + atomic_load(&shared->board[place].offset) % RING_BYTES;
    envelope head;
    memcpy(&head, start, sizeof head);
    if (head.ticket != ticket || head.size > HR_SQL_MOST_ERRAND_BYTES ||
        !(fabs(hr_wall_time() - head.time) < errand_life_s))
        return 0;
    hr_buf_truncate(errand, 0);
    hr_buf_append(errand, start + sizeof head, head.size);
    return errand->size == head.size && checksum_of(head, hr_buf_text(errand)) == head.checksum
               ? ticket
               : 0;
}

void hr_sql_turns_resign(hr_sql_turns *turns, const uint64_t *done, size_t count) {
    for (size_t i = 0; i < count; i++)
        settle(turns->shared, done[i], DONE);
    if (release(&turns->shared->leader))
        wake(&turns->shared->leader, INT_MAX, BACK);
}
