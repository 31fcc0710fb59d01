#include "base/log.h"
#include "cli/commands.h"
#include "kernel/kernel.h"

#include <signal.h>
#include <stdio.h>

static const hr_command *const commands[] = {
    &hr_train_command,    &hr_env_check_command,    &hr_audit_command,   &hr_eval_command,
    &hr_status_command,   &hr_episodes_command,     &hr_export_command,  &hr_generate_command,
    &hr_chat_command,     &hr_serve_command,        &hr_score_command,   &hr_tokenize_command,
    &hr_convert_command,  &hr_inspect_command,      &hr_bench_command,   &hr_config_command,
    &hr_go_gtp_command,   &hr_go_positions_command, &hr_go_eval_command, &hr_go_bench_command,
    &hr_go_match_command,
};

static void print_overview(FILE *to) {
    fprintf(to, "Headrace: reinforcement learning for agents, on CPUs.\n\n"
                "Usage: headrace COMMAND [options]\n\n");
    for (size_t i = 0; i < HR_COUNT(commands); i++)
        fprintf(to, "  %-10s %s\n", commands[i]->name, commands[i]->summary);
    fprintf(to, "\nEach command has --help. Example:\n  headrace train examples/calculator.yaml\n");
}

static bool asks_for_help(const char *word) {
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static bool run(const char *name, int argc, const char **argv, hr_error *err) {
    for (size_t i = 0; i < HR_COUNT(commands); i++) {
        const char *full = commands[i]->name, *rest = strchrnul(full, ' ');
        if (strlen(name) != (size_t)(rest - full) || strncmp(full, name, strlen(name)) != 0)
            continue;
        if (*rest && argc > 0 && strcmp(argv[0], rest + 1) == 0) {
            argc--;
            argv++;
        } else if (i + 1 < HR_COUNT(commands) &&
                   strncmp(commands[i + 1]->name, full, strlen(name) + 1) == 0) {
            continue; // commands with the same first word stand together
        } else if (*rest && !(argc > 0 && asks_for_help(argv[0]))) {
            return hr_reject(err, "the command is `headrace %s %s`", full, commands[i]->subject);
        }
        hr_args args;
        bool help;
        if (!hr_args_parse(commands[i], argc, argv, &args, &help, err))
            return false;
        if (help)
            hr_command_print_help(commands[i]);
        return help || (hr_kernels_init(err) && commands[i]->run(&args, err));
    }
    return hr_reject(err, "unknown command '%s'; `headrace --help` lists them", name);
}

int main(int argc, char **argv) {
    if (argc < 2) {
        print_overview(stderr);
        return HR_BAD_INPUT;
    }
    if (asks_for_help(argv[1]) || strcmp(argv[1], "help") == 0) {
        print_overview(stdout);
        return HR_OK;
    }
    if (strcmp(argv[1], "--version") == 0) {
        printf("headrace %s\n", HR_VERSION);
        return HR_OK;
    }
    signal(SIGXFSZ, SIG_IGN); // so that a limit on file size is an error like a full disk
    hr_error err = {0};
    bool ok = run(argv[1], argc - 2, (const char **)argv + 2, &err) &&
              (fflush(stdout) == 0 || hr_fail_errno(&err, "cannot write the output"));
    hr_log_status("");
    if (!ok)
        hr_log("error: %s", err.message);
    return ok ? HR_OK : (int)err.status;
}
