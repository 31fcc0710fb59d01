#include "run/load.h"

#include <math.h>

void hr_load_add(hr_load_sums *sums, hr_load load, double weight) {
    sums->sum.busy += weight * load.busy;
    sums->sum.generating += weight * load.generating;
    sums->sum.waiting += weight * load.waiting;
    sums->sum.held += weight * load.held;
    sums->sum.full += weight * load.full;
    sums->weight += weight;
}

hr_load hr_load_mean(const hr_load_sums *sums) {
    hr_load_sums mean = {0};
    hr_load_add(&mean, sums->sum, sums->weight > 0 ? 1 / sums->weight : 0);
    return mean.sum;
}

json_t *hr_load_figure(double value) {
    return hr_json_number(round(1000 * value) / 1000);
}

json_t *hr_load_describe(hr_load load) {
    return json_pack("{so so so so so}", "busy", hr_load_figure(load.busy), "generating",
                     hr_load_figure(load.generating), "waiting", hr_load_figure(load.waiting),
                     "held", hr_load_figure(load.held), "full", hr_load_figure(load.full));
}
