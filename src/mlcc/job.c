#include "mlcc/job.h"

#include "mlcc/cgroup.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

const char *const hr_mlcc_base_names[] = {[HR_MLCC_RENO] = "reno", [HR_MLCC_CUBIC] = "cubic", NULL};

static const char cgroup_prefix[] = "headrace-mlcc-";

struct hr_mlcc_job {
    hr_mlcc_record record;
    hr_programs *programs;
    hr_path home, cgroup;
    pid_t janitor;
    int lifeline; // the janitor waits for it to close
};

// What was left by jobs that were killed together with their janitors.
static void sweep(const char *home) {
    hr_error ignored;
    hr_programs_survey(NULL, NULL, &ignored);
    DIR *entries = opendir(home);
    size_t length = strlen(cgroup_prefix);
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        if (strncmp(entry->d_name, cgroup_prefix, length) == 0 &&
            hr_programs_are_ownerless((uint32_t)strtoul(entry->d_name + length, NULL, 10)))
            hr_cgroup_remove(hr_path_join(home, entry->d_name).text);
    if (entries)
        closedir(entries);
}

static void clean_up(const hr_mlcc_job *job, int algorithm) {
    hr_programs_unregister(algorithm);
    hr_cgroup_remove(job->cgroup.text);
}

// It keeps no file of its parent, for which a launcher would wait, and gets no signal of its group.
static void be_janitor(const hr_mlcc_job *job, int lifeline) {
    enum { LIFELINE, ALGORITHM, FIRST_UNUSED };
    setsid();
    prctl(PR_SET_NAME, "mlcc-janitor");
    int algorithm = fcntl(hr_programs_algorithm(job->programs), F_DUPFD, FIRST_UNUSED);
    dup2(lifeline, LIFELINE);
    dup2(algorithm, ALGORITHM);
    closefrom(FIRST_UNUSED);
    int group = 0;
    while (read(LIFELINE, &group, sizeof group) > 0) {
    }
    if (group > 0)
        kill(-group, SIGKILL);
    clean_up(job, ALGORITHM);
    _exit(0);
}

static bool start_janitor(hr_mlcc_job *job, hr_error *err) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return hr_fail_errno(err, "cannot make a pipe");
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    job->janitor = fork();
    if (job->janitor == 0)
        be_janitor(job, ends[0]);
    bool ok = job->janitor > 0 || hr_fail_errno(err, "cannot start a process");
    sigprocmask(SIG_SETMASK, &before, NULL);
    close(ends[0]);
    job->lifeline = ends[1];
    return ok;
}

// Below its own, so that the limits on this process still hold.
static bool set_up(hr_mlcc_job *job, hr_error *err) {
    if (!hr_programs_load(&job->programs, &job->record, err) || !hr_cgroup_own(&job->home, err))
        return false;
    sweep(job->home.text);
    job->cgroup =
        hr_path_format("%s/%s%u", job->home.text, cgroup_prefix, hr_programs_id(job->programs));
    if (!start_janitor(job, err))
        return false;
    if (mkdir(job->cgroup.text, 0755) != 0)
        return hr_fail(err,
                       "MLCC cannot make the cgroup %s (%s); run it as root, and a container with "
                       "--privileged",
                       job->cgroup.text, strerror(errno));
    return hr_programs_attach(job->programs, job->cgroup.text, err);
}

bool hr_mlcc_open(hr_mlcc_job **out, const hr_mlcc_options *options, hr_error *err) {
    hr_mlcc_job *job = calloc(1, sizeof *job);
    *out = NULL;
    if (!job)
        return hr_no_memory(err);
    job->lifeline = -1;
    job->record = (hr_mlcc_record){.rhythm = {.given_bytes = (uint64_t)options->bytes,
                                              .given_gap_ns = (uint64_t)(options->gap_s * 1e9)},
                                   .base = options->base,
                                   .pid = (uint32_t)getpid()};
    snprintf(job->record.label, sizeof job->record.label, "%s", options->label);
    if (!set_up(job, err)) {
        hr_mlcc_close(job);
        return false;
    }
    *out = job;
    return true;
}

bool hr_mlcc_enter(const hr_mlcc_job *job, hr_error *err) {
    return hr_cgroup_enter(job->cgroup.text, err);
}

bool hr_mlcc_leave(const hr_mlcc_job *job, hr_error *err) {
    return hr_cgroup_enter(job->home.text, err);
}

void hr_mlcc_die_with(const hr_mlcc_job *job, int group) {
    hr_write_all(job->lifeline, &group, sizeof group);
}

const char *hr_mlcc_algorithm(const hr_mlcc_job *job) {
    return job->record.algorithm;
}

void hr_mlcc_close(hr_mlcc_job *job) {
    if (!job)
        return;
    if (job->janitor > 0) {
        clean_up(job, hr_programs_algorithm(job->programs));
        kill(job->janitor, SIGKILL);
        waitpid(job->janitor, NULL, 0);
    }
    if (job->lifeline >= 0)
        close(job->lifeline);
    hr_programs_close(job->programs);
    free(job);
}
