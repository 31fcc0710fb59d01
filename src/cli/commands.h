// One small file defines each.
#ifndef HR_CLI_COMMANDS_H
#define HR_CLI_COMMANDS_H

#include "cli/cli.h"

extern const hr_command hr_generate_command, hr_score_command, hr_tokenize_command;
extern const hr_command hr_bench_command;

#endif
