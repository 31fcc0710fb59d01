// Learns a job's iterations from the pauses in its traffic. The BPF programs, the simulator and the
// tests all compile this. Start from {0}, with what was given.
#ifndef HR_MLCC_RHYTHM_H
#define HR_MLCC_RHYTHM_H

#include "mlcc/scaling.h"

#include <stdbool.h>

enum {
    HR_RHYTHM_LEAST_GAP_NS = 1000000,
    HR_RHYTHM_OCTAVES = 24,
    HR_RHYTHM_MOST_PARTS = 3,
    HR_NOT_PERIODIC = HR_MLCC_ONE + 1
};

typedef struct {
    uint64_t ns, sent;
} hr_moment;

typedef struct {
    uint64_t ns;
    hr_moment end;
} hr_gap;

typedef struct {
    uint64_t given_bytes, given_gap_ns; // or 0
    uint64_t sent;                      // acknowledged, on all sockets
    uint64_t iterations;
    hr_moment began; // this iteration
    uint64_t bytes, period_ns, gap_ns;
    // A gap much longer than the usual one is a checkpoint or a slow start, until it comes again.
    hr_gap rare[HR_RHYTHM_OCTAVES]; // the latest, by the logarithm of its length
    // An iteration may have several long pauses, and so be a pattern of bursts.
    uint64_t burst_began, bursts[2 * HR_RHYTHM_MOST_PARTS]; // the latest first
    uint32_t parts, parts_done;
    int32_t trust;   // rises with each iteration that is as large as the one before
    uint32_t misses; // iterations in a row that were not
} hr_rhythm;

static inline bool hr_rhythm_is_periodic(const hr_rhythm *self) {
    return self->given_bytes || self->trust > 0;
}

static inline uint64_t hr_rhythm_bytes(const hr_rhythm *self) {
    return self->given_bytes ? self->given_bytes : self->bytes;
}

// The shortest pause that ends an iteration.
static inline uint64_t hr_rhythm_threshold_ns(const hr_rhythm *self) {
    return self->given_gap_ns ? self->given_gap_ns : self->gap_ns / 2;
}

// r, from 0 to HR_MLCC_ONE, or HR_NOT_PERIODIC. Traffic that runs far over is no iteration.
static inline uint32_t hr_rhythm_progress(const hr_rhythm *self) {
    uint64_t size = hr_rhythm_bytes(self), done = self->sent - self->began.sent;
    if (!hr_rhythm_is_periodic(self) || size == 0 || done > 2 * size)
        return HR_NOT_PERIODIC;
    return done >= size ? HR_MLCC_ONE : (uint32_t)(done * HR_MLCC_ONE / size);
}

// A pause that takes under an eighth of the time leaves no room for another job.
static inline bool hr_rhythm_adopt_if_repeated(hr_rhythm *self, const hr_gap *earlier,
                                               uint64_t gap_ns, uint64_t now_ns) {
    if (gap_ns > 2 * earlier->ns || earlier->ns > 2 * gap_ns ||
        now_ns - earlier->end.ns > 8 * gap_ns)
        return false;
    self->gap_ns = (gap_ns + earlier->ns) / 2;
    if (self->began.ns != earlier->end.ns) { // so the iterations so far were only parts
        self->bytes = self->parts = 0;
        self->trust = 0;
        self->burst_began = earlier->end.sent;
    }
    self->began = earlier->end;
    return true;
}

static inline void hr_rhythm_note_rare_gap(hr_rhythm *self, uint64_t gap_ns, uint64_t now_ns) {
    hr_gap *own = self->rare + 1;
    for (uint64_t edge = 2ULL * HR_RHYTHM_LEAST_GAP_NS;
         edge <= gap_ns && own < self->rare + HR_RHYTHM_OCTAVES - 2; edge *= 2)
        own++;
    if (!hr_rhythm_adopt_if_repeated(self, own, gap_ns, now_ns) &&
        !hr_rhythm_adopt_if_repeated(self, own - 1, gap_ns, now_ns) &&
        !hr_rhythm_adopt_if_repeated(self, own + 1, gap_ns, now_ns))
        *own = (hr_gap){gap_ns, {now_ns, self->sent}};
}

static inline void hr_rhythm_learn_gap(hr_rhythm *self, uint64_t gap_ns, uint64_t now_ns) {
    // A job in its stride may straggle.
    if (gap_ns > (self->trust > 0 ? 4 : 2) * self->gap_ns)
        hr_rhythm_note_rare_gap(self, gap_ns, now_ns);
    else if (2 * gap_ns >= self->gap_ns && gap_ns <= 2 * self->gap_ns)
        self->gap_ns = (3 * self->gap_ns + gap_ns) / 4;
    else if (2 * gap_ns < self->gap_ns && now_ns - self->began.ns > 16 * self->gap_ns)
        self->gap_ns = gap_ns; // the usual one has stopped coming
}

static inline bool hr_rhythm_are_alike(uint64_t bytes, uint64_t earlier) {
    return (bytes > earlier ? bytes - earlier : earlier - bytes) <= earlier / 8;
}

// One match earns trust, but two after a miss. A steady job keeps its size through one odd turn,
// and its trust through any change of pace.
static inline void hr_rhythm_learn_iteration(hr_rhythm *self, uint64_t bytes, uint64_t period_ns) {
    bool matches = hr_rhythm_are_alike(bytes, self->bytes);
    bool in_step = 2 * period_ns <= 3 * self->period_ns && 2 * self->period_ns <= 3 * period_ns;
    if (matches) {
        self->trust += self->trust < 3 && (in_step || self->trust > 0);
        self->misses = 0;
    } else if (self->bytes) {
        self->trust = self->trust > 0 ? self->trust - 2 : -1;
        self->misses++;
    }
    self->period_ns = self->trust > 0 ? (3 * self->period_ns + period_ns) / 4 : period_ns;
    if (matches || self->trust <= 0)
        self->bytes = bytes;
    if (self->misses == 2 * HR_RHYTHM_MOST_PARTS + 2) { // perhaps the gap is wrong
        self->gap_ns = 0;
        self->misses = self->parts = 0;
    }
}

static inline bool hr_rhythm_repeats_every(const hr_rhythm *self, int parts) {
    for (int i = 0; i < HR_RHYTHM_MOST_PARTS; i++)
        if (!hr_rhythm_are_alike(self->bursts[i], self->bursts[i + parts]))
            return false;
    return true;
}

// Whether the burst that a long pause has just ended was its iteration's last.
static inline bool hr_rhythm_end_burst(hr_rhythm *self) {
    for (int i = 2 * HR_RHYTHM_MOST_PARTS - 1; i > 0; i--)
        self->bursts[i] = self->bursts[i - 1];
    self->bursts[0] = self->sent - self->burst_began;
    self->burst_began = self->sent;
    if (self->given_gap_ns)
        return true;
    if (self->given_bytes)
        return 4 * (self->sent - self->began.sent) >= 3 * self->given_bytes;
    if (++self->parts_done < self->parts)
        return false;
    self->parts_done = 0;
    if (self->trust <= 0)
        self->parts = hr_rhythm_repeats_every(self, 1)   ? 1
                      : hr_rhythm_repeats_every(self, 2) ? 2
                      : hr_rhythm_repeats_every(self, 3) ? 3
                                                         : 1;
    return true;
}

// For a pause in which the job had nothing to send, as it ends, and before its next bytes count.
static inline void hr_rhythm_note_gap(hr_rhythm *self, uint64_t gap_ns, uint64_t now_ns) {
    if (self->sent == 0)
        self->began.ns = now_ns;
    if (self->sent == 0 || gap_ns < HR_RHYTHM_LEAST_GAP_NS)
        return;
    if (!self->given_gap_ns)
        hr_rhythm_learn_gap(self, gap_ns, now_ns);
    if (gap_ns < hr_rhythm_threshold_ns(self) || !hr_rhythm_end_burst(self))
        return;
    hr_rhythm_learn_iteration(self, self->sent - self->began.sent, now_ns - self->began.ns);
    self->began = (hr_moment){now_ns, self->sent};
    self->iterations++;
}

#endif
