#ifndef HR_GO_NET_PREPARED_H
#define HR_GO_NET_PREPARED_H

#include "go/net/layers.h"

struct hr_go_prepared {
    const hr_go_network *network;
    int size;
    hr_go_layer *layers;
    hr_arena arena;
};

#endif
