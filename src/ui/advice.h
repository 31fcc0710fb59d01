// What holds a run back, in the terms of `headrace audit`.
#ifndef HR_UI_ADVICE_H
#define HR_UI_ADVICE_H

#include "ui/runs.h"

// The caller owns *advice. `measured` is judged from the run's timeline: its last minute or more
// while it runs, and afterwards the whole. `audit` is what `audit --save` left. Each is null if
// there is none.
bool hr_advise(hr_shown_run *run, json_t **advice, hr_error *err);

#endif
