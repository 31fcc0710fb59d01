#include "mlcc/lab/testbed.h"

#include "base/file.h"
#include "base/json.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FRAME = 1514, PAYLOAD = 1448, BURST_PACKETS = 16, MOST_WORDS = 24 };

#define RECEIVERS "10.0.2.2"

double hr_bottleneck_bytes_per_s(const hr_bottleneck *bottleneck) {
    return bottleneck->bits_per_s / 8 * PAYLOAD / FRAME;
}

static bool go(const hr_testbed *testbed, hr_place place, hr_error *err) {
    return setns(testbed->namespaces[place], CLONE_NEWNET) == 0 ||
           hr_fail_errno(err, "cannot enter a network namespace");
}

static bool come_home(const hr_testbed *testbed, bool ok, hr_error *err) {
    hr_error second;
    return go(testbed, HR_AT_HOME, ok ? err : &second) && ok;
}

// Users' PATH often lacks sbin.
static bool spawn(char *const *words, int output, hr_error *err) {
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, output, STDERR_FILENO);
    pid_t child;
    int status = 0;
    errno = posix_spawnp(&child, words[0], &files, NULL, words, environ);
    if (errno == ENOENT)
        errno =
            posix_spawn(&child, hr_path_join("/sbin", words[0]).text, &files, NULL, words, environ);
    bool started = errno == 0 ||
                   hr_fail(err, "cannot run %s (%s); install iproute2", words[0], strerror(errno));
    posix_spawn_file_actions_destroy(&files);
    if (!started)
        return false;
    char said[512] = {0};
    if (waitpid(child, &status, 0) == child && status == 0)
        return true;
    if (pread(output, said, sizeof said - 1, 0) > 0)
        said[strcspn(said, "\n")] = '\0';
    return hr_fail(
        err, "`%s %s` failed (%s); the lab needs a kernel with CONFIG_VETH and CONFIG_NET_SCH_TBF",
        words[0], words[1], said);
}

// `line` is split at its spaces. `output` may be NULL.
static bool run_at(const hr_testbed *testbed, hr_place place, hr_path line, hr_buf *output,
                   hr_error *err) {
    char *words[MOST_WORDS + 1] = {0}, *rest = line.text;
    for (int i = 0; rest && i < MOST_WORDS; i++)
        words[i] = strsep(&rest, " ");
    int file = memfd_create("output", MFD_CLOEXEC);
    if (file < 0)
        return hr_fail_errno(err, "cannot make a file in memory");
    bool ok = come_home(testbed, go(testbed, place, err) && spawn(words, file, err), err) &&
              (!output || hr_file_read(hr_path_format("/proc/self/fd/%d", file).text, output, err));
    close(file);
    return ok;
}

#define RUN_AT(place, ...) run_at(testbed, place, hr_path_format(__VA_ARGS__), NULL, err)

// Only once `go` has succeeded, as the file is that of the namespace which opens it.
static bool turn_on_at(const hr_testbed *testbed, hr_place place, const char *setting,
                       hr_error *err) {
    if (!go(testbed, place, err))
        return false;
    hr_path path = hr_path_join("/proc/sys/net/ipv4", setting);
    int file = open(path.text, O_WRONLY | O_CLOEXEC);
    bool ok =
        (file >= 0 && hr_write_all(file, "1", 1)) ||
        hr_fail(err,
                "cannot write %s in the lab's namespace (%s); run a container with --privileged",
                path.text, strerror(errno));
    if (file >= 0)
        close(file);
    return come_home(testbed, ok, err);
}

// One packet at a time, as a wire carries them.
static bool add_link(const hr_testbed *testbed, hr_place host, int network,
                     const hr_bottleneck *bottleneck, hr_error *err) {
    return RUN_AT(HR_AT_ROUTER, "ip link add to%d type veth peer name wire netns /proc/%d/fd/%d",
                  network, getpid(), testbed->namespaces[host]) &&
           RUN_AT(HR_AT_ROUTER, "ip address add 10.0.%d.1/24 dev to%d", network, network) &&
           RUN_AT(HR_AT_ROUTER, "ip link set to%d gso_max_segs 1 up", network) &&
           RUN_AT(host, "ip address add 10.0.%d.2/24 dev wire", network) &&
           RUN_AT(host, "ip link set wire gso_max_segs 1 up") &&
           RUN_AT(host, "ip route add default via 10.0.%d.1%s", network,
                  bottleneck->default_tcp ? "" : " rto_min 10ms") &&
           (bottleneck->default_tcp || turn_on_at(testbed, host, "tcp_no_metrics_save", err));
}

static bool make_namespaces(hr_testbed *testbed, hr_error *err) {
    for (int place = 0; place < HR_PLACES; place++) {
        if (place != HR_AT_HOME && unshare(CLONE_NEWNET) != 0)
            return hr_fail(err,
                           "the lab cannot make a network namespace (%s); run it with sudo, and a "
                           "container with --privileged",
                           strerror(errno));
        testbed->namespaces[place] = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
        if (testbed->namespaces[place] < 0)
            return hr_fail_errno(err, "cannot open /proc/self/ns/net");
    }
    return true;
}

bool hr_testbed_open(hr_testbed *testbed, const hr_bottleneck *bottleneck, hr_error *err) {
    memset(testbed->namespaces, -1, sizeof testbed->namespaces);
    return come_home(testbed, make_namespaces(testbed, err), err) &&
           add_link(testbed, HR_AT_SENDERS, 1, bottleneck, err) &&
           add_link(testbed, HR_AT_RECEIVERS, 2, bottleneck, err) &&
           turn_on_at(testbed, HR_AT_ROUTER, "ip_forward", err) &&
           RUN_AT(HR_AT_ROUTER, "tc qdisc add dev to2 root tbf rate %.0fbit burst %d limit %d",
                  bottleneck->bits_per_s, BURST_PACKETS * FRAME, bottleneck->queue * FRAME);
}

void hr_testbed_close(hr_testbed *testbed) {
    for (int place = 0; place < HR_PLACES; place++)
        if (testbed->namespaces[place] >= 0)
            close(testbed->namespaces[place]);
}

static bool socket_at(const hr_testbed *testbed, hr_place place, int *out, hr_error *err) {
    bool ok =
        go(testbed, place, err) && ((*out = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) >= 0 ||
                                    hr_fail_errno(err, "cannot make a socket; raise `ulimit -n`"));
    return come_home(testbed, ok, err);
}

static bool join(int listener, int sender, int *receiver, hr_error *err) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = inet_addr(RECEIVERS)};
    socklen_t size = sizeof address;
    struct timeval patience = {.tv_sec = 10};
    struct linger abort_on_close = {.l_onoff = 1}; // or unsent bytes would keep the namespace alive
    return (bind(listener, (struct sockaddr *)&address, size) == 0 && listen(listener, 1) == 0 &&
            getsockname(listener, (struct sockaddr *)&address, &size) == 0 &&
            setsockopt(sender, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0 &&
            setsockopt(sender, SOL_SOCKET, SO_LINGER, &abort_on_close, sizeof abort_on_close) ==
                0 &&
            setsockopt(sender, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0 &&
            connect(sender, (struct sockaddr *)&address, size) == 0 &&
            fcntl(sender, F_SETFL, O_NONBLOCK) == 0 &&
            (*receiver = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0) ||
           hr_fail_errno(err, "cannot connect through the bottleneck");
}

bool hr_testbed_connect(const hr_testbed *testbed, const char *algorithm, int *sender,
                        int *receiver, hr_error *err) {
    int listener = *sender = *receiver = -1;
    bool ok =
        socket_at(testbed, HR_AT_RECEIVERS, &listener, err) &&
        socket_at(testbed, HR_AT_SENDERS, sender, err) &&
        (!algorithm ||
         setsockopt(*sender, IPPROTO_TCP, TCP_CONGESTION, algorithm, strlen(algorithm)) == 0 ||
         hr_fail(err,
                 "this kernel does not offer %s; run `modprobe tcp_%s`, or leave it out of "
                 "--algorithms",
                 algorithm, algorithm)) &&
        join(listener, *sender, receiver, err);
    if (listener >= 0)
        close(listener);
    return ok;
}

bool hr_testbed_drops(const hr_testbed *testbed, int64_t *drops, hr_error *err) {
    hr_buf output = {0};
    json_t *queues = NULL;
    bool ok = run_at(testbed, HR_AT_ROUTER, hr_path_format("tc -s -j qdisc show dev to2"), &output,
                     err) &&
              hr_json_parse(hr_buf_text(&output), output.size, &queues, err);
    const json_t *count = json_object_get(json_array_get(queues, 0), "drops");
    ok = ok && (json_is_integer(count) ||
                hr_fail(err, "`tc -s -j` gives no drops; install iproute2 5 or later"));
    *drops = json_integer_value(count);
    json_decref(queues);
    hr_buf_free(&output);
    return ok;
}
