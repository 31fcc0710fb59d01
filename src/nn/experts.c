#include "nn/experts.h"

static int up_column(hr_mixture mixture) {
    return hr_round_up(mixture.ffn, HR_PANEL);
}

// Room for any one expert's rows, and for all the experts of one row. Each wave ends with threads
// waiting for one another, so twice the least is measurably faster.
int hr_experts_wave_slots(const hr_experts_plan *plan) {
    return hr_max(plan->rows * hr_min(2, plan->mixture.chosen), plan->mixture.chosen);
}

hr_experts_state hr_experts_take_state(hr_arena *arena, const hr_experts_plan *plan) {
    int slots = plan->training ? plan->rows * plan->mixture.chosen : hr_experts_wave_slots(plan);
    hr_experts_state state = {.routing = hr_routing_take(arena, plan->mixture, plan->rows)};
    state.router_low_rank = hr_view_take(arena, plan->rows, hr_low_rank_width(1, plan->rank));
    state.expanded = hr_view_take(
        arena, slots, hr_max(2 * up_column(plan->mixture), plan->training ? 0 : plan->hidden));
    state.low_rank_in = hr_view_take(arena, slots, hr_low_rank_width(2, plan->rank));
    state.low_rank_out = hr_view_take(arena, slots, hr_low_rank_width(1, plan->rank));
    return state;
}

hr_experts_scratch hr_experts_take_scratch(hr_arena *arena, const hr_experts_plan *plan,
                                           hr_quantized quantized) {
    hr_mixture mixture = plan->mixture;
    int slots = hr_experts_wave_slots(plan);
    hr_experts_scratch scratch = {.wave_slots = slots, .training = plan->training};
    scratch.gathered = hr_view_take(arena, slots, hr_max(plan->hidden, mixture.ffn));
    scratch.activated = plan->training ? hr_view_take(arena, slots, mixture.ffn) : scratch.gathered;
    scratch.quantized = quantized;
    scratch.linears =
        hr_arena_take(arena, mixture.count + HR_GUEST_LINEARS, sizeof *scratch.linears);
    scratch.ios = hr_arena_take(arena, mixture.count + HR_GUEST_LINEARS, sizeof *scratch.ios);
    if (plan->training) {
        scratch.d_gathered = hr_view_take(arena, plan->rows, plan->hidden);
        scratch.d_activated = hr_view_take(arena, plan->rows, mixture.ffn);
        scratch.d_scores = hr_view_take(arena, plan->rows, mixture.count);
        scratch.d_low_rank = hr_view_take(arena, plan->rows, plan->rank);
        scratch.d_log_shares =
            hr_arena_take(arena, (size_t)plan->rows * mixture.chosen, sizeof(float));
    }
    return scratch;
}

// Some experts that follow one another, and their slots. Its views start at its first slot.
typedef struct {
    const hr_experts_call *call;
    int first_expert, end_expert, first_slot, slots;
    int hidden;
    hr_activation activation;
    hr_view expanded, low_rank_in, low_rank_out, outputs;
    hr_view from, to; // of a gather or a scatter
    int rank;         // of the adapter on `down`, in the backward pass
} wave;

static wave wave_of(const hr_experts_call *call, int first_expert, int end_expert) {
    const hr_experts *experts = call->experts;
    const hr_experts_state *state = call->state;
    int first_slot = state->routing.starts[first_expert];
    int kept = call->scratch->training ? first_slot : 0;
    return (wave){
        .call = call,
        .first_expert = first_expert,
        .end_expert = end_expert,
        .first_slot = first_slot,
        .slots = state->routing.starts[end_expert] - first_slot,
        .hidden = experts->router.parts[0].weight.cols,
        .activation = {experts->function, experts->mixture.ffn, up_column(experts->mixture)},
        .expanded = hr_view_from(state->expanded, kept, 0),
        .low_rank_in = hr_view_from(state->low_rank_in, kept, 0),
        .low_rank_out = hr_view_from(state->low_rank_out, kept, 0),
        .outputs = call->scratch->training ? call->scratch->gathered : state->expanded};
}

static int row_of(const wave *self, int slot) {
    return self->call->state->routing.route_of[self->first_slot + slot] /
           self->call->experts->mixture.chosen;
}

static void gather_slot(const void *context, int slot) {
    const wave *self = context;
    memcpy(hr_row(self->to, slot), hr_row(self->from, row_of(self, slot)),
           self->hidden * sizeof(float));
}

static void gather(hr_team *team, wave *self, hr_view to, hr_view from) {
    self->to = to, self->from = from;
    hr_for_rows(team, self->slots, self->hidden, gather_slot, self);
}

// Gate and up together, or down.
static hr_linear linear_of(const hr_experts *experts, int expert, bool down) {
    hr_linear linear = {.count = down ? 1 : 2, .lora_scale = experts->router.lora_scale};
    int first = expert * HR_EXPERT_TENSORS + (down ? HR_EXPERT_DOWN : HR_EXPERT_GATE);
    for (int i = 0; i < linear.count; i++) {
        linear.parts[i] = experts->part_of(experts->context, first + i);
        linear.parts[i].column = i * up_column(experts->mixture);
    }
    return linear;
}

// All the wave's experts are to be one job. Returns how many have rows.
static int list_linears(const wave *self, bool down, hr_view out, hr_view in) {
    const hr_experts_scratch *scratch = self->call->scratch;
    const int32_t *starts = self->call->state->routing.starts;
    int busy = 0;
    for (int expert = self->first_expert; expert < self->end_expert; expert++) {
        int first = starts[expert] - self->first_slot, rows = starts[expert + 1] - starts[expert];
        if (rows == 0)
            continue;
        scratch->linears[busy] = linear_of(self->call->experts, expert, down);
        scratch->ios[busy++] = (hr_linear_io){
            .rows = rows,
            .in = hr_view_from(in, first, 0),
            .out = hr_view_from(out, first, 0),
            .low_rank = hr_view_from(down ? self->low_rank_out : self->low_rank_in, first, 0),
            .quantized = hr_quantized_from(scratch->quantized, first,
                                           down ? self->activation.width : self->hidden)};
    }
    return busy;
}

static int begin_wave(hr_team *team, wave *self) {
    hr_view gathered = self->call->scratch->gathered;
    gather(team, self, gathered, self->call->in);
    return list_linears(self, false, self->expanded, gathered);
}

static int turn_wave(hr_team *team, const wave *self) {
    hr_view activated = self->call->scratch->activated;
    hr_activation_forward(team, &self->activation, self->slots, activated, self->expanded);
    return list_linears(self, true, self->outputs, activated);
}

static void combine_row(const void *context, int row) {
    const wave *self = context;
    const hr_experts *experts = self->call->experts;
    const hr_route *routes = self->call->state->routing.routes + row * experts->mixture.chosen;
    float *out = hr_row(self->to, row);
    if (self->first_expert == 0 && !self->from.data)
        memset(out, 0, self->hidden * sizeof *out);
    else if (self->first_expert == 0 && self->to.data != self->from.data)
        memcpy(out, hr_row(self->from, row), self->hidden * sizeof *out);
    for (const hr_route *route = routes; route < routes + experts->mixture.chosen; route++)
        if (route->expert >= self->first_expert && route->expert < self->end_expert)
            hr_add_scaled(out, hr_row(self->outputs, route->slot - self->first_slot),
                          experts->scale * route->share, self->hidden);
}

static void end_wave(hr_team *team, wave *self, hr_view out, hr_view residual) {
    self->to = out, self->from = residual;
    hr_for_rows(team, self->call->rows, self->hidden, combine_row, self);
}

void hr_experts_route(hr_team *team, const hr_experts_call *call) {
    const hr_routing *routing = &call->state->routing;
    hr_linear_forward(team, &call->experts->router,
                      &(hr_linear_io){.rows = call->rows,
                                      .in = call->in,
                                      .out = routing->scores,
                                      .low_rank = call->state->router_low_rank});
    hr_router_forward(team, call->experts->mixture, routing, call->rows);
}

void hr_experts_forward(hr_team *team, const hr_experts_call *call, hr_view out, hr_view residual) {
    const hr_experts *experts = call->experts;
    const hr_experts_scratch *scratch = call->scratch;
    const int32_t *starts = call->state->routing.starts;
    int count = experts->mixture.count;
    for (int first = 0, end = 0; first < count; first = end) {
        while (end < count && starts[end + 1] - starts[first] <= scratch->wave_slots)
            end++;
        if (experts->await)
            end = experts->await(experts->context, end);
        wave self = wave_of(call, first, end);
        hr_linear_forward_many(team, scratch->linears, scratch->ios, begin_wave(team, &self));
        hr_linear_forward_many(team, scratch->linears, scratch->ios, turn_wave(team, &self));
        if (experts->release)
            experts->release(experts->context);
        end_wave(team, &self, out, residual);
    }
}

int hr_experts_begin(hr_team *team, const hr_experts_call *call) {
    wave all = wave_of(call, 0, call->experts->mixture.count);
    return begin_wave(team, &all);
}

int hr_experts_turn(hr_team *team, const hr_experts_call *call) {
    wave all = wave_of(call, 0, call->experts->mixture.count);
    return turn_wave(team, &all);
}

void hr_experts_end(hr_team *team, const hr_experts_call *call, hr_view out) {
    wave all = wave_of(call, 0, call->experts->mixture.count);
    end_wave(team, &all, out, (hr_view){0});
}

static float weight_of(const wave *self, int slot) {
    const hr_routing *routing = &self->call->state->routing;
    return self->call->experts->scale *
           routing->routes[routing->route_of[self->first_slot + slot]].share;
}

// `down` is linear, so a slot's weight may move to its input. Then the gradient of that input also
// gives the share's, and the expert's output need not be kept.
static void weigh_slot(const void *context, int slot) {
    const wave *self = context;
    const hr_experts_call *call = self->call;
    float weight = weight_of(self, slot);
    hr_scale(hr_row(call->scratch->activated, slot), weight, self->activation.width);
    hr_scale(hr_row(self->low_rank_out, slot), weight, self->rank);
}

static void weigh_slot_backward(const void *context, int slot) {
    const wave *self = context;
    const hr_experts_scratch *scratch = self->call->scratch;
    float *d_activated = hr_row(scratch->d_activated, slot);
    scratch->d_log_shares[self->first_slot + slot] =
        hr_kernels.dot(d_activated, hr_row(scratch->activated, slot), self->activation.width);
    hr_scale(d_activated, weight_of(self, slot), self->activation.width);
}

// One expert's slots are all of different rows.
static void scatter_slot(const void *context, int slot) {
    const wave *self = context;
    hr_add_scaled(hr_row(self->to, row_of(self, slot)), hr_row(self->from, slot), 1, self->hidden);
}

static bool trains(const hr_linear *linear) {
    bool any = false;
    for (int i = 0; i < linear->count; i++)
        any |= linear->parts[i].weight.gradient || linear->parts[i].down.data;
    return any;
}

static void expert_backward(const hr_workers *workers, wave *self, hr_view d_in, hr_view d_out) {
    const hr_experts_call *call = self->call;
    const hr_experts_scratch *scratch = call->scratch;
    hr_team *team = workers->team;
    hr_linear expand = linear_of(call->experts, self->first_expert, false);
    hr_linear down = linear_of(call->experts, self->first_expert, true);
    int slots = self->slots, ffn = self->activation.width;
    hr_activation_forward(team, &self->activation, slots, scratch->activated, self->expanded);
    self->rank = down.parts[0].down.rows;
    hr_for_rows(team, slots, ffn, weigh_slot, self);
    gather(team, self, scratch->d_gathered, d_out);
    hr_linear_backward(workers, &down,
                       &(hr_linear_gradients){slots, scratch->activated, self->low_rank_out,
                                              scratch->d_gathered, scratch->d_activated,
                                              scratch->d_low_rank});
    hr_for_rows(team, slots, ffn, weigh_slot_backward, self);
    hr_activation_backward(team, &self->activation, slots, self->expanded, scratch->d_activated,
                           self->expanded);
    if (trains(&expand))
        gather(team, self, scratch->gathered, call->in);
    hr_linear_backward(workers, &expand,
                       &(hr_linear_gradients){slots, scratch->gathered, self->low_rank_in,
                                              self->expanded, scratch->d_gathered,
                                              scratch->d_low_rank});
    self->to = d_in, self->from = scratch->d_gathered;
    hr_for_rows(team, slots, self->hidden, scatter_slot, self);
}

void hr_experts_backward(const hr_workers *workers, const hr_experts_call *call, hr_view d_in,
                         hr_view d_out, const float *slopes) {
    const hr_experts *experts = call->experts;
    const hr_experts_scratch *scratch = call->scratch;
    int hidden = experts->router.parts[0].weight.cols;
    for (int row = 0; row < call->rows; row++)
        memset(hr_row(d_in, row), 0, hidden * sizeof(float));
    for (int expert = 0; expert < experts->mixture.count; expert++) {
        wave self = wave_of(call, expert, expert + 1);
        if (self.slots > 0)
            expert_backward(workers, &self, d_in, d_out);
    }
    hr_router_backward(workers->team, experts->mixture, &call->state->routing, call->rows,
                       scratch->d_scores, scratch->d_log_shares, slopes);
    hr_linear_backward(workers, &experts->router,
                       &(hr_linear_gradients){call->rows, call->in, call->state->router_low_rank,
                                              scratch->d_scores, scratch->d_gathered,
                                              scratch->d_low_rank});
    for (int row = 0; row < call->rows; row++)
        hr_add_scaled(hr_row(d_in, row), hr_row(scratch->d_gathered, row), 1, hidden);
}
