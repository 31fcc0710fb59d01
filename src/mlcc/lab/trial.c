#include "mlcc/lab/trial.h"

#include "base/clock.h"
#include "base/random.h"

#include <errno.h>
#include <math.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { CHUNK = 1 << 16, MOST_FLOWS = HR_LAB_MOST_JOBS * HR_LAB_MOST_SOCKETS + 1 };
static const double longest_wait_s = 0.1, longest_silence_s = 130;

typedef struct {
    int sender, receiver;
    int64_t unsent, unread;
    int wakes_at; // bytes
} flow;

typedef struct {
    flow *flows;
    hr_mlcc_job *mlcc;
    int64_t bytes_a_flow;
    hr_iteration now;
    bool is_sending;
    double next_start;
    int played, counted;
} job;

typedef struct {
    double time;
    int64_t drops, played, bulk_bytes;
} reading;

typedef struct {
    const hr_lab_plan *plan;
    hr_lab_trial *out;
    hr_testbed testbed;
    job jobs[HR_LAB_MOST_JOBS];
    flow flows[MOST_FLOWS], *bulk;
    int flow_count;
    struct pollfd polls[2 * MOST_FLOWS];
    double origin, last_heard;
    char chunk[CHUNK];
} trial;

static bool add_flow(trial *self, const char *algorithm, hr_error *err) {
    flow *added = &self->flows[self->flow_count++];
    return hr_testbed_connect(&self->testbed, algorithm, &added->sender, &added->receiver, err);
}

static bool check_adopted(const job *one, hr_error *err) {
    char name[HR_ALGORITHM_NAME + 1] = {0};
    getsockopt(one->flows->sender, IPPROTO_TCP, TCP_CONGESTION, name,
               &(socklen_t){HR_ALGORITHM_NAME});
    return strcmp(name, hr_mlcc_algorithm(one->mlcc)) == 0 ||
           hr_fail(err, "the kernel left a job's socket with %s; MLCC needs Linux 5.13 or later",
                   name);
}

static bool add_job(trial *self, int index, const hr_lab_way *way, hr_error *err) {
    const hr_lab_plan *plan = self->plan;
    job *one = &self->jobs[index];
    double bytes =
        plan->duty * plan->periods_s[index] * hr_bottleneck_bytes_per_s(&plan->bottleneck);
    *one = (job){.flows = self->flows + self->flow_count,
                 .bytes_a_flow = (int64_t)ceil(bytes / plan->sockets),
                 .next_start = index == plan->jobs - 1 ? plan->late_s : 0};
    char label[] = "lab job A";
    label[sizeof label - 2] = (char)('A' + index);
    bool ok =
        way->algorithm ||
        (hr_mlcc_open(&one->mlcc, &(hr_mlcc_options){.base = way->base, .label = label}, err) &&
         hr_mlcc_enter(one->mlcc, err));
    for (int i = 0; ok && i < plan->sockets; i++)
        ok = add_flow(self, way->algorithm, err);
    return ok && (!one->mlcc || (hr_mlcc_leave(one->mlcc, err) && check_adopted(one, err)));
}

static double compute_s(const trial *self, int index) {
    const hr_lab_plan *plan = self->plan;
    hr_random draw = {hr_random_key(plan->seed, (uint64_t)self->jobs[index].played)};
    bool straggles = index == 0 && hr_random_uniform(&draw) < plan->straggle_chance;
    return (1 - plan->duty) * plan->periods_s[index] * (straggles ? 2 : 1);
}

// A job goes on after its last counted iteration, so that the others keep their company.
static void advance(trial *self, int index, double now) {
    const hr_lab_plan *plan = self->plan;
    job *one = &self->jobs[index];
    if (one->is_sending) {
        for (int i = 0; i < plan->sockets; i++)
            if (one->flows[i].unread > 0)
                return;
        one->now.sent = now;
        one->next_start = now + compute_s(self, index);
        one->is_sending = false;
        one->played++;
    } else if (now >= one->next_start) {
        one->now.end = now;
        if (one->played && one->now.start >= plan->late_s && one->counted < plan->iterations)
            self->out->iterations[index * plan->iterations + one->counted++] = one->now;
        one->now = (hr_iteration){.start = now};
        one->is_sending = true;
        self->last_heard = now;
        for (int i = 0; i < plan->sockets; i++)
            one->flows[i].unsent = one->flows[i].unread = one->bytes_a_flow;
    }
}

// Waking for each packet would load the cores, and a loaded core disturbs what is measured.
static void watch(flow *one, struct pollfd *ends) {
    int wakes_at = one->unread < CHUNK / 4 ? (int)one->unread : CHUNK / 4;
    if (wakes_at && wakes_at != one->wakes_at)
        setsockopt(one->receiver, SOL_SOCKET, SO_RCVLOWAT, &wakes_at, sizeof wakes_at);
    one->wakes_at = wakes_at;
    ends[0] = (struct pollfd){one->unsent ? one->sender : -1, POLLOUT, 0};
    ends[1] = (struct pollfd){one->unread ? one->receiver : -1, POLLIN, 0};
}

static bool move_bytes(trial *self, flow *one, const struct pollfd *ends, hr_error *err) {
    size_t size = one->unsent < CHUNK ? (size_t)one->unsent : CHUNK;
    ssize_t sent = ends[0].revents ? send(one->sender, self->chunk, size, MSG_NOSIGNAL) : 0;
    if (sent < 0 && errno != EAGAIN)
        return hr_fail_errno(err, "cannot send through the bottleneck");
    ssize_t got = ends[1].revents ? recv(one->receiver, self->chunk, CHUNK, MSG_TRUNC) : 0;
    if (got < 0 && errno != EAGAIN)
        return hr_fail_errno(err, "cannot receive through the bottleneck");
    one->unsent -= sent > 0 ? sent : 0;
    one->unread -= got > 0 ? got : 0;
    if (got > 0)
        self->last_heard = hr_now() - self->origin;
    return true;
}

static bool take_turn(trial *self, hr_error *err) {
    double now = hr_now() - self->origin, wait = longest_wait_s;
    for (int i = 0; i < self->plan->jobs; i++) {
        advance(self, i, now);
        if (!self->jobs[i].is_sending)
            wait = fmin(wait, fmax(0, self->jobs[i].next_start - now));
    }
    if (atomic_load(self->plan->stop))
        return hr_fail(err, "the lab was interrupted");
    if (now - self->last_heard > longest_silence_s)
        return hr_fail(err, "nothing has come through the bottleneck for %.0f s; raise --queue",
                       longest_silence_s);
    for (size_t i = 0; i < (size_t)self->flow_count; i++)
        watch(&self->flows[i], &self->polls[2 * i]);
    if (ppoll(self->polls, 2 * (nfds_t)self->flow_count, &(struct timespec){0, (long)(wait * 1e9)},
              NULL) < 0)
        return errno == EINTR || hr_fail_errno(err, "cannot wait for the sockets");
    for (size_t i = 0; i < (size_t)self->flow_count; i++)
        if (!move_bytes(self, &self->flows[i], &self->polls[2 * i], err))
            return false;
    return true;
}

static bool play_until(trial *self, int counted, reading *then, hr_error *err) {
    for (int i = 0; i < self->plan->jobs; i++)
        while (self->jobs[i].counted < counted)
            if (!take_turn(self, err))
                return false;
    *then =
        (reading){.time = hr_now(), .bulk_bytes = self->bulk ? INT64_MAX - self->bulk->unread : 0};
    for (int i = 0; i < self->plan->jobs; i++)
        then->played += self->jobs[i].played;
    return hr_testbed_drops(&self->testbed, &then->drops, err);
}

static double bytes_of(const trial *self, int index) {
    return (double)self->jobs[index].bytes_a_flow * self->plan->sockets;
}

static bool summarize(const trial *self, const hr_lab_way *way, hr_error *err) {
    hr_lab_trial *out = self->out;
    int count = self->plan->iterations, jobs = self->plan->jobs;
    double seconds = 0, bytes = 0;
    for (int i = 0; i < jobs * count; i++)
        if (i % count >= count / 2) {
            seconds += out->iterations[i].sent - out->iterations[i].start;
            bytes += bytes_of(self, i / count);
        }
    out->s_per_byte = seconds / bytes;
    double alone = way->alone_s_per_byte > 0 ? way->alone_s_per_byte : out->s_per_byte;
    for (int i = 0; i < jobs * count; i++) {
        hr_iteration *one = &out->iterations[i];
        one->alone = alone * bytes_of(self, i / count) + one->end - one->sent;
    }
    return hr_summarize(&out->summary, out->iterations, jobs, count, err);
}

static bool play(trial *self, const hr_lab_way *way, hr_error *err) {
    const hr_lab_plan *plan = self->plan;
    for (int i = 0; i < plan->jobs; i++)
        if (!add_job(self, i, way, err))
            return false;
    if (plan->bulk) {
        self->bulk = &self->flows[self->flow_count];
        self->bulk->unsent = self->bulk->unread = INT64_MAX;
        if (!add_flow(self, "cubic", err))
            return false;
    }
    reading half, end;
    self->origin = hr_now();
    if (!play_until(self, plan->iterations / 2, &half, err) ||
        !play_until(self, plan->iterations, &end, err))
        return false;
    self->out->drops_per_iteration =
        (double)(end.drops - half.drops) / (double)(end.played - half.played);
    self->out->bulk_bits_per_s =
        8 * (double)(end.bulk_bytes - half.bulk_bytes) / (end.time - half.time);
    return summarize(self, way, err);
}

bool hr_lab_trial_run(hr_lab_trial *out, const hr_lab_plan *plan, const hr_lab_way *way,
                      hr_error *err) {
    *out = (hr_lab_trial){
        .iterations = calloc((size_t)plan->jobs * plan->iterations, sizeof *out->iterations)};
    trial *self = out->iterations ? calloc(1, sizeof *self) : NULL;
    if (!self)
        return hr_no_memory(err);
    self->plan = plan;
    self->out = out;
    bool ok = hr_testbed_open(&self->testbed, &plan->bottleneck, err) && play(self, way, err);
    for (const flow *one = self->flows; one < self->flows + self->flow_count; one++) {
        if (one->sender >= 0)
            close(one->sender);
        if (one->receiver >= 0)
            close(one->receiver);
    }
    for (int i = 0; i < plan->jobs; i++)
        hr_mlcc_close(self->jobs[i].mlcc);
    hr_testbed_close(&self->testbed);
    free(self);
    return ok;
}
