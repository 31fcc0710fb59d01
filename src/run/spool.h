// Finished groups that the store has not taken yet, as a file each in a folder of their run. Any
// number of actors may share it, and any of them may deliver any entry: a second delivery changes
// nothing. What the disk refuses stays in memory.
#ifndef HR_RUN_SPOOL_H
#define HR_RUN_SPOOL_H

#include "base/file.h"
#include "store/store.h"

typedef struct {
    hr_path folder;
    char run[17];
    uint64_t worker;
    hr_buf *unsaved; // entries, as their files would be
    size_t unsaved_count, unsaved_capacity;
    bool told_of_disk;
} hr_spool;

// Touches no file.
void hr_spool_open(hr_spool *spool, const char *parent, const char *run_id, uint64_t worker);
void hr_spool_close(hr_spool *spool);

// Sets *saved if the group is on disk, synced. Fails only for lack of memory.
bool hr_spool_keep(hr_spool *spool, const hr_group_header *header, const hr_buf *record,
                   bool *saved, hr_error *err);
// Tries the disk again for what is in memory.
void hr_spool_save(hr_spool *spool);
// The entries on disk.
size_t hr_spool_count(const hr_spool *spool);

// After a failure the entry stays, unless it sets *hopeless.
typedef bool hr_spool_taker(void *context, const hr_group_header *header, const void *record,
                            size_t size, bool *hopeless, hr_error *err);
// Gives each entry to `take`, and then removes it. One that is damaged or hopeless is set aside.
// One of a later format stays, and fails the call.
bool hr_spool_drain(hr_spool *spool, hr_spool_taker *take, void *context, hr_error *err);

#endif
