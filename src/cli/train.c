#include "cli/commands.h"
#include "cli/training.h"

static bool run(const hr_args *args, hr_error *err) {
    return hr_run_training(args, false, err);
}

const hr_command hr_train_command = {
    .name = "train",
    .subject = "CONFIG",
    .summary = "Train a model, or resume its run",
    .details = "Ctrl-C stops with a checkpoint, and the same command carries on from there.\n"
               "Raising learn.steps carries a finished run on.\n"
               "eval.every=N evaluates as it goes, and keeps the best checkpoint.",
    .example = "headrace train examples/calculator.yaml seed=2 run=runs/second",
    .takes_overrides = true,
    .flags = HR_TRAINING_FLAGS,
    .run = run,
};
