// The dashboard's server: the files of web/, the routes that they call, and /metrics.
#ifndef HR_UI_UI_H
#define HR_UI_UI_H

#include "net/listener.h"
#include "ui/runs.h"

// Until `stop` is set. With a token, every route that tells of a run needs it. Without, only
// loopback is served.
bool hr_ui_serve(hr_shown_runs *runs, hr_listener *listener, const char *token,
                 const atomic_bool *stop, hr_error *err);

#endif
