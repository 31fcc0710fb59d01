// Statements, and a render as a whole.
#include "text/jinja/interpreter.h"

typedef enum { CARRY_ON, BREAK, CONTINUE } flow;

static flow run(j_scope *scope, const j_node *body);

// The items of a `for ... if` that pass.
typedef struct {
    const j_node *node;
    j_scope *scope;
    j_iterator *source;
} sieve;

static bool next_passing(j_job *job, void *state, j_value *item) {
    const sieve *s = state;
    while (hr_j_next(job, s->source, item)) {
        hr_j_assign(s->scope, s->node->target, *item);
        if (hr_j_truth(hr_j_evaluate(s->scope, s->node->condition)))
            return true;
    }
    return false;
}

static j_loop *start_loop(j_scope *scope, const j_node *node, j_value items, size_t depth) {
    j_job *job = scope->render->job;
    j_loop *loop = J_NEW(job, j_loop, .depth = depth, .node = node, .scope = scope);
    if (node->condition) {
        sieve *s = J_NEW(job, sieve, node, hr_j_inner_scope(scope), hr_j_iterate(job, items));
        loop->rest = J_NEW(job, j_iterator, .produce = next_passing, .state = s);
    } else if (items.kind == J_ITERATOR) {
        loop->rest = items.iterator;
    } else {
        loop->seen = *hr_j_items(job, items);
    }
    return loop;
}

static flow run_for(j_scope *scope, const j_node *node, j_value items, size_t depth) {
    j_loop *loop = start_loop(scope, node, items, depth);
    j_scope *inner = hr_j_inner_scope(scope);
    // As in Jinja, `else` runs unless some pass reached the end of the body.
    bool completed = false;
    flow last = CARRY_ON;
    for (size_t i = 0; last != BREAK && hr_j_loop_reaches(scope->render->job, loop, i); i++) {
        loop->index = i;
        hr_j_set(inner, J_NAME_LOOP, (j_value){.kind = J_LOOP, .loop = loop});
        hr_j_assign(inner, node->target, loop->seen.items[i]);
        last = run(inner, node->body);
        completed |= last == CARRY_ON;
        hr_j_clear_scope(inner);
    }
    return completed ? CARRY_ON : run(inner, node->otherwise);
}

j_value hr_j_recurse(const j_loop *loop, j_value items) {
    j_job *job = loop->scope->render->job;
    size_t mark = job->out->size;
    run_for(loop->scope, loop->node, items, loop->depth + 1);
    return j_string(hr_j_take(job, mark));
}

static flow run_if(j_scope *scope, const j_node *node) {
    bool holds = hr_j_truth(hr_j_evaluate(scope, node->condition));
    return run(scope, holds ? node->body : node->otherwise);
}

static flow run_scope(j_scope *scope, const j_node *node) {
    j_scope *inner = hr_j_inner_scope(scope);
    for (const j_node *set = node->items; set; set = set->next)
        hr_j_assign(inner, set->target, hr_j_evaluate(scope, set->subject));
    return run(inner, node->body);
}

static flow run_print(j_scope *scope, const j_node *node) {
    j_value value = hr_j_evaluate(scope, node->subject);
    if (scope->render->strict && value.kind == J_NONE)
        hr_j_fail(scope->render->job, "a value to print is null");
    hr_j_print(scope->render->job, value);
    return CARRY_ON;
}

static flow run_statement(j_scope *scope, const j_node *node) {
    switch (node->kind) {
    case J_NODE_PRINT:
        return run_print(scope, node);
    case J_NODE_SET:
        hr_j_assign(scope, node->target, hr_j_evaluate(scope, node->subject));
        return CARRY_ON;
    case J_NODE_IF:
        return run_if(scope, node);
    case J_NODE_FOR:
        return run_for(scope, node, hr_j_evaluate(scope, node->subject), 0);
    case J_NODE_SCOPE:
        return run_scope(scope, node);
    default:
        return node->kind == J_NODE_BREAK ? BREAK : CONTINUE;
    }
}

static flow run(j_scope *scope, const j_node *body) {
    j_job *job = scope->render->job;
    flow result = CARRY_ON;
    for (; body && result == CARRY_ON; body = body->next) {
        job->line = body->line;
        hr_j_enter(job);
        result = run_statement(scope, body);
        hr_j_leave(job);
    }
    return result;
}

j_value hr_j_capture(j_scope *scope, const j_node *body) {
    j_job *job = scope->render->job;
    size_t mark = job->out->size;
    int line = job->line;
    run(scope, body);
    job->line = line;
    return j_string(hr_j_take(job, mark));
}

static void run_template(j_job *job, void *context) {
    j_render *render = context;
    size_t size = render->jinja->name_count * sizeof(j_value);
    render->globals = memset(hr_j_alloc(job, size), 0, size);
    run(&(j_scope){.render = render}, render->jinja->body);
}

static bool render_with(const hr_jinja *jinja, const json_t *variables, double time, bool strict,
                        hr_buf *out, hr_error *err) {
    j_job job = {.name = jinja->name, .out = out, .time = time, .err = err};
    j_render render = {.job = &job, .jinja = jinja, .variables = variables, .strict = strict};
    bool ok = hr_j_run(&job, run_template, &render);
    hr_j_arena_free(&job.arena);
    return ok;
}

bool hr_jinja_render(const hr_jinja *jinja, const json_t *variables, double time, hr_buf *out,
                     hr_error *err) {
    return render_with(jinja, variables, time, false, out, err);
}

bool hr_jinja_render_strictly(const hr_jinja *jinja, const json_t *variables, double time,
                              hr_buf *out, hr_error *err) {
    return render_with(jinja, variables, time, true, out, err);
}
