// A flat buffer that is split over the ranks. It is cut into stripes, and each rank holds one block
// of every stripe, so that any stretch of it, such as a layer, is spread evenly.
#ifndef HR_COMM_STRIPES_H
#define HR_COMM_STRIPES_H

#include "comm/comm.h"

// All in bytes.
typedef struct {
    hr_comm *comm;
    size_t block, stripe;
    size_t held;    // by each rank, with padding
    size_t scratch; // for hr_stripes_add
} hr_stripes;

hr_stripes hr_stripes_of(hr_comm *comm, size_t size);

// The whole stripes around a stretch, which begins `skip` bytes into them.
typedef struct {
    size_t offset, size, skip;
} hr_cover;

hr_cover hr_stripes_cover(const hr_stripes *stripes, size_t offset, size_t size);

// Copies this rank's part of a stretch into `held`. It is no collective.
void hr_stripes_keep(const hr_stripes *stripes, void *held, size_t offset, const void *bytes,
                     size_t size);
// Starts to fill `whole`, of the cover's size, from what the ranks hold.
hr_ticket hr_stripes_gather(const hr_stripes *stripes, const void *held, hr_cover cover,
                            void *whole);
// Starts to add the floats of every rank's `whole` to what the ranks hold, and then zeroes it.
hr_ticket hr_stripes_add(const hr_stripes *stripes, void *held, hr_cover cover, void *whole,
                         void *scratch);

#endif
