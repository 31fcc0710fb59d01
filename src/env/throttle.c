#include "env/throttle.h"

#include "base/clock.h"
#include "base/log.h"

#include <math.h>

bool hr_throttle_admit(hr_throttle *throttle) {
    double now = hr_now();
    throttle->spent = fmax(0, throttle->spent - (now - throttle->checked_at));
    throttle->checked_at = now;
    // After a flood, wait until there is room for a passage long enough to make sense.
    double room_needed = throttle->dropped ? throttle->burst / 2 : 1;
    if (throttle->spent + room_needed > throttle->burst) {
        throttle->dropped++;
        return false;
    }
    throttle->spent++;
    hr_throttle_flush(throttle);
    return true;
}

void hr_throttle_flush(hr_throttle *throttle) {
    if (throttle->dropped)
        hr_log("env: %s not shown: %zu", throttle->what, throttle->dropped);
    throttle->dropped = 0;
}
