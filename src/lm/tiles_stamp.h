// Remembers, in the user's cache folder, that a file's checksums were right, so that a start need
// not read it all. Any write changes the file's change time, which no user can set back.
#ifndef HR_LM_TILES_STAMP_H
#define HR_LM_TILES_STAMP_H

#include <stdbool.h>
#include <stdint.h>

// A file as it is now. {0} if that is not known, and such a stamp is never recorded.
typedef struct {
    uint64_t version, device, inode, size;
    int64_t modified_ns, changed_ns;
    char boot[40]; // a restart reads the disk anew, and may number its devices anew
} hr_stamp;

hr_stamp hr_stamp_take(const char *path);
// Whether the file still has this stamp, and was found sound with it.
bool hr_stamp_is_trusted(const hr_stamp *stamp, const char *path);

// Call it before checking the file. True if any later write is sure to change the stamp, for which
// it may wait a moment.
bool hr_stamp_settle(const hr_stamp *stamp, const char *path);
// After a settled file was found sound. A failure is only a warning.
void hr_stamp_record(const hr_stamp *stamp, const char *path);
void hr_stamp_forget(const hr_stamp *stamp);

#endif
