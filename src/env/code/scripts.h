// The text of the Python files in inside/, built into the program.
#ifndef HR_ENV_CODE_SCRIPTS_H
#define HR_ENV_CODE_SCRIPTS_H

extern const char hr_sandbox_judge[], hr_sandbox_remote[], hr_sandbox_solution[],
    hr_sandbox_suite[], hr_sandbox_supervisor[], hr_sandbox_survey[], hr_sandbox_values[];

#endif
