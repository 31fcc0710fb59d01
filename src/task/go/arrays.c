#include "task/go/arrays.h"

#include "go/remote.h"
#include "task/go/samples.h"

bool hr_go_pack(const hr_draw *draws, int64_t count, int size, hr_arrays *arrays, hr_error *err) {
    int points = size * size, moves = points + 1;
    int32_t *planes = hr_arrays_add_integers(arrays, "planes", count, points);
    float *komi = hr_arrays_add_reals(arrays, "komi", count, 1);
    float *policy = hr_arrays_add_reals(arrays, "policy", count, moves);
    float *reply = hr_arrays_add_reals(arrays, "reply", count, moves);
    float *value = hr_arrays_add_reals(arrays, "value", count, 1);
    float *lead = hr_arrays_add_reals(arrays, "lead", count, 1);
    float *ownership = hr_arrays_add_reals(arrays, "ownership", count, points);
    float *weights = hr_arrays_add_reals(arrays, "weights", count, 4);
    arrays->part++;
    if (arrays->failed)
        return hr_no_memory(err);
    // A target without weight is not set.
    for (int64_t i = 0; i < count; i++) {
        hr_go_sample one;
        int symmetry = (int)(draws[i].seed % 8);
        hr_go_sample_expand(&one, draws[i].sample, size);
        komi[i] = hr_go_turn_input(&one.input, size, symmetry, planes + i * points);
        for (int move = 0; move < moves; move++) {
            int turned = hr_go_transform(size, symmetry, move);
            policy[i * moves + turned] = one.policy_weight != 0 ? one.policy[move] : 0;
            reply[i * moves + turned] = one.reply_weight != 0 ? one.reply[move] : 0;
            if (move < points && one.area_weight != 0)
                ownership[i * points + turned] = one.ownership[move];
        }
        value[i] = one.value_weight != 0 ? one.value : 0;
        lead[i] = one.area_weight != 0 ? one.lead : 0;
        memcpy(weights + 4 * i,
               (float[]){one.policy_weight, one.value_weight, one.reply_weight, one.area_weight},
               4 * sizeof(float));
    }
    return true;
}
