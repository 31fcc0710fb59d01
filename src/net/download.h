// One file from a server: resumed when cut, checked, and only then given its name.
#ifndef HR_NET_DOWNLOAD_H
#define HR_NET_DOWNLOAD_H

#include "net/http.h"

typedef struct {
    const char *url, *token;
    long patience;      // seconds of silence to put up with
    const char *label;  // names the file in the progress bar
    int64_t size;       // -1 if unknown, and then nothing is resumed
    const char *sha256; // in hexadecimal, or NULL
} hr_download;

// The bytes gather in PATH.incomplete, from which a later call carries on.
// The caller sees to it that one process at a time downloads to a path.
bool hr_download_to(hr_http *http, const hr_download *download, const char *path, hr_error *err);

#endif
