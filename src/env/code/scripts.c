#include "env/code/scripts.h"

#define EMBED(name)                                                                                \
    __asm__(".pushsection .rodata\n"                                                               \
            ".globl hr_" #name "\n"                                                                \
            ".hidden hr_" #name "\n"                                                               \
            "hr_" #name ":\n"                                                                      \
            ".incbin \"" HR_SANDBOX_FOLDER "/" #name ".py\"\n"                                     \
            ".byte 0\n"                                                                            \
            ".popsection")

EMBED(sandbox_judge);
EMBED(sandbox_remote);
EMBED(sandbox_solution);
EMBED(sandbox_suite);
EMBED(sandbox_supervisor);
EMBED(sandbox_survey);
EMBED(sandbox_values);
