#include "env/group.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

// Runs inside the group and reads a pipe that only we can write, which ends however we die.
// PR_SET_PDEATHSIG would reach no descendant, and fires when the starting thread ends.
static char *const watchdog_arguments[] = {
    "headrace-watchdog", "-c",
    "trap '' HUP INT TERM TSTP TTIN TTOU; read line; kill -s TERM 0; sleep 1; kill -s KILL 0",
    NULL};

typedef struct {
    const char *program, *folder;
    char *const *arguments, *const *variables;
    int streams[3]; // -1 is /dev/null
    pid_t group;    // 0 starts one
} launch;

// These three return an errno value, as posix_spawn does.

static int arrange_files(posix_spawn_file_actions_t *actions, const launch *what) {
    int failure = posix_spawn_file_actions_addchdir_np(actions, what->folder);
    for (int fd = 0; fd < 3 && !failure; fd++)
        failure = what->streams[fd] < 0
                      ? posix_spawn_file_actions_addopen(actions, fd, "/dev/null", O_RDWR, 0)
                      : posix_spawn_file_actions_adddup2(actions, what->streams[fd], fd);
    return failure ? failure : posix_spawn_file_actions_addclosefrom_np(actions, 3);
}

static int spawn_with(pid_t *pid, const launch *what, const posix_spawn_file_actions_t *actions) {
    posix_spawnattr_t attributes;
    int failure = posix_spawnattr_init(&attributes);
    if (failure)
        return failure;
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setpgroup(&attributes, what->group);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK |
                                              POSIX_SPAWN_SETPGROUP);
    failure =
        posix_spawn(pid, what->program, actions, &attributes, what->arguments, what->variables);
    posix_spawnattr_destroy(&attributes);
    return failure;
}

// uv_spawn forks, which would copy the page tables of gigabytes of weights at every restart.
static int spawn(pid_t *pid, const launch *what) {
    posix_spawn_file_actions_t actions;
    int failure = posix_spawn_file_actions_init(&actions);
    if (failure)
        return failure;
    failure = arrange_files(&actions, what);
    if (!failure)
        failure = spawn_with(pid, what, &actions);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

static bool start_watchdog(hr_process_group *group, hr_error *err) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return hr_fail_errno(err, "cannot make a pipe");
    char *const variables[] = {"PATH=/usr/bin:/bin", NULL};
    launch what = {"/bin/sh", "/", watchdog_arguments, variables, {ends[0], -1, -1}, group->leader};
    int failure = spawn(&group->watchdog, &what);
    close(ends[0]);
    group->lifeline = ends[1];
    return !failure || hr_fail(err, "cannot start /bin/sh: %s", strerror(failure));
}

static bool explain_failure(const char *program, int failure, hr_error *err) {
    if (failure == ENOEXEC)
        return hr_reject(err, "cannot start %s: a script must begin with a line such as #!/bin/sh",
                         program);
    if (failure == ENOENT && hr_file_exists(program))
        return hr_reject(err,
                         "cannot start %s: the interpreter on its #! line is missing, or the "
                         "file has Windows line ends",
                         program);
    return hr_fail(err, "cannot start %s: %s", program, strerror(failure));
}

bool hr_process_group_start(hr_process_group *group, const hr_command *command,
                            const int streams[3], hr_error *err) {
    *group = (hr_process_group){.lifeline = -1};
    launch what = {.program = command->program.text,
                   .folder = command->folder.text,
                   .arguments = command->arguments,
                   .variables = command->variables,
                   .streams = {streams[0], streams[1], streams[2]}};
    int failure = spawn(&group->leader, &what);
    if (failure)
        return explain_failure(what.program, failure, err);
    if (start_watchdog(group, err))
        return true;
    hr_process_group_signal(group, SIGKILL);
    waitpid(group->leader, NULL, 0);
    if (group->lifeline >= 0)
        close(group->lifeline);
    *group = (hr_process_group){.lifeline = -1};
    return false;
}

bool hr_process_group_ended(const hr_process_group *group, char *how, size_t size) {
    // The leader stays a zombie, so that its id cannot name another group before we signal it.
    siginfo_t info = {0};
    if (waitid(P_PID, (id_t)group->leader, &info, WEXITED | WNOHANG | WNOWAIT) != 0)
        snprintf(how, size, "exited"); // SIGCHLD is ignored, and the status with it
    else if (info.si_pid == 0)
        return false;
    else if (info.si_code == CLD_EXITED)
        snprintf(how, size, "exited with status %d", info.si_status);
    else
        snprintf(how, size, "was ended by signal %d (%s)", info.si_status,
                 strsignal(info.si_status));
    return true;
}

void hr_process_group_signal(const hr_process_group *group, int signal) {
    if (group->leader > 0)
        kill(-group->leader, signal);
}

static bool reap(pid_t *pid) {
    if (*pid > 0 && waitpid(*pid, NULL, WNOHANG) != 0)
        *pid = 0;
    return *pid == 0;
}

bool hr_process_group_reap(hr_process_group *group) {
    if (group->lifeline >= 0) {
        hr_process_group_signal(group, SIGKILL);
        close(group->lifeline);
        group->lifeline = -1;
    }
    return reap(&group->leader) && reap(&group->watchdog);
}
