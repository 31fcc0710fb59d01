// Running a compiled template.
#ifndef HR_TEXT_JINJA_INTERPRETER_H
#define HR_TEXT_JINJA_INTERPRETER_H

#include "text/jinja/loop.h"
#include "text/jinja/tree.h"

typedef struct {
    j_job *job;
    const hr_jinja *jinja;
    const json_t *variables;
    j_value *globals; // the top level, by name; filled from `variables` on first use
    bool strict;
} j_render;

typedef struct j_binding j_binding;

// The variables of a loop, macro or block. The top level has no parent and no bindings.
typedef struct j_scope {
    j_render *render;
    struct j_scope *parent;
    j_binding *bindings;
} j_scope;

struct j_macro {
    const j_node *node;
    j_scope *scope;
};

// scope.c

j_scope *hr_j_inner_scope(j_scope *parent);
// Unsets every variable, and keeps the memory for the next pass of a loop.
void hr_j_clear_scope(j_scope *scope);
j_value hr_j_get(const j_scope *scope, size_t name);
void hr_j_set(j_scope *scope, size_t name, j_value value);
void hr_j_assign(j_scope *scope, const j_node *target, j_value value);

// evaluate.c

j_value hr_j_evaluate(j_scope *scope, const j_node *node);

// render.c

// The output of statements, as a string.
j_value hr_j_capture(j_scope *scope, const j_node *body);
// The output of a recursive loop over other items.
j_value hr_j_recurse(const j_loop *loop, j_value items);

#endif
