// The `loop` variable. It reads ahead only when asked, because the condition of a
// `for ... if` may depend on what the loop's body sets.
#ifndef HR_TEXT_JINJA_LOOP_H
#define HR_TEXT_JINJA_LOOP_H

#include "text/jinja/value.h"

struct j_loop {
    j_list seen;
    j_iterator *rest; // NULL once everything is in `seen`
    size_t index, depth;
    j_value last_change;
    // Where a recursive loop starts again.
    const struct j_node *node;
    struct j_scope *scope;
};

// Whether there is an item at `index`, which is then in `seen`.
bool hr_j_loop_reaches(j_job *job, j_loop *loop, size_t index);
size_t hr_j_loop_length(j_job *job, j_loop *loop);
// J_ABSENT if there is none of that name.
j_value hr_j_loop_attribute(j_job *job, j_loop *loop, j_text name);

#endif
