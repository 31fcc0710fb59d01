#include "text/jinja/builtin.h"

const j_builtin *hr_j_find_builtin(const j_builtin *table, j_text name) {
    char initial = hr_j_byte(name, 0);
    for (; table->name; table++)
        if (table->name[0] == initial && hr_j_is(name, table->name))
            return table;
    return NULL;
}

const j_builtin *hr_j_find_filter(j_text name) {
    const j_builtin *found = hr_j_find_builtin(hr_j_list_filters, name);
    if (!found)
        found = hr_j_find_builtin(hr_j_text_filters, name);
    return found ? found : hr_j_find_builtin(hr_j_number_filters, name);
}

const j_builtin *hr_j_find_method(j_kind kind, j_text name) {
    const j_builtin *table = kind == J_DICT                      ? hr_j_dict_methods
                             : kind == J_STRING                  ? hr_j_string_methods
                             : kind == J_LOOP                    ? hr_j_loop_methods
                             : kind >= J_LIST && kind <= J_RANGE ? hr_j_list_methods
                                                                 : NULL;
    return table ? hr_j_find_builtin(table, name) : NULL;
}

void hr_j_refuse(j_job *job, const char *what, j_text name) {
    hr_j_fail(job, "the %s '%.*s' is not supported; use a template without it", what, J_SHOW(name));
}

j_value hr_j_function(j_job *job, const j_builtin *builtin, j_value self) {
    return (j_value){.kind = J_FUNCTION, .function = J_NEW(job, j_function, builtin, self)};
}

int hr_j_word_index(const char *words, j_text word) {
    for (int index = 0; *words; index++) {
        const char *end = strchrnul(words, ' ');
        if (hr_j_same((j_text){words, end - words}, word))
            return index;
        words = *end ? end + 1 : end;
    }
    return -1;
}

static void bind(j_call *call, const j_builtin *builtin) {
    const j_arguments *all = &call->all;
    size_t most = *builtin->parameters != '\0';
    for (const char *at = builtin->parameters; *at; at++)
        most += *at == ' ';
    if (all->positional.count > most)
        hr_j_fail(call->job, "'%s' takes at most %zu arguments, not %zu", builtin->name, most,
                  all->positional.count);
    for (size_t i = 0; i < all->positional.count; i++)
        call->arg[i] = all->positional.items[i];
    for (size_t i = 0; i < all->named.keys.count; i++) {
        j_text name = all->named.keys.items[i].text;
        int index = hr_j_word_index(builtin->parameters, name);
        if (index < 0 || call->arg[index].kind != J_ABSENT)
            hr_j_fail(call->job, "'%s' got an unknown or repeated argument '%.*s'", builtin->name,
                      J_SHOW(name));
        call->arg[index] = all->named.values.items[i];
    }
    for (int i = 0; i < builtin->required; i++)
        if (call->arg[i].kind == J_ABSENT)
            hr_j_fail(call->job, "'%s' lacks an argument; it takes: %s", builtin->name,
                      builtin->parameters);
}

j_value hr_j_invoke(j_job *job, const j_builtin *builtin, j_value self, const j_arguments *all) {
    if (!builtin->run)
        hr_j_refuse(job, self.kind == J_ABSENT ? "function" : "method",
                    (j_text){builtin->name, strlen(builtin->name)});
    j_call call = {.job = job, .variant = builtin->variant, .self = self, .all = *all};
    if (builtin->parameters)
        bind(&call, builtin);
    hr_j_enter(job);
    j_value result = builtin->run(&call);
    hr_j_leave(job);
    return result;
}
