#include "base/log.h"
#include "base/size.h"
#include "cli/commands.h"
#include "mlcc/command.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

static bool read_options(const hr_args *args, hr_mlcc_options *options, hr_error *err) {
    const char *base = hr_args_text(args, "base"), *size = hr_args_text(args, "size");
    double gap_ms = 0;
    options->base = base && strcmp(base, "cubic") == 0 ? HR_MLCC_CUBIC : HR_MLCC_RENO;
    if (base && strcmp(base, hr_mlcc_base_names[options->base]) != 0)
        return hr_reject(err, "--base is '%s', but must be reno or cubic", base);
    if (size &&
        (!hr_parse_size(size, &options->bytes) || options->bytes > INT64_MAX / (4L * HR_MLCC_ONE)))
        return hr_reject(err, "--size is '%s', but must be a size such as 270MB, or auto", size);
    bool ok = hr_args_real(args, "gap", 1, 3.6e6, &gap_ms, err);
    options->gap_s = gap_ms / 1e3;
    return ok;
}

// Each rank under a launcher has the same to say.
static bool is_first_on_its_host(void) {
    static const char *const variables[] = {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",
                                            "LOCAL_RANK", "SLURM_LOCALID"};
    for (size_t i = 0; i < HR_COUNT(variables); i++) {
        const char *rank = getenv(variables[i]);
        if (rank)
            return strcmp(rank, "0") == 0;
    }
    return true;
}

static bool open_job(hr_mlcc_job **job, const hr_args *args, hr_mlcc_options options,
                     hr_error *err) {
    hr_buf words = {0};
    for (const char *const *word = args->command_words; *word; word++)
        hr_buf_printf(&words, "%s%s", words.size ? " " : "", *word);
    options.label = hr_args_text(args, "name") ? hr_args_text(args, "name") : hr_buf_text(&words);
    bool ok = hr_mlcc_open(job, &options, err);
    hr_buf_free(&words);
    if (ok || hr_args_text(args, "require"))
        return ok;
    if (is_first_on_its_host())
        hr_log("warning: going on over plain TCP: %s", err->message);
    return true;
}

static void end_as(int status) {
    if (WIFEXITED(status))
        exit(WEXITSTATUS(status));
    sigset_t fatal;
    sigemptyset(&fatal);
    sigaddset(&fatal, WTERMSIG(status));
    setrlimit(RLIMIT_CORE, &(struct rlimit){0}); // the program's core is the one to keep
    signal(WTERMSIG(status), SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    raise(WTERMSIG(status));
    exit(128 + WTERMSIG(status));
}

static bool run(const hr_args *args, hr_error *err) {
    const char *user_name = hr_args_text(args, "user");
    const struct passwd *user = NULL;
    hr_mlcc_options options = {0};
    hr_mlcc_job *job = NULL;
    int status;
    bool ok = read_options(args, &options, err) &&
              (!user_name || hr_mlcc_find_user(user_name, &user, err)) &&
              open_job(&job, args, options, err) &&
              hr_mlcc_supervise(job, user, args->command_words, &status, err);
    hr_mlcc_close(job);
    if (ok)
        end_as(status);
    return ok;
}

const hr_command hr_mlcc_run_command = {
    .name = "mlcc run",
    .subject = "COMMAND",
    .summary = "Run any program as one job that takes turns on a shared link",
    .details =
        "Its TCP sockets, and no others, get MLCC. Signals go on to it, and its exit status is\n"
        "this one's. It needs root; without, the program runs over plain TCP after a warning.",
    .example = "sudo -E headrace mlcc run --user $USER -- python3 train.py",
    .takes_command = true,
    .flags = {{"user", "NAME", "run the program as this user"},
              {"base", "NAME", "reno or cubic (default: reno)"},
              {"size", "SIZE", "the bytes that it sends in an iteration (default: learned)"},
              {"gap", "MS", "the shortest pause that ends an iteration (default: learned)"},
              {"name", "TEXT", "for `mlcc status` (default: the command)"},
              {"require", NULL, "fail rather than go on over plain TCP"}},
    .run = run,
};
