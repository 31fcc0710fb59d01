// The heads of `fast`. A summary of each point gives its ownership. Pooled, it gives the value, the
// lead and the passes, and a context that shifts the features from which the moves are chosen.
#include "go/net/flow.h"

enum { VALUE, LEAD, PASS, REPLY_PASS }; // the outputs of HR_FAST_GLOBALS
enum { POLICY, REPLY };                 // and of HR_FAST_MOVES

static hr_go_planes planes_of(const hr_go_heads *heads, int layer) {
    return (hr_go_planes){heads->boards, heads->flow->points, heads->layers[layer].out};
}

// `plane` is one output of a pointwise layer.
static void take_plane(const hr_go_flow *flow, int board, float *out, const float *plane) {
    const uint16_t *turned = flow->slots[board].turned;
    plane += (size_t)board * flow->points * HR_PANEL;
    for (int point = 0; point < flow->points; point++)
        out[point] = plane[turned[point] * HR_PANEL];
}

static void put_plane(const hr_go_flow *flow, int board, float *plane, const float *in) {
    const uint16_t *turned = flow->slots[board].turned;
    plane += (size_t)board * flow->points * HR_PANEL;
    for (int point = 0; point < flow->points; point++)
        plane[turned[point] * HR_PANEL] = in[point];
}

void hr_go_fast_heads_forward(const hr_go_heads *heads, bool whole) {
    const hr_go_flow *flow = heads->flow;
    const hr_go_stage *stages = heads->stages;
    float *summary = stages[HR_FAST_SUMMARY].out, *pooled = stages[HR_FAST_HIDDEN].in;
    float *local = stages[HR_FAST_LOCAL].out;
    int boards = heads->boards, rows = heads->rows;
    hr_go_head_forward(heads, HR_FAST_SUMMARY, rows, heads->trunk, true);
    hr_go_pool_forward(planes_of(heads, HR_FAST_SUMMARY), pooled, summary);
    hr_go_head_forward(heads, HR_FAST_HIDDEN, boards, pooled, true);
    hr_go_head_forward(heads, HR_FAST_GLOBALS, boards, stages[HR_FAST_HIDDEN].out, false);
    if (whole)
        hr_go_head_forward(heads, HR_FAST_OWNERSHIP, rows, summary, false);
    hr_go_head_forward(heads, HR_FAST_CONTEXT, boards, pooled, false);
    hr_go_head_forward(heads, HR_FAST_LOCAL, rows, heads->trunk, false);
    hr_go_shift_forward(planes_of(heads, HR_FAST_LOCAL), local, stages[HR_FAST_CONTEXT].out, true);
    hr_go_head_forward(heads, HR_FAST_MOVES, rows, local, false);
    for (int board = 0; board < boards; board++) {
        hr_go_logits *logits = &flow->slots[board].logits;
        const float *globals = stages[HR_FAST_GLOBALS].out + board * HR_PANEL;
        logits->value = globals[VALUE];
        logits->lead = globals[LEAD];
        logits->policy[flow->points] = globals[PASS];
        take_plane(flow, board, logits->policy, stages[HR_FAST_MOVES].out + POLICY);
        if (!whole)
            continue;
        logits->reply[flow->points] = globals[REPLY_PASS];
        take_plane(flow, board, logits->reply, stages[HR_FAST_MOVES].out + REPLY);
        take_plane(flow, board, logits->ownership, stages[HR_FAST_OWNERSHIP].out);
    }
}

void hr_go_fast_heads_backward(const hr_go_heads *heads, float *d_trunk) {
    const hr_go_flow *flow = heads->flow;
    const hr_go_stage *stages = heads->stages, *summary = &stages[HR_FAST_SUMMARY];
    const hr_go_stage *hidden = &stages[HR_FAST_HIDDEN], *local = &stages[HR_FAST_LOCAL];
    int boards = heads->boards, rows = heads->rows;
    for (int board = 0; board < boards; board++) {
        const hr_go_logits *d_logits = &flow->slots[board].logits;
        float *d_globals = stages[HR_FAST_GLOBALS].d_out + board * HR_PANEL;
        d_globals[VALUE] = d_logits->value;
        d_globals[LEAD] = d_logits->lead;
        d_globals[PASS] = d_logits->policy[flow->points];
        d_globals[REPLY_PASS] = d_logits->reply[flow->points];
        put_plane(flow, board, stages[HR_FAST_MOVES].d_out + POLICY, d_logits->policy);
        put_plane(flow, board, stages[HR_FAST_MOVES].d_out + REPLY, d_logits->reply);
        put_plane(flow, board, stages[HR_FAST_OWNERSHIP].d_out, d_logits->ownership);
    }
    hr_go_head_backward(heads, HR_FAST_MOVES, rows, local->d_out, local->out, false, false);
    hr_go_head_backward(heads, HR_FAST_LOCAL, rows, d_trunk, heads->trunk, true, false);
    hr_go_shift_backward(planes_of(heads, HR_FAST_LOCAL), stages[HR_FAST_CONTEXT].d_out,
                         local->d_out);
    hr_go_head_backward(heads, HR_FAST_CONTEXT, boards, hidden->d_in, hidden->in, false, false);
    hr_go_head_backward(heads, HR_FAST_GLOBALS, boards, hidden->d_out, hidden->out, false, false);
    hr_go_head_backward(heads, HR_FAST_HIDDEN, boards, hidden->d_in, hidden->in, true, true);
    hr_go_pool_backward(planes_of(heads, HR_FAST_SUMMARY), summary->d_out, hidden->d_in,
                        summary->out, hidden->in);
    hr_go_head_backward(heads, HR_FAST_OWNERSHIP, rows, summary->d_out, summary->out, false, true);
    hr_go_head_backward(heads, HR_FAST_SUMMARY, rows, d_trunk, heads->trunk, true, true);
}
