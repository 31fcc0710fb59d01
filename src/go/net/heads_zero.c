// AlphaGo Zero's heads. Each narrows the tower to a plane or two, which dense layers read whole.
#include "go/net/flow.h"

// From the pointwise `layer` to the input of the next, a plane after another.
static void narrow_forward(const hr_go_heads *heads, int layer) {
    hr_go_head_forward(heads, layer, heads->rows, heads->trunk, true);
    int points = heads->flow->points, width = hr_go_padded(heads->layers[layer + 1].in);
    for (int board = 0; board < heads->boards; board++) {
        const float *planes = heads->stages[layer].out + (size_t)board * points * HR_PANEL;
        float *flat = heads->stages[layer + 1].in + board * width;
        for (int plane = 0; plane < heads->layers[layer].out; plane++)
            for (int point = 0; point < points; point++)
                *flat++ = planes[point * HR_PANEL + plane];
    }
}

static void narrow_backward(const hr_go_heads *heads, int layer, float *d_trunk, bool accumulate) {
    int points = heads->flow->points, width = hr_go_padded(heads->layers[layer + 1].in);
    for (int board = 0; board < heads->boards; board++) {
        float *d_planes = heads->stages[layer].d_out + (size_t)board * points * HR_PANEL;
        const float *d_flat = heads->stages[layer + 1].d_in + board * width;
        for (int plane = 0; plane < heads->layers[layer].out; plane++)
            for (int point = 0; point < points; point++)
                d_planes[point * HR_PANEL + plane] = *d_flat++;
    }
    hr_go_head_backward(heads, layer, heads->rows, d_trunk, heads->trunk, true, accumulate);
}

static float value_sign(const hr_go_flow *flow, const hr_go_slot *slot) {
    return flow->shape->value_for_black && !slot->black_to_move ? -1 : 1;
}

void hr_go_zero_heads_forward(const hr_go_heads *heads) {
    const hr_go_flow *flow = heads->flow;
    const hr_go_stage *stages = heads->stages;
    int boards = heads->boards, moves = flow->points + 1;
    narrow_forward(heads, HR_ZERO_POLICY_PLANES);
    hr_go_head_forward(heads, HR_ZERO_POLICY, boards, stages[HR_ZERO_POLICY].in, false);
    narrow_forward(heads, HR_ZERO_VALUE_PLANE);
    hr_go_head_forward(heads, HR_ZERO_HIDDEN, boards, stages[HR_ZERO_HIDDEN].in, true);
    hr_go_head_forward(heads, HR_ZERO_VALUE, boards, stages[HR_ZERO_HIDDEN].out, false);
    for (int board = 0; board < boards; board++) {
        hr_go_slot *slot = &flow->slots[board];
        const float *policy = stages[HR_ZERO_POLICY].out + board * hr_go_padded(moves);
        for (int move = 0; move < moves; move++)
            slot->logits.policy[move] = policy[slot->turned[move]];
        slot->logits.value = value_sign(flow, slot) * stages[HR_ZERO_VALUE].out[board * HR_PANEL];
    }
}

void hr_go_zero_heads_backward(const hr_go_heads *heads, float *d_trunk) {
    const hr_go_flow *flow = heads->flow;
    const hr_go_stage *policy = &heads->stages[HR_ZERO_POLICY];
    const hr_go_stage *hidden = &heads->stages[HR_ZERO_HIDDEN];
    int boards = heads->boards, moves = flow->points + 1;
    for (int board = 0; board < boards; board++) {
        const hr_go_slot *slot = &flow->slots[board];
        float *d_policy = policy->d_out + board * hr_go_padded(moves);
        for (int move = 0; move < moves; move++)
            d_policy[slot->turned[move]] = slot->logits.policy[move];
        heads->stages[HR_ZERO_VALUE].d_out[board * HR_PANEL] =
            value_sign(flow, slot) * slot->logits.value;
    }
    hr_go_head_backward(heads, HR_ZERO_VALUE, boards, hidden->d_out, hidden->out, false, false);
    hr_go_head_backward(heads, HR_ZERO_HIDDEN, boards, hidden->d_in, hidden->in, true, false);
    narrow_backward(heads, HR_ZERO_VALUE_PLANE, d_trunk, false);
    hr_go_head_backward(heads, HR_ZERO_POLICY, boards, policy->d_in, policy->in, false, false);
    narrow_backward(heads, HR_ZERO_POLICY_PLANES, d_trunk, true);
}
