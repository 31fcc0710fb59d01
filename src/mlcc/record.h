// The one value of a job's BPF map, which its sockets share and `mlcc status` reads.
#ifndef HR_MLCC_RECORD_H
#define HR_MLCC_RECORD_H

#include "mlcc/rhythm.h"

// The map's name has the version of this layout, so that releases leave each other's jobs alone.
#define HR_MLCC_MAP hr_mlcc_job_v1
// The loader overwrites this in the object, as each job needs a name of its own.
#define HR_MLCC_UNNAMED "mlcc_unnamed___"

typedef enum { HR_MLCC_RENO, HR_MLCC_CUBIC } hr_mlcc_base;

enum { HR_ALGORITHM_NAME = 16, HR_MLCC_LABEL = 120 };

typedef struct {
    hr_rhythm rhythm;
    uint64_t last_ack_ns;
    uint64_t sockets, refused_sockets; // so far
    char algorithm[HR_ALGORITHM_NAME], label[HR_MLCC_LABEL];
    uint32_t base, pid;
    uint32_t algorithm_id, link_id; // the link ends with the job's owner, but not the algorithm
} hr_mlcc_record;

#endif
