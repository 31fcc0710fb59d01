#include "text/jinja/loop.h"

#include "text/jinja/builtin.h"

bool hr_j_loop_reaches(j_job *job, j_loop *loop, size_t index) {
    while (loop->rest && index >= loop->seen.count) {
        j_value item;
        if (hr_j_next(job, loop->rest, &item))
            hr_j_push(job, &loop->seen, item);
        else
            loop->rest = NULL;
    }
    return index < loop->seen.count;
}

size_t hr_j_loop_length(j_job *job, j_loop *loop) {
    hr_j_loop_reaches(job, loop, SIZE_MAX);
    return loop->seen.count;
}

j_value hr_j_loop_attribute(j_job *job, j_loop *loop, j_text name) {
    size_t index = loop->index;
    if (hr_j_is(name, "index0"))
        return j_int(index);
    if (hr_j_is(name, "index"))
        return j_int(index + 1);
    if (hr_j_is(name, "first"))
        return j_bool(index == 0);
    if (hr_j_is(name, "last"))
        return j_bool(!hr_j_loop_reaches(job, loop, index + 1));
    if (hr_j_is(name, "length"))
        return j_int(hr_j_loop_length(job, loop));
    if (hr_j_is(name, "revindex"))
        return j_int(hr_j_loop_length(job, loop) - index);
    if (hr_j_is(name, "revindex0"))
        return j_int(hr_j_loop_length(job, loop) - index - 1);
    if (hr_j_is(name, "previtem") && index > 0)
        return loop->seen.items[index - 1];
    if (hr_j_is(name, "nextitem") && hr_j_loop_reaches(job, loop, index + 1))
        return loop->seen.items[index + 1];
    if (hr_j_is(name, "depth0"))
        return j_int(loop->depth);
    if (hr_j_is(name, "depth"))
        return j_int(loop->depth + 1);
    return (j_value){0};
}

static j_value cycle(const j_call *call) {
    const j_list *choices = &call->all.positional;
    if (choices->count == 0)
        hr_j_fail(call->job, "loop.cycle needs at least one value");
    return choices->items[call->self.loop->index % choices->count];
}

static j_value changed(const j_call *call) {
    j_value now = j_sequence(J_TUPLE, hr_j_copy(call->job, &call->all.positional, sizeof(j_list)));
    bool same = hr_j_equal(call->job, now, call->self.loop->last_change);
    call->self.loop->last_change = now;
    return j_bool(!same);
}

const j_builtin hr_j_loop_methods[] = {
    {"cycle", cycle, NULL, 0, 0},
    {"changed", changed, NULL, 0, 0},
    {0},
};
