// MLCC, around the kernel's own Reno or CUBIC: BASE says which. Each job loads a copy.
#include "mlcc/bpf/kernel.h"
#include "mlcc/record.h"

// The kernel lends its TCP functions only to programs whose licence is compatible with its own.
char licence[] SEC("license") = "Dual MIT/GPL";

enum { LARGEST_CONTROL_MESSAGE = 4096, AFTER_CUBIC_STATE = 8 };

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, hr_mlcc_record);
} HR_MLCC_MAP SEC(".maps");

typedef struct {
    __u64 bytes_acked;
    __u32 owed;          // the fraction of a packet that scaling left over
    __u32 drained;       // all that it was given had arrived, at its last acknowledgement
    __u32 drained_since; // in jiffies
    __u32 iteration;     // in which it last yielded
    __u32 queued;        // its packets wait somewhere
} flow;

static __always_inline hr_mlcc_record *the_job(void) {
    __u32 only = 0;
    return bpf_map_lookup_elem(&HR_MLCC_MAP, &only);
}

static __always_inline __u64 *private_words(struct sock *sk) {
    return ((struct inet_connection_sock *)sk)->icsk_ca_priv;
}

static __always_inline flow *flow_of(struct sock *sk) {
    return (flow *)(private_words(sk) + AFTER_CUBIC_STATE);
}

static __always_inline __u32 progress_now(void) {
    hr_mlcc_record *job = the_job();
    return job ? hr_rhythm_progress(&job->rhythm) : HR_NOT_PERIODIC;
}

// CUBIC's curve must not run on while the socket idles. The kernel's hook for that has changed
// between versions, so this stands in for it.
static __always_inline void skip_idle_time(struct sock *sk) {
    struct bictcp *cubic = (struct bictcp *)private_words(sk);
    if (cubic->epoch_start)
        cubic->epoch_start += (__u32)bpf_jiffies64() - flow_of(sk)->drained_since;
}

// A pause counts only if it ends on a socket that had drained, so a timeout is none. Heartbeats and
// barriers do not end one.
static __always_inline void count_bytes(__u64 bytes, bool was_drained, bool is_drained) {
    hr_mlcc_record *job = the_job();
    if (!job || (was_drained && is_drained && bytes <= LARGEST_CONTROL_MESSAGE))
        return;
    __u64 now = bpf_ktime_get_ns();
    __u64 before = __sync_lock_test_and_set(&job->last_ack_ns, now); // so one core sees the pause
    if (was_drained && now > before)
        hr_rhythm_note_gap(&job->rhythm, now - before, now);
    __sync_fetch_and_add(&job->rhythm.sent, bytes);
}

static __always_inline __u32 kept_window(struct sock *sk, __u32 progress) {
    __u64 window = ((struct tcp_sock *)sk)->snd_cwnd;
    __u64 kept = window * hr_mlcc_kept(progress) / HR_MLCC_ONE;
    return kept > 2 ? kept : 2;
}

// A window that is left from the last iteration, or a fresh one on each of several sockets, would
// take much of the link from a job that is about to finish. So the first queue counts as a loss.
static __always_inline void yield_at_start(struct sock *sk) {
    hr_mlcc_record *job = the_job();
    if (!job || flow_of(sk)->iteration == (__u32)job->rhythm.iterations)
        return;
    flow_of(sk)->iteration = job->rhythm.iterations;
    __u32 progress = hr_rhythm_progress(&job->rhythm);
    if (progress == HR_NOT_PERIODIC)
        return;
    ((struct tcp_sock *)sk)->snd_cwnd = kept_window(sk, progress);
    if (BASE == HR_MLCC_CUBIC) // or it would hurry back to its old window
        cubictcp_init(sk);
}

SEC("struct_ops/mlcc_init")
void BPF_PROG(mlcc_init, struct sock *sk) {
    if (BASE == HR_MLCC_CUBIC)
        cubictcp_init(sk);
    flow *self = flow_of(sk);
    self->bytes_acked = ((struct tcp_sock *)sk)->bytes_acked;
    self->owed = self->iteration = self->queued = 0;
    self->drained = true;
}

SEC("struct_ops/mlcc_acked")
void BPF_PROG(mlcc_acked, struct sock *sk, const struct ack_sample *sample) {
    const struct tcp_sock *tcp = (struct tcp_sock *)sk;
    flow *self = flow_of(sk);
    bool is_drained = tcp->snd_una == tcp->write_seq;
    if (BASE == HR_MLCC_CUBIC) {
        if (self->drained)
            skip_idle_time(sk);
        if (is_drained)
            self->drained_since = (__u32)bpf_jiffies64();
        cubictcp_acked(sk, sample);
    }
    count_bytes(tcp->bytes_acked - self->bytes_acked, self->drained, is_drained);
    if (sample->rtt_us > 0)
        self->queued = sample->rtt_us > (__u64)tcp->rtt_min.s[0].v * 5 / 4;
    if (self->queued)
        yield_at_start(sk);
    self->bytes_acked = tcp->bytes_acked;
    self->drained = is_drained;
}

// Both bases grow by the packets acknowledged, so those are scaled. A free path fills as usual, but
// behind a queue slow start would outgrow any scaling, and so gives way to Reno's increase.
SEC("struct_ops/mlcc_grow")
void BPF_PROG(mlcc_grow, struct sock *sk, __u32 ack, __u32 acked) {
    struct tcp_sock *tcp = (struct tcp_sock *)sk;
    flow *self = flow_of(sk);
    __u32 progress = self->queued ? progress_now() : HR_NOT_PERIODIC;
    if (progress != HR_NOT_PERIODIC) {
        __u32 scaled = self->owed + acked * hr_mlcc_increase(progress);
        self->owed = scaled % HR_MLCC_ONE;
        acked = scaled / HR_MLCC_ONE;
    }
    if (progress != HR_NOT_PERIODIC && tcp->snd_cwnd < tcp->snd_ssthresh)
        tcp_cong_avoid_ai(tcp, tcp->snd_cwnd, acked);
    else if (BASE == HR_MLCC_CUBIC)
        cubictcp_cong_avoid(sk, ack, acked);
    else
        tcp_reno_cong_avoid(sk, ack, acked);
}

SEC("struct_ops/mlcc_shrink")
__u32 BPF_PROG(mlcc_shrink, struct sock *sk) {
    __u32 usual = BASE == HR_MLCC_CUBIC ? cubictcp_recalc_ssthresh(sk) : tcp_reno_ssthresh(sk);
    __u32 progress = progress_now();
    return progress == HR_NOT_PERIODIC ? usual : kept_window(sk, progress);
}

SEC("struct_ops/mlcc_undo")
__u32 BPF_PROG(mlcc_undo, struct sock *sk) {
    return tcp_reno_undo_cwnd(sk);
}

SEC("struct_ops/mlcc_state")
void BPF_PROG(mlcc_state, struct sock *sk, __u8 state) {
    if (BASE == HR_MLCC_CUBIC)
        cubictcp_state(sk, state);
}

SEC(".struct_ops")
struct tcp_congestion_ops hr_mlcc_tcp = {
    .init = (void *)mlcc_init,
    .pkts_acked = (void *)mlcc_acked,
    .cong_avoid = (void *)mlcc_grow,
    .ssthresh = (void *)mlcc_shrink,
    .undo_cwnd = (void *)mlcc_undo,
    .set_state = (void *)mlcc_state,
    .name = HR_MLCC_UNNAMED,
};

// On the job's cgroup. Of jobs within jobs the innermost runs first, and keeps the socket.
SEC("sockops")
int mlcc_adopt(struct bpf_sock_ops *event) {
    hr_mlcc_record *job = the_job();
    char name[HR_ALGORITHM_NAME] = {0};
    if (!job || (event->op != BPF_SOCK_OPS_ACTIVE_ESTABLISHED_CB &&
                 event->op != BPF_SOCK_OPS_PASSIVE_ESTABLISHED_CB))
        return 1;
    bpf_getsockopt(event, SOL_TCP, TCP_CONGESTION, name, sizeof name);
    if (name[0] == 'm' && name[1] == 'l' && name[2] == 'c' && name[3] == 'c')
        return 1;
    if (bpf_setsockopt(event, SOL_TCP, TCP_CONGESTION, job->algorithm, sizeof job->algorithm) == 0)
        __sync_fetch_and_add(&job->sockets, 1);
    else
        __sync_fetch_and_add(&job->refused_sockets, 1);
    return 1;
}
