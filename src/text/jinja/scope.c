#include "text/jinja/interpreter.h"

struct j_binding {
    size_t name;
    j_value value;
    j_binding *next;
};

j_scope *hr_j_inner_scope(j_scope *parent) {
    return J_NEW(parent->render->job, j_scope, .render = parent->render, .parent = parent);
}

void hr_j_clear_scope(j_scope *scope) {
    for (j_binding *binding = scope->bindings; binding; binding = binding->next)
        binding->value.kind = J_ABSENT;
}

static j_binding *find_binding(const j_scope *scope, size_t name) {
    j_binding *binding = scope->bindings;
    size_t passed = 0;
    for (; binding && binding->name != name; passed++)
        binding = binding->next;
    hr_j_spend(scope->render->job, 1 + passed / 4);
    return binding;
}

static j_value load_global(const j_render *render, const j_name *name) {
    if (name->hides_variable)
        return j_undefined(name->text);
    const json_t *variable = json_object_getn(render->variables, name->text.data, name->text.size);
    if (variable)
        return hr_j_from_json(render->job, variable);
    const j_builtin *builtin = hr_j_find_builtin(hr_j_globals, name->text);
    return builtin ? hr_j_function(render->job, builtin, (j_value){0}) : j_undefined(name->text);
}

j_value hr_j_get(const j_scope *scope, size_t name) {
    for (; scope->parent; scope = scope->parent) {
        const j_binding *binding = find_binding(scope, name);
        if (binding && binding->value.kind != J_ABSENT)
            return binding->value;
    }
    const j_render *render = scope->render;
    if (render->globals[name].kind == J_ABSENT)
        render->globals[name] = load_global(render, &render->jinja->names[name]);
    return render->globals[name];
}

void hr_j_set(j_scope *scope, size_t name, j_value value) {
    if (!scope->parent) {
        scope->render->globals[name] = value;
        return;
    }
    j_binding *binding = find_binding(scope, name);
    if (binding)
        binding->value = value;
    else
        scope->bindings = J_NEW(scope->render->job, j_binding, name, value, scope->bindings);
}

static void unpack(j_scope *scope, const j_node *targets, j_value value) {
    j_job *job = scope->render->job;
    const j_list *items = hr_j_items(job, value);
    size_t count = 0;
    for (const j_node *target = targets; target; target = target->next)
        count++;
    if (count != items->count)
        hr_j_fail(job, "cannot unpack %zu values into %zu names", items->count, count);
    for (size_t i = 0; targets; targets = targets->next)
        hr_j_assign(scope, targets, items->items[i++]);
}

void hr_j_assign(j_scope *scope, const j_node *target, j_value value) {
    j_job *job = scope->render->job;
    hr_j_enter(job);
    if (target->kind == J_NODE_NAME) {
        hr_j_set(scope, target->name, value);
    } else if (target->kind == J_NODE_SEQUENCE) {
        unpack(scope, target->items, value);
    } else {
        j_value object = hr_j_get(scope, target->subject->name);
        if (object.kind != J_NAMESPACE)
            hr_j_fail_type(job, object, "a namespace() to set an attribute of");
        hr_j_store(job, object.dict, target->value, value);
    }
    hr_j_leave(job);
}
