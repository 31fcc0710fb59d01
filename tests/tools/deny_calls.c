// deny_calls DENIAL... -- PROGRAM [ARG...]: runs a program on a system that seems to lack things.
//   io_uring      cannot be set up
//   ring_reads    it can, but submitting to it fails with EIO
//   direct        files cannot be opened with O_DIRECT
//   read=OFFSET   pread at that byte, which is below 4 GiB, fails with EIO
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

// The call fails with `cause` if the low half of that argument, under the mask, is `value`.
static bool deny(uint32_t call, int argument, uint32_t mask, uint32_t value, uint32_t cause) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
                 (uint32_t)(offsetof(struct seccomp_data, args) + argument * sizeof(uint64_t))),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | cause),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

static bool apply(const char *denial) {
    if (strcmp(denial, "io_uring") == 0)
        return deny(SYS_io_uring_setup, 0, 0, 0, EPERM);
    if (strcmp(denial, "ring_reads") == 0)
        return deny(SYS_io_uring_enter, 0, 0, 0, EIO);
    if (strcmp(denial, "direct") == 0)
        return deny(SYS_openat, 2, O_DIRECT, O_DIRECT, EINVAL);
    if (strncmp(denial, "read=", 5) == 0)
        return deny(SYS_pread64, 3, UINT32_MAX, (uint32_t)strtoul(denial + 5, NULL, 10), EIO);
    errno = EINVAL;
    return false;
}

int main(int argc, char **argv) {
    int at = 1;
    for (; at < argc && strcmp(argv[at], "--") != 0; at++)
        if (!apply(argv[at])) {
            perror(argv[at]);
            return 125;
        }
    if (at + 1 >= argc) {
        fputs("usage: deny_calls DENIAL... -- PROGRAM [ARG...]\n", stderr);
        return 125;
    }
    execv(argv[at + 1], argv + at + 1);
    perror(argv[at + 1]);
    return 127;
}
