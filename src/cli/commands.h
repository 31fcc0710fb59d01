// One small file defines each.
#ifndef HR_CLI_COMMANDS_H
#define HR_CLI_COMMANDS_H

#include "cli/cli.h"

extern const hr_command hr_train_command, hr_eval_command, hr_status_command, hr_episodes_command,
    hr_export_command, hr_generate_command, hr_score_command, hr_tokenize_command, hr_bench_command;
extern const hr_command hr_convert_command, hr_inspect_command, hr_chat_command, hr_serve_command,
    hr_audit_command, hr_env_check_command;

extern const hr_command hr_config_command;
extern const hr_command hr_actor_command;
extern const hr_command hr_learner_command;
extern const hr_command hr_go_gtp_command;
extern const hr_command hr_go_positions_command;
extern const hr_command hr_go_bench_command;
extern const hr_command hr_go_eval_command;
extern const hr_command hr_go_match_command;
extern const hr_command hr_mlcc_run_command, hr_mlcc_status_command, hr_mlcc_lab_command,
    hr_mlcc_sim_command;
extern const hr_command hr_ui_command, hr_init_command, hr_completion_command, hr_manual_command;

// Ends in NULL. The help, the manual page and completion are all made from it.
extern const hr_command *const hr_commands[];

// Answers a shell's script of `headrace completion`. The last word is the one being typed.
bool hr_complete(int count, const char **words, hr_error *err);

#endif
