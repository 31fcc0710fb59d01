// Fuzz targets, which libFuzzer drives in scripts/fuzz and a seeded mutator in ctest.
// An input has parts, such as a tokenizer and a text, with FUZZ_SEPARATOR between them.
#ifndef HR_TESTS_FUZZ_H
#define HR_TESTS_FUZZ_H

#include "base/json.h"
#include "base/pool.h"
#include "base/random.h"
#include "support/support.h"

#include <stdlib.h>
#include <string.h>

#define FUZZ_SEPARATOR "\n%%\n"

typedef struct {
    const char *data;
    size_t size;
} fuzz_bytes;

typedef struct {
    hr_buf *items;
    size_t count, capacity;
} fuzz_list;

typedef struct {
    const char *name; // seeds/NAME.txt has its dictionary and its written seeds
    void (*run)(fuzz_bytes input);
    void (*make_seeds)(fuzz_list *seeds); // may be NULL
    int quick_runs;                       // in ctest
} fuzz_target;

// Ends in NULL.
extern const fuzz_target *const fuzz_targets[];
extern const fuzz_target fuzz_safetensors, fuzz_gguf, fuzz_tiles, fuzz_tokenizer, fuzz_jinja,
    fuzz_toolcall, fuzz_sgf, fuzz_gtp, fuzz_leela, fuzz_network, fuzz_records, fuzz_config,
    fuzz_rows, fuzz_replies, fuzz_api;

typedef struct {
    fuzz_list words, seeds;
    size_t most_bytes; // of an input
} fuzz_corpus;

// Enters a scratch folder, in which targets keep their files.
void fuzz_start(void);
void fuzz_corpus_load(fuzz_corpus *corpus, const fuzz_target *target);
void fuzz_corpus_free(fuzz_corpus *corpus);
void fuzz_run(const fuzz_target *target, const void *data, size_t size);
// Makes one change.
void fuzz_mutate(hr_buf *input, const fuzz_corpus *corpus, hr_random *random);

// What follows is for targets.

// A new empty item.
hr_buf *fuzz_add(fuzz_list *list);
// Takes the first part off the input, as a borrowed copy with nothing after it. A missing one is
// empty.
fuzz_bytes fuzz_part(fuzz_bytes *input);
// The same with a NUL after it, and as valid UTF-8.
fuzz_bytes fuzz_text(fuzz_bytes *input);
// NULL unless it is JSON. It lasts until the run ends.
json_t *fuzz_json(fuzz_bytes *input);
bool fuzz_starts_with(fuzz_bytes input, const char *text);

// Passes the result of a call with &test_error on, and checks that a failure says why.
bool fuzz_ok(bool succeeded);
void fuzz_require_equal(const hr_buf *first, const hr_buf *second);

// Writes the bytes and then so many of fuzz_filler, without a sync.
void fuzz_write(const char *path, const void *bytes, size_t size, size_t filler);
void fuzz_write_gzipped(const char *path, fuzz_bytes bytes);
// Stands for weights, so that inputs need hold only what describes them. Finite in every type.
enum { FUZZ_FILLER_BYTES = 256 << 10 };
const uint8_t *fuzz_filler(void);
// Of one thread.
hr_team *fuzz_team(void);

#endif
