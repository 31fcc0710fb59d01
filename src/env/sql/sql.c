// Questions to answer by querying a SQLite file. A turn with calls gets their results, and a turn
// without any is the final answer.
#include "env/answer.h"
#include "env/builtin.h"
#include "env/prompt.h"
#include "env/row.h"
#include "env/sql/query.h"
#include "env/tools.h"
#include "text/toolcall.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_CALLS_A_TURN = 8 };

static const char default_system[] =
    "Answer the question by querying this SQLite database with the sql tool.\n{{ schema }}";

typedef struct {
    const char *file;
    hr_prompt_options prompt;
    hr_answer_options answer;
    const char *reference;
    double query_reward;
    int64_t threads;
    hr_sql_database database;

    hr_prompt *opening;
    hr_matcher *matcher;
    json_t *variables;
    hr_row_faults faults;
} sql_env;

// Of `expected` and `reference`, one is set.
typedef struct {
    const sql_env *env;
    json_t *expected;
    char *reference;
    bool queried_right;
    hr_sql_result wanted;
} inquiry;

static const hr_option option_rows[] = {
    {"database", HR_OPTION_TEXT, .offset = offsetof(sql_env, file)},
    {"max_rows", HR_OPTION_COUNT, offsetof(sql_env, database.max_rows), 1, .max = 10000},
    {"time_limit", HR_OPTION_NUMBER, offsetof(sql_env, database.seconds), 0.001, .max = 3600},
    {"reference", HR_OPTION_TEXT, .offset = offsetof(sql_env, reference)},
    {"query_reward", HR_OPTION_NUMBER, offsetof(sql_env, query_reward), .max = 1},
    {"threads", HR_OPTION_COUNT, offsetof(sql_env, threads), 1, .max = 256},
    HR_PROMPT_OPTIONS(sql_env),
    HR_ANSWER_OPTIONS(sql_env),
};

static void close_sql(void *shared) {
    sql_env *self = shared;
    hr_prompt_close(self->opening);
    hr_matcher_close(self->matcher);
    json_decref(self->variables);
    free(self);
}

static bool find_database(sql_env *self, const char *folder, hr_error *err) {
    if (!self->file)
        return hr_reject(err, "the sql environment needs env.options.database, a SQLite file");
    const char *home = strncmp(self->file, "~/", 2) == 0 ? getenv("HOME") : NULL;
    self->database.path = hr_path_join(home ? home : folder, self->file + (home ? 2 : 0));
    hr_buf schema = {0};
    bool ok =
        hr_sql_schema(&self->database, &schema, err) || hr_fail_in(err, "env.options.database");
    if (ok)
        self->variables = json_pack("{so}", "schema", hr_json_text(schema.data, schema.size));
    hr_buf_free(&schema);
    return ok && (self->variables || hr_no_memory(err));
}

static bool open_sql(void **shared, const json_t *options, const char *folder, hr_error *err) {
    sql_env *self = malloc(sizeof *self);
    if (!self)
        return hr_no_memory(err);
    *self =
        (sql_env){.query_reward = 0.5, .threads = 4, .database = {.seconds = 5, .max_rows = 20}};
    bool ok = hr_options_read(options, "sql", option_rows, HR_COUNT(option_rows), self, err);
    if (!self->prompt.system && !json_is_array(self->prompt.prompt))
        self->prompt.system = default_system;
    ok = ok && find_database(self, folder, err) &&
         hr_prompt_open(&self->opening, &self->prompt, err) &&
         hr_matcher_open(&self->matcher, &self->answer, err);
    if (ok)
        *shared = self;
    else
        close_sql(self);
    return ok;
}

static json_t *tools(void) {
    return json_pack("[{ss s{ss ss s{ss s{s{ss ss}} s[s]}}}]", "type", "function", "function",
                     "name", "sql", "description",
                     "Runs one read-only SQLite query and returns its rows.", "parameters", "type",
                     "object", "properties", "query", "type", "string", "description",
                     "A SELECT statement.", "required", "query");
}

static bool expect(inquiry *self, const json_t *row, hr_error *err) {
    const char *column = self->env->reference;
    if (!column)
        return hr_matcher_expect_row(self->env->matcher, row, &self->expected, err);
    const char *query = hr_json_string_at(row, column);
    if (!query) {
        hr_error_set(err, HR_BAD_INPUT, "env.options.reference is `%s`, which is no column of text",
                     column);
        return hr_row_explain(row, err);
    }
    return (self->reference = strdup(query)) || hr_no_memory(err);
}

static json_t *reset(void *shared, void **episode, const hr_env_start *start) {
    sql_env *env = shared;
    inquiry *self = *episode = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->env = env;
    json_t *messages;
    hr_error problem;
    if (!expect(self, start->task, &problem) ||
        !hr_prompt_render(env->opening, start->task, env->variables, &messages, &problem))
        return hr_row_fault(&env->faults, start, &problem);
    env->faults.some_row_worked = true;
    return json_pack("{so so}", "messages", messages, "tools", tools());
}

static bool run_reference(inquiry *self, const atomic_bool *abandoned, hr_error *err) {
    if (!self->reference || self->wanted.ran)
        return true;
    self->wanted.read_all = true;
    return hr_sql_query(&self->env->database, self->reference, strlen(self->reference), abandoned,
                        &self->wanted, err) &&
           (self->wanted.ran || hr_reject(err, "the row's reference query does not run: %.200s. %s",
                                          self->reference, self->wanted.text.data));
}

// Only a lone value counts as the answer, or a whole table would hold every answer.
static bool is_right(const inquiry *self, const hr_sql_result *result) {
    if (!result->ran)
        return false;
    if (self->reference)
        return hr_sql_is_ordered(self->reference)
                   ? result->ordered_hash == self->wanted.ordered_hash
                   : result->unordered_hash == self->wanted.unordered_hash;
    json_t *text = result->is_one_value ? hr_json_text(result->text.data, result->text.size) : NULL;
    bool right = text && hr_matcher_accepts(self->env->matcher, self->expected,
                                            json_string_value(text), json_string_length(text));
    json_decref(text);
    return right;
}

static bool answer_call(inquiry *self, const json_t *call, const atomic_bool *abandoned,
                        json_t **message, hr_error *err) {
    const json_t *query = json_object_get(hr_tool_arguments(call), "query");
    hr_sql_result result = {.read_all = self->reference != NULL};
    bool ok = true;
    if (strcmp(hr_tool_name(call), "sql") != 0) {
        json_t *offered = tools();
        *message = hr_tool_unknown(call, offered);
        json_decref(offered);
    } else if (!json_is_string(query)) {
        *message = hr_tool_error(call, "sql needs the argument \"query\", as text.");
    } else {
        ok = hr_sql_query(&self->env->database, json_string_value(query), json_string_length(query),
                          abandoned, &result, err);
        *message = ok ? hr_tool_result(call, hr_buf_text(&result.text), result.text.size) : NULL;
    }
    self->queried_right = ok && is_right(self, &result);
    hr_buf_free(&result.text);
    return ok;
}

static bool answer_calls(inquiry *self, const json_t *calls, const atomic_bool *abandoned,
                         json_t *results, hr_error *err) {
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const json_t *call = json_array_get(calls, i);
        json_t *message;
        if (i >= MOST_CALLS_A_TURN)
            message = hr_tool_error(call, "a turn may make at most %d calls.", MOST_CALLS_A_TURN);
        else if (!answer_call(self, call, abandoned, &message, err))
            return false;
        if (json_array_append_new(results, message) != 0)
            return hr_no_memory(err);
    }
    return true;
}

static json_t *score(const inquiry *self, const hr_env_turn *turn) {
    bool success = self->reference
                       ? self->queried_right
                       : !hr_message_has_broken_call(turn->message) &&
                             hr_matcher_accepts_turn(self->env->matcher, self->expected, turn);
    return json_pack("{sf sb sb}", "reward",
                     success ? 1 : self->queried_right * self->env->query_reward, "success",
                     success, "done", true);
}

static json_t *step(void *episode, const hr_env_turn *turn, const atomic_bool *abandoned) {
    inquiry *self = episode;
    if (!turn->last && hr_message_has_broken_call(turn->message))
        return json_pack("{s[o]}", "messages", hr_tool_malformed());
    // Against a reference, the query itself is the answer, so a last turn's still counts.
    const json_t *calls = json_object_get(turn->message, "tool_calls");
    if (!calls || (turn->last && !self->reference))
        return score(self, turn);
    json_t *results = json_array(), *reply;
    hr_error problem;
    if (!run_reference(self, abandoned, &problem) ||
        !answer_calls(self, calls, abandoned, results, &problem))
        reply = hr_builtin_error(&problem, false);
    else
        reply = turn->last ? score(self, turn) : json_pack("{sO}", "messages", results);
    json_decref(results);
    return reply;
}

static void free_inquiry(void *episode) {
    inquiry *self = episode;
    json_decref(self->expected);
    free(self->reference);
    hr_buf_free(&self->wanted.text);
    free(self);
}

static int threads(const void *shared) {
    return (int)((const sql_env *)shared)->threads;
}

const hr_builtin_env hr_sql_env = {"sql", open_sql, close_sql, reset, step, free_inquiry, threads};
