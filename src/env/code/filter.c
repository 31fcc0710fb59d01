#include "env/code/filter.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#ifdef __x86_64__
#define ARCHITECTURE AUDIT_ARCH_X86_64
#else
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

#define REFUSE(error) (SECCOMP_RET_ERRNO | (error))

// Applies when (the argument & mask) == value, and so always if both are 0. The first one wins.
typedef struct {
    uint32_t call, action, argument, mask, value;
} rule;

// Left out on purpose: whatever holds memory outside the address space (memfd_create, System V
// IPC, sendmsg, links, io_uring), reaches another process, changes a file's owner or mode, or
// renames, by which a folder in /tmp could take the place of one that the judge imports from.
// clang-format off
static const uint32_t harmless[] = {
    SYS_read, SYS_write, SYS_readv, SYS_writev, SYS_pread64, SYS_pwrite64, SYS_lseek, SYS_close,
    SYS_openat, SYS_fstat, SYS_newfstatat, SYS_statx, SYS_faccessat, SYS_readlinkat,
    SYS_getdents64, SYS_getcwd, SYS_chdir, SYS_mkdirat, SYS_unlinkat, SYS_ftruncate,
    SYS_fsync, SYS_fdatasync, SYS_umask, SYS_dup, SYS_dup3, SYS_pipe2,
    SYS_brk, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise,
    SYS_futex, SYS_set_robust_list, SYS_sched_yield, SYS_exit, SYS_exit_group, SYS_rseq,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sigaltstack, SYS_restart_syscall,
    SYS_clock_gettime, SYS_clock_getres, SYS_clock_nanosleep, SYS_nanosleep, SYS_gettimeofday,
    SYS_setitimer, SYS_getrusage, SYS_times, SYS_getrandom, SYS_uname,
    SYS_getpid, SYS_getppid, SYS_gettid, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid,
    SYS_ppoll, SYS_pselect6, SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait,
    SYS_sendto, SYS_recvfrom, SYS_recvmsg, SYS_getsockname, SYS_getsockopt,
#ifdef __x86_64__
    SYS_open, SYS_stat, SYS_lstat, SYS_access, SYS_readlink, SYS_mkdir, SYS_rmdir, SYS_unlink,
    SYS_dup2, SYS_pipe, SYS_poll, SYS_select, SYS_epoll_wait, SYS_alarm, SYS_time,
#endif
};
// clang-format on

static const rule guarded[] = {
    // Shared anonymous memory stays allocated after it is unmapped in part.
    {SYS_mmap, REFUSE(EPERM), 3, MAP_SHARED | MAP_ANONYMOUS, MAP_SHARED | MAP_ANONYMOUS},
    {.call = SYS_mmap, SECCOMP_RET_ALLOW},
    // One process means one address space and one clock, so the limits are totals.
    {SYS_clone, SECCOMP_RET_ALLOW, 0, CLONE_THREAD, CLONE_THREAD},
    {.call = SYS_clone, REFUSE(EPERM)},
    {.call = SYS_execve, REFUSE(EPERM)},
    {.call = SYS_socket, REFUSE(EPERM)},
    {SYS_socketpair, SECCOMP_RET_ALLOW, 0, ~0U, AF_UNIX}, // for asyncio
    {SYS_prlimit64, SECCOMP_RET_ALLOW, 0, ~0U, 0},
    {SYS_fcntl, SECCOMP_RET_ALLOW, 1, ~3U, 0}, // F_DUPFD, F_GETFD, F_SETFD and F_GETFL
    {SYS_fcntl, SECCOMP_RET_ALLOW, 1, ~0U, F_SETFL},
    {SYS_fcntl, SECCOMP_RET_ALLOW, 1, ~0U, F_DUPFD_CLOEXEC},
    {SYS_ioctl, SECCOMP_RET_ALLOW, 1, ~0U, FIONBIO},
    {SYS_ioctl, SECCOMP_RET_ALLOW, 1, ~0U, FIOCLEX},
    {.call = SYS_ioctl, REFUSE(ENOTTY)},
};

static const rule rationed[] = {
    {SYS_clone, SECCOMP_RET_USER_NOTIF, 0, CLONE_THREAD, CLONE_THREAD},
    {SYS_openat, SECCOMP_RET_USER_NOTIF, 2, O_CREAT, O_CREAT},
    {SYS_openat, SECCOMP_RET_USER_NOTIF, 2, O_TMPFILE, O_TMPFILE},
    {.call = SYS_mkdirat, SECCOMP_RET_USER_NOTIF},
#ifdef __x86_64__
    {SYS_open, SECCOMP_RET_USER_NOTIF, 1, O_CREAT, O_CREAT},
    {SYS_open, SECCOMP_RET_USER_NOTIF, 1, O_TMPFILE, O_TMPFILE},
    {.call = SYS_mkdir, SECCOMP_RET_USER_NOTIF},
#endif
};

static void emit(hr_buf *out, uint16_t code, uint32_t operand, uint8_t if_true, uint8_t if_false) {
    struct sock_filter instruction = {code, if_true, if_false, operand};
    uint8_t bytes[sizeof instruction];
    memcpy(bytes, &instruction, sizeof bytes);
    for (size_t i = 0; i < sizeof bytes; i++)
        hr_buf_printf(out, "%02x", bytes[i]);
}

static void emit_load(hr_buf *out, size_t offset) {
    emit(out, BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset, 0, 0);
}

static void emit_return(hr_buf *out, uint32_t action) {
    emit(out, BPF_RET | BPF_K, action, 0, 0);
}

// Only an argument's low half is compared, which holds all that these calls read of it.
static void emit_rules(hr_buf *out, const rule *rules, size_t count) {
    for (const rule *r = rules; r < rules + count; r++) {
        emit_load(out, offsetof(struct seccomp_data, nr));
        emit(out, BPF_JMP | BPF_JEQ | BPF_K, r->call, 0, 4);
        emit_load(out, offsetof(struct seccomp_data, args) + r->argument * sizeof(uint64_t));
        emit(out, BPF_ALU | BPF_AND | BPF_K, r->mask, 0, 0);
        emit(out, BPF_JMP | BPF_JEQ | BPF_K, r->value, 0, 1);
        emit_return(out, r->action);
    }
}

static void emit_allowed(hr_buf *out) {
    emit_load(out, offsetof(struct seccomp_data, arch));
    emit(out, BPF_JMP | BPF_JEQ | BPF_K, ARCHITECTURE, 1, 0);
    emit_return(out, SECCOMP_RET_KILL_PROCESS);
    emit_load(out, offsetof(struct seccomp_data, nr));
    for (size_t i = 0; i < HR_COUNT(harmless); i++) {
        emit(out, BPF_JMP | BPF_JEQ | BPF_K, harmless[i], 0, 1);
        emit_return(out, SECCOMP_RET_ALLOW);
    }
    emit_rules(out, guarded, HR_COUNT(guarded));
    // As an old kernel would answer, so that the C library falls back from clone3 and the like.
    emit_return(out, REFUSE(ENOSYS));
}

bool hr_sandbox_describe_filters(json_t *settings) {
    hr_buf allowed = {0}, asked = {0};
    emit_allowed(&allowed);
    emit_rules(&asked, rationed, HR_COUNT(rationed));
    emit_return(&asked, SECCOMP_RET_ALLOW);
    json_t *added =
        json_pack("{ss ss s{si si si si}}", "allowed", hr_buf_text(&allowed), "rationed",
                  hr_buf_text(&asked), "calls", "seccomp", SYS_seccomp, "clone", SYS_clone,
                  "memfd_create", SYS_memfd_create, "pidfd_open", SYS_pidfd_open);
    bool ok = json_object_update_new(settings, added) == 0 && !allowed.failed && !asked.failed;
    hr_buf_free(&allowed);
    hr_buf_free(&asked);
    return ok;
}
