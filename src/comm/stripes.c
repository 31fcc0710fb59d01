#include "comm/stripes.h"

#include "comm/comm_state.h"

#include <string.h>

// With so many stripes, those at the two ends of a layer add little to it.
enum { STRIPES = 1024, PAGE = 4096, MOST_BLOCK = 4 << 20, BYTES_AT_ONCE = 4 << 20 };

static size_t within(size_t value, size_t least, size_t most) {
    return value < least ? least : value > most ? most : value;
}

hr_stripes hr_stripes_of(hr_comm *comm, size_t size) {
    size_t ranks = (size_t)hr_comm_count(comm);
    size_t block = within(size / STRIPES / ranks / PAGE * PAGE, PAGE, MOST_BLOCK);
    size_t stripe = block * ranks;
    return (hr_stripes){comm, block, stripe, (size + stripe - 1) / stripe * block,
                        within(BYTES_AT_ONCE / stripe, 1, HR_MPI_TRANSFERS) * stripe};
}

hr_cover hr_stripes_cover(const hr_stripes *stripes, size_t offset, size_t size) {
    size_t stripe = stripes->stripe, skip = offset % stripe;
    return (hr_cover){offset - skip, size ? (skip + size + stripe - 1) / stripe * stripe : 0, skip};
}

void hr_stripes_keep(const hr_stripes *stripes, void *held, size_t offset, const void *bytes,
                     size_t size) {
    size_t end = offset + size, own = (size_t)hr_comm_rank(stripes->comm) * stripes->block;
    for (size_t index = offset / stripes->stripe; index * stripes->stripe < end; index++) {
        size_t start = index * stripes->stripe + own;
        size_t from = within(start, offset, end), to = within(start + stripes->block, offset, end);
        if (from < to)
            memcpy((uint8_t *)held + index * stripes->block + (from - start),
                   (const uint8_t *)bytes + (from - offset), to - from);
    }
}

static hr_ticket start(const hr_stripes *stripes, hr_mpi_kind kind, void *held, hr_cover cover,
                       void *whole, void *scratch) {
    if (cover.size == 0)
        return 0;
    uint8_t *first = (uint8_t *)held + cover.offset / stripes->stripe * stripes->block;
    return hr_comm_start(stripes->comm,
                         (hr_operation){kind, whole, first, scratch, cover.size, stripes->stripe,
                                        (int)(stripes->scratch / stripes->stripe)});
}

hr_ticket hr_stripes_gather(const hr_stripes *stripes, const void *held, hr_cover cover,
                            void *whole) {
    return start(stripes, HR_MPI_GATHER, (void *)held, cover, whole, NULL);
}

hr_ticket hr_stripes_add(const hr_stripes *stripes, void *held, hr_cover cover, void *whole,
                         void *scratch) {
    return start(stripes, HR_MPI_TRANSPOSE, held, cover, whole, scratch);
}
