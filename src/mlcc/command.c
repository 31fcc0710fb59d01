#include "mlcc/command.h"

#include "base/buf.h"
#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

bool hr_mlcc_find_user(const char *name, const struct passwd **user, hr_error *err) {
    char *end;
    unsigned long number = strtoul(name, &end, 10);
    *user = getpwnam(name);
    if (!*user && end != name && !*end && number == (uid_t)number)
        *user = getpwuid((uid_t)number);
    if (!*user)
        return hr_reject(
            err, "--user is '%s', but there is no such user; `getent passwd` lists them", name);
    return geteuid() == 0 || geteuid() == (*user)->pw_uid ||
           hr_reject(err, "only root can become the user %s; use sudo, or leave --user out", name);
}

static bool become(const struct passwd *user, hr_error *err) {
    if (geteuid() == 0 && (initgroups(user->pw_name, user->pw_gid) != 0 ||
                           setgid(user->pw_gid) != 0 || setuid(user->pw_uid) != 0))
        return hr_fail_errno(err, "cannot become the user %s", user->pw_name);
    setenv("HOME", user->pw_dir, 1);
    setenv("USER", user->pw_name, 1);
    setenv("LOGNAME", user->pw_name, 1);
    return true;
}

// A program that may use the terminal must stay in its group of processes.
static bool is_at_a_terminal(void) {
    int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC);
    if (terminal < 0)
        return false;
    bool is_in_front = tcgetpgrp(terminal) == getpgrp();
    close(terminal);
    return is_in_front || isatty(STDIN_FILENO);
}

typedef struct {
    const hr_mlcc_job *job;
    const struct passwd *user;
    const char *const *words;
    pid_t parent;
    // Launchers signal a whole group, and the program would get each signal twice.
    bool has_own_group;
    sigset_t mask;
    sighandler_t on_child;
} launch;

// Returns only if it fails, with the status for that.
static int start(const launch *self, hr_error *err) {
    if (self->has_own_group)
        setpgid(0, 0);
    if ((self->job && !hr_mlcc_enter(self->job, err)) || (self->user && !become(self->user, err)))
        return 126;
    if (self->job)
        setenv(HR_MLCC_VARIABLE, hr_mlcc_algorithm(self->job), 1);
    // SIGKILL cannot be passed on. A change of user would clear this.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != self->parent)
        raise(SIGKILL);
    signal(SIGXFSZ, SIG_DFL);
    signal(SIGCHLD, self->on_child);
    sigprocmask(SIG_SETMASK, &self->mask, NULL);
    execvp(self->words[0], (char *const *)self->words);
    int status = errno == ENOENT ? 127 : 126;
    hr_error_set_errno(err, HR_FAILURE, "cannot run %s", self->words[0]);
    return status;
}

static sigset_t passed_signals(bool has_own_group) {
    static const int usual[] = {SIGHUP,   SIGINT,  SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM,
                                SIGWINCH, SIGABRT, SIGPIPE, SIGURG,  SIGXCPU, SIGCHLD};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < HR_COUNT(usual); i++)
        sigaddset(&set, usual[i]);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        sigaddset(&set, number);
    if (has_own_group) {
        sigaddset(&set, SIGTSTP);
        sigaddset(&set, SIGCONT);
    }
    return set;
}

// What the terminal sends has reached the program already, but for a hangup to a session's leader.
static bool needs_passing(const siginfo_t *sent, bool has_own_group) {
    return sent->si_signo != SIGCHLD && (has_own_group || sent->si_code != SI_KERNEL ||
                                         (sent->si_signo == SIGHUP && getsid(0) == getpid()));
}

bool hr_mlcc_supervise(const hr_mlcc_job *job, const struct passwd *user, const char *const *words,
                       int *status, hr_error *err) {
    launch self = {
        job, user, words, getpid(), !is_at_a_terminal(), .on_child = signal(SIGCHLD, SIG_DFL)};
    sigset_t passed = passed_signals(self.has_own_group);
    sigprocmask(SIG_BLOCK, &passed, &self.mask);
    pid_t child = fork();
    if (child < 0)
        return hr_fail_errno(err, "cannot start a process");
    if (child == 0) {
        int failure = start(&self, err);
        hr_log("error: %s", err->message);
        _exit(failure);
    }
    if (self.has_own_group)
        setpgid(child, child);
    if (self.has_own_group && job)
        hr_mlcc_die_with(job, child);
    // A shell waits for this process to stop, and not for the program.
    for (bool asked_to_stop = false;;) {
        siginfo_t sent;
        pid_t changed = waitpid(child, status, WNOHANG | WUNTRACED);
        if (changed < 0)
            return hr_fail_errno(err, "cannot wait for %s", words[0]);
        if (changed && !WIFSTOPPED(*status))
            return true;
        if (changed && asked_to_stop)
            raise(SIGSTOP);
        if (sigwaitinfo(&passed, &sent) > 0 && needs_passing(&sent, self.has_own_group)) {
            kill(self.has_own_group ? -child : child, sent.si_signo);
            asked_to_stop = sent.si_signo == SIGTSTP;
        }
    }
}
