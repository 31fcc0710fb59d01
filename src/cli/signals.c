#include "cli/signals.h"

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>

atomic_bool hr_stop_asked;

static void ask_to_stop(int signal_number) {
    (void)signal_number;
    atomic_store(&hr_stop_asked, true);
}

void hr_catch_stop_signals(void) {
    struct sigaction action = {.sa_handler = ask_to_stop, .sa_flags = SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    // `train 2>&1 | tee log` loses its reader to the same Ctrl-C, before the checkpoint is written.
    signal(SIGPIPE, SIG_IGN);
}
