#include "text/jinja/job.h"

#include "base/utf8.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// With a block for each allocation, AddressSanitizer sees overruns.
#ifdef __SANITIZE_ADDRESS__
enum { BLOCK_SIZE = 0 };
#else
enum { BLOCK_SIZE = 16 << 10 };
#endif

struct j_block {
    j_block *next;
    int64_t bytes[];
};

bool hr_j_run(j_job *job, void (*work)(j_job *job, void *context), void *context) {
    job->out_start = job->out->size;
    job->line = 1;
    if (setjmp(job->escape)) {
        hr_buf_truncate(job->out, job->out_start);
        return false;
    }
    work(job, context);
    return true;
}

void hr_j_fail(j_job *job, const char *format, ...) {
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    int whole = (int)hr_utf8_valid_prefix(text, strlen(text));
    hr_error_set(job->err, HR_BAD_INPUT, "%s, line %d: %.*s", job->name, job->line, whole, text);
    longjmp(job->escape, 1);
}

void hr_j_fail_limit(j_job *job) {
    if (job->depth > J_MAX_DEPTH)
        hr_j_fail(job, "calls, expressions or data are nested over %d deep", J_MAX_DEPTH);
    hr_j_fail(job, "the template takes over %d million steps; look for a runaway loop",
              J_MAX_STEPS / 1000000);
}

_Noreturn static void fail_no_memory(j_job *job) {
    hr_error_set(job->err, HR_FAILURE, "%s, line %d: out of memory", job->name, job->line);
    longjmp(job->escape, 1);
}

static void *new_block(j_job *job, size_t size) {
    j_arena *arena = &job->arena;
    if (size > J_MAX_MEMORY || arena->total + size + sizeof(j_block) > J_MAX_MEMORY)
        hr_j_fail(job, "the template needs over %d MiB of memory", J_MAX_MEMORY >> 20);
    j_block *block = malloc(sizeof *block + size);
    if (!block)
        fail_no_memory(job);
    block->next = arena->blocks;
    arena->blocks = block;
    arena->total += sizeof *block + size;
    return block->bytes;
}

void *hr_j_alloc(j_job *job, size_t size) {
    j_arena *arena = &job->arena;
    if (size >= BLOCK_SIZE / 4 + 1 || size == 0)
        return new_block(job, size);
    size = (size + sizeof(int64_t) - 1) & ~(sizeof(int64_t) - 1);
    if (size > arena->spare_size) {
        arena->spare = new_block(job, BLOCK_SIZE);
        arena->spare_size = BLOCK_SIZE;
    }
    arena->spare_size -= size;
    return arena->spare + arena->spare_size;
}

void *hr_j_copy(j_job *job, const void *bytes, size_t size) {
    return memcpy(hr_j_alloc(job, size), bytes, size);
}

void hr_j_arena_free(j_arena *arena) {
    for (j_block *block = arena->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
}

_Noreturn static void fail_too_long(j_job *job) {
    hr_j_fail(job, "the template makes over %d MiB of text", J_MAX_TEXT >> 20);
}

void hr_j_check_output(j_job *job) {
    if (job->out->failed)
        fail_no_memory(job);
    if (job->out->size - job->out_start > J_MAX_TEXT)
        fail_too_long(job);
}

void hr_j_write(j_job *job, j_text text) {
    hr_j_spend_bytes(job, text.size);
    hr_buf_append(job->out, text.data, text.size);
    hr_j_check_output(job);
}

void hr_j_puts(j_job *job, const char *text) {
    hr_j_write(job, (j_text){text, strlen(text)});
}

void hr_j_putc(j_job *job, char c) {
    hr_j_write(job, (j_text){&c, 1});
}

void hr_j_write_repeated(j_job *job, j_text text, int64_t times) {
    if (text.size && times > (int64_t)(J_MAX_TEXT / text.size))
        fail_too_long(job);
    for (; times > 0 && text.size; times--)
        hr_j_write(job, text);
}

j_text hr_j_take(j_job *job, size_t mark) {
    size_t size = job->out->size - mark;
    if (size == 0)
        return J_LITERAL("");
    j_text text = {hr_j_copy(job, job->out->data + mark, size), size};
    hr_buf_truncate(job->out, mark);
    return text;
}
