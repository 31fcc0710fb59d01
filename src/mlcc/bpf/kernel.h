// The few members of the kernel's types that the programs use. libbpf finds their offsets by name.
#ifndef HR_MLCC_BPF_KERNEL_H
#define HR_MLCC_BPF_KERNEL_H

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#define RELOCATED __attribute__((preserve_access_index))

enum { SOL_TCP = 6, TCP_CONGESTION = 13 };

struct sock {
    int unused;
} RELOCATED;

struct inet_connection_sock {
    __u64 icsk_ca_priv[13];
} RELOCATED;

struct minmax_sample {
    __u32 v;
} RELOCATED;

struct minmax {
    struct minmax_sample s[3];
} RELOCATED;

struct tcp_sock {
    __u64 bytes_acked;
    struct minmax rtt_min;
    __u32 snd_una, write_seq, snd_cwnd, snd_ssthresh;
} RELOCATED;

struct ack_sample {
    __s32 rtt_us;
} RELOCATED;

// CUBIC's own state, in the first 60 bytes of icsk_ca_priv.
struct bictcp {
    __u32 epoch_start;
} RELOCATED;

struct tcp_congestion_ops {
    void (*init)(struct sock *);
    void (*pkts_acked)(struct sock *, const struct ack_sample *);
    void (*cong_avoid)(struct sock *, __u32, __u32);
    __u32 (*ssthresh)(struct sock *);
    __u32 (*undo_cwnd)(struct sock *);
    void (*set_state)(struct sock *, __u8);
    char name[16];
};

extern void tcp_reno_cong_avoid(struct sock *sk, __u32 ack, __u32 acked) __ksym;
extern void tcp_cong_avoid_ai(struct tcp_sock *tcp, __u32 window, __u32 acked) __ksym;
extern __u32 tcp_reno_ssthresh(struct sock *sk) __ksym;
extern __u32 tcp_reno_undo_cwnd(struct sock *sk) __ksym;
extern void cubictcp_init(struct sock *sk) __ksym;
extern void cubictcp_acked(struct sock *sk, const struct ack_sample *sample) __ksym;
extern void cubictcp_cong_avoid(struct sock *sk, __u32 ack, __u32 acked) __ksym;
extern __u32 cubictcp_recalc_ssthresh(struct sock *sk) __ksym;
extern void cubictcp_state(struct sock *sk, __u8 state) __ksym;

#endif
