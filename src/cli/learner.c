#include "cli/commands.h"
#include "cli/training.h"

static bool run(const hr_args *args, hr_error *err) {
    return hr_run_training(args, true, err);
}

const hr_command hr_learner_command = {
    .name = "learner",
    .subject = "CONFIG",
    .summary = "Run only the learner, or stand by for it",
    .details =
        "Trains on what `headrace actor` puts in the store; a supervised task needs no actor.\n"
        "A second one on the same run folder stands by, and takes over from the last\n"
        "checkpoint when the first one's lease ends. Under mpirun the ranks share each step.",
    .example = "headrace learner examples/calculator.yaml store=redis://localhost",
    .takes_overrides = true,
    .flags = HR_TRAINING_FLAGS,
    .run = run,
};
