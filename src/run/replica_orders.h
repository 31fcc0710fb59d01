// What the leader broadcasts to its followers, and how that is packed. Ranks run one build on one
// kind of processor, so structs travel as they are.
#ifndef HR_RUN_REPLICA_ORDERS_H
#define HR_RUN_REPLICA_ORDERS_H

#include "run/replica.h"

typedef enum {
    HR_ORDER_MEET,
    HR_ORDER_LOAD,
    HR_ORDER_ALIGN,
    HR_ORDER_UPDATE,
    HR_ORDER_FETCH,
    HR_ORDER_STORE,
    HR_ORDER_LEAVE
} hr_order_kind;

typedef struct {
    hr_order_kind kind;
    int index;           // the update; or which buffer: 0 for the parameters, and then the moments
    size_t offset, size; // of a stretch of that buffer
    double rate;
    size_t message_size; // of the bytes that follow
} hr_order;

// With `message`, which may be NULL.
bool hr_order_give(hr_comm *comm, hr_order order, const hr_buf *message, hr_error *err);
// Leaves the last message in place if the order has none.
bool hr_order_take(hr_comm *comm, hr_order *order, hr_buf *message, hr_error *err);

// These use replica->message. A queue's groups are sent only with the first update.
void hr_order_pack_batch(hr_replica *replica, const hr_update *update);
hr_update hr_order_unpack_batch(hr_replica *replica, const hr_order *order);
// What must be the same on all ranks.
bool hr_order_pack_terms(hr_replica *replica, hr_error *err);
bool hr_order_check_terms(hr_replica *replica, hr_error *err);

#endif
