// Filters, tests, methods and global functions: tables of one kind of row, called in one way.
#ifndef HR_TEXT_JINJA_BUILTIN_H
#define HR_TEXT_JINJA_BUILTIN_H

#include "text/jinja/value.h"

typedef struct {
    j_list positional;
    j_dict named;
} j_arguments;

typedef struct {
    j_job *job;
    int variant;
    j_value self;    // what is filtered or tested, or whose method it is
    j_value arg[4];  // in the order of the row's parameters; J_ABSENT where left out
    j_arguments all; // as given
} j_call;

typedef struct {
    const char *name;                   // NULL ends a table
    j_value (*run)(const j_call *call); // NULL for one that Jinja has and this renderer refuses
    const char *parameters;             // names between spaces, or NULL for any arguments
    int required;
    int variant; // tells apart the rows that share a function
} j_builtin;

struct j_function {
    const j_builtin *builtin;
    j_value self;
};

extern const j_builtin hr_j_text_filters[], hr_j_number_filters[], hr_j_list_filters[];
extern const j_builtin hr_j_tests[], hr_j_globals[];
extern const j_builtin hr_j_string_methods[], hr_j_list_methods[], hr_j_dict_methods[];
extern const j_builtin hr_j_loop_methods[];

// Each is NULL for an unknown name.
const j_builtin *hr_j_find_builtin(const j_builtin *table, j_text name);
const j_builtin *hr_j_find_filter(j_text name);
const j_builtin *hr_j_find_method(j_kind kind, j_text name);
_Noreturn void hr_j_refuse(j_job *job, const char *what, j_text name);

j_value hr_j_function(j_job *job, const j_builtin *builtin, j_value self);
j_value hr_j_invoke(j_job *job, const j_builtin *builtin, j_value self, const j_arguments *all);
// The place of `word` among words between spaces, or -1.
int hr_j_word_index(const char *words, j_text word);

// Shared between tables.
j_value hr_j_tojson(const j_call *call);
j_value hr_j_format_method(const j_call *call);
// The string itself, or that many spaces.
j_text hr_j_indentation(j_job *job, j_value width);
// A negative count replaces all.
j_text hr_j_replace(j_job *job, j_text text, j_text from, j_text to, int64_t count);
const j_list *hr_j_split_lines(j_job *job, j_value string, bool keep_ends);
// `points` is an argument that may be left out.
j_value hr_j_strip_string(j_job *job, j_value string, j_value points, int sides);
// Whether the text has a small letter and no capital, or the reverse.
bool hr_j_all_in_case(j_job *job, j_text text, j_case wanted);

#endif
