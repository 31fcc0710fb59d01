#include "base/log.h"
#include "cli/commands.h"
#include "kernel/kernel.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

const hr_command *const hr_commands[] = {
    &hr_init_command,      &hr_train_command,        &hr_learner_command,     &hr_actor_command,
    &hr_env_check_command, &hr_audit_command,        &hr_eval_command,        &hr_status_command,
    &hr_episodes_command,  &hr_ui_command,           &hr_export_command,      &hr_generate_command,
    &hr_chat_command,      &hr_serve_command,        &hr_score_command,       &hr_tokenize_command,
    &hr_convert_command,   &hr_inspect_command,      &hr_bench_command,       &hr_config_command,
    &hr_go_gtp_command,    &hr_go_positions_command, &hr_go_eval_command,     &hr_go_bench_command,
    &hr_go_match_command,  &hr_mlcc_run_command,     &hr_mlcc_status_command, &hr_mlcc_lab_command,
    &hr_mlcc_sim_command,  &hr_completion_command,   &hr_manual_command,      NULL,
};

// `first_word` is NULL for all of them.
static void list_commands(FILE *to, const char *first_word) {
    for (size_t i = 0; hr_commands[i]; i++)
        if (!first_word || hr_command_name_after(hr_commands[i], first_word))
            fprintf(to, "  %-13s %s\n", hr_commands[i]->name, hr_commands[i]->summary);
}

static void print_overview(FILE *to) {
    fprintf(to, "Headrace: reinforcement learning for agents, on CPUs.\n\n"
                "Usage: headrace COMMAND [options]\n\n");
    list_commands(to, NULL);
    fprintf(
        to,
        "\nEach command has --help. To begin:\n  headrace init\n  headrace train starter.yaml\n");
}

static bool asks_for_help(const char *word) {
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static bool run_command(const hr_command *command, int argc, const char **argv, hr_error *err) {
    hr_args args;
    bool help;
    if (!hr_args_parse(command, argc, argv, &args, &help, err))
        return false;
    if (help)
        hr_command_print_help(command);
    return help || (hr_kernels_init(err) && command->run(&args, err));
}

static bool run(const char *name, int argc, const char **argv, hr_error *err) {
    if (strcmp(name, "__complete") == 0) // its words are not parsed, as they are unfinished
        return hr_complete(argc, argv, err);
    const hr_command *near = NULL;
    int near_count = 0;
    for (size_t i = 0; hr_commands[i]; i++) {
        const char *rest = hr_command_name_after(hr_commands[i], name);
        if (!rest)
            continue;
        if (!*rest)
            return run_command(hr_commands[i], argc, argv, err);
        if (argc > 0 && strcmp(argv[0], rest) == 0)
            return run_command(hr_commands[i], argc - 1, argv + 1, err);
        near = hr_commands[i];
        near_count++;
    }
    bool help = argc > 0 && asks_for_help(argv[0]);
    if (!near)
        return hr_reject(err, "unknown command '%s'; `headrace --help` lists them", name);
    if (near_count == 1)
        return help ? run_command(near, argc, argv, err)
                    : hr_reject(err, "the command is `headrace %s %s`", near->name, near->subject);
    list_commands(help ? stdout : stderr, name);
    if (help)
        printf("\nEach has --help. Example:\n  %s\n", near->example);
    return help || hr_reject(err, "`headrace %s` needs one of the commands above", name);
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
    if (!ok && err.message[0]) // or another rank has printed it
        hr_log("error: %s", err.message);
    return ok ? HR_OK : (int)err.status;
}
