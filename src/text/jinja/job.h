// One compilation or one render: its memory, its limits and its way out.
// All memory comes from the arena, so a failure can jump straight back to hr_j_run.
#ifndef HR_TEXT_JINJA_JOB_H
#define HR_TEXT_JINJA_JOB_H

#include "base/buf.h"

#include <setjmp.h>

// UTF-8 that someone else owns, with no NUL at the end. `data` is never NULL.
typedef struct {
    const char *data;
    size_t size;
} j_text;

#define J_LITERAL(literal) ((j_text){literal, sizeof(literal) - 1})
// The arguments of "%.*s".
#define J_SHOW(text) (int)(text).size, (text).data

typedef struct j_block j_block;

typedef struct {
    j_block *blocks;
    char *spare;
    size_t spare_size, total;
} j_arena;

typedef struct {
    j_arena arena;
    const char *name;
    int line, depth;
    size_t steps;
    // Strings are built at the end of the output and then taken off it, so builders nest.
    hr_buf *out;
    size_t out_start;
    double time;
    hr_error *err;
    jmp_buf escape;
} j_job;

enum {
    J_MAX_DEPTH = 1000,
    J_MAX_STEPS = 50 * 1000 * 1000,
    J_MAX_TEXT = 64 << 20,
    J_MAX_MEMORY = 256 << 20,
};

bool hr_j_run(j_job *job, void (*work)(j_job *job, void *context), void *context);
_Noreturn void hr_j_fail(j_job *job, const char *format, ...) HR_PRINTF(2);
_Noreturn void hr_j_fail_limit(j_job *job);

// Every loop whose length the template controls pays here.
static inline void hr_j_spend(j_job *job, size_t steps) {
    job->steps += steps;
    if (job->steps > J_MAX_STEPS)
        hr_j_fail_limit(job);
}

// For copying, comparing or searching memory.
static inline void hr_j_spend_bytes(j_job *job, size_t size) {
    hr_j_spend(job, 1 + size / 32);
}

static inline void hr_j_enter(j_job *job) {
    if (++job->steps > J_MAX_STEPS || ++job->depth > J_MAX_DEPTH)
        hr_j_fail_limit(job);
}

static inline void hr_j_leave(j_job *job) {
    job->depth--;
}

// Not cleared.
void *hr_j_alloc(j_job *job, size_t size);
void *hr_j_copy(j_job *job, const void *bytes, size_t size);
#define J_NEW(job, type, ...) ((type *)hr_j_copy(job, &(type){__VA_ARGS__}, sizeof(type)))
void hr_j_arena_free(j_arena *arena);

void hr_j_write(j_job *job, j_text text);
void hr_j_puts(j_job *job, const char *text);
void hr_j_putc(j_job *job, char c);
void hr_j_write_repeated(j_job *job, j_text text, int64_t times);
// Fails if appending to job->out directly went wrong or made it too long.
void hr_j_check_output(j_job *job);
// Moves what was written since the output had `mark` bytes into the arena.
j_text hr_j_take(j_job *job, size_t mark);

#endif
