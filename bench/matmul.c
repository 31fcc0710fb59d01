// Headrace's f32 products against OpenBLAS's sgemm. Machines drift, so the two take turns and only
// ratios within a round count. A turn repeats one product, so what fits the caches is warm for
// both.
#include "median.h"
#include "product.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"

#include <cblas.h>
#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { MOST_LISTED = 16, MOST_ROUNDS = 99 };

static const double warm_up_s = 0.01, turn_s = 0.04;

static const char usage[] =
    "Usage: matmul [options]\n\n"
    "Compares Headrace's f32 matrix products with OpenBLAS's sgemm. A ratio above 1 means that\n"
    "Headrace is faster. OpenBLAS is given the better of two layouts of the weights.\n\n"
    "  --shape OUTxIN  of the weights; may be repeated (default: SmolLM2-135M's five)\n"
    "  --rows N        of the batch; may be repeated (default: 32, 256 and 1024)\n"
    "  --forward       leave out the two backward products\n"
    "  --rounds N      turns for each side (default: 7)\n"
    "  --threads N     for each side (default: one a core)\n"
    "  --json          print the result as JSON\n";

static const char *const kind_names[PRODUCT_KINDS] = {"forward", "backward", "gradient"};

typedef struct {
    int outputs, inputs;
} shape;

static const shape model_shapes[] = {
    {576, 576}, {192, 576}, {1536, 576}, {576, 1536}, {49152, 576}};
static const int usual_rows[] = {32, 256, 1024};

typedef struct {
    shape shapes[MOST_LISTED];
    int rows[MOST_LISTED];
    int shape_count, row_count, kinds, rounds, threads;
    bool json, help;
} options;

// Reads a number from 1 to `most` that is followed by `end`. Returns what comes after, or NULL.
static const char *read_number(const char *text, char end, int most, int *value) {
    char *rest;
    long number = strtol(text, &rest, 10);
    *value = (int)number;
    return number >= 1 && number <= most && *rest == end ? rest + 1 : NULL;
}

static bool read_count(const char *flag, int most, int *value, hr_error *err) {
    return read_number(optarg, '\0', most, value) ||
           hr_reject(err, "--%s is '%s', but must be a whole number from 1 to %d", flag, optarg,
                     most);
}

static bool read_shape(shape *out, hr_error *err) {
    const char *rest = read_number(optarg, 'x', MOST_TERMS, &out->outputs);
    return (rest && read_number(rest, '\0', MOST_TERMS, &out->inputs)) ||
           hr_reject(err, "--shape is '%s', but must be like 1536x576, with sizes from 1 to %d",
                     optarg, MOST_TERMS);
}

static bool has_room(int count, const char *flag, hr_error *err) {
    return count < MOST_LISTED ||
           hr_reject(err, "--%s can be given at most %d times", flag, MOST_LISTED);
}

static bool read_option(options *self, int letter, hr_error *err) {
    switch (letter) {
    case 's':
        return has_room(self->shape_count, "shape", err) &&
               read_shape(&self->shapes[self->shape_count++], err);
    case 'r':
        return has_room(self->row_count, "rows", err) &&
               read_count("rows", MOST_TERMS, &self->rows[self->row_count++], err);
    case 'n':
        return read_count("rounds", MOST_ROUNDS, &self->rounds, err);
    case 't':
        return read_count("threads", HR_MAX_THREADS, &self->threads, err);
    case 'f':
        self->kinds = 1;
        return true;
    case 'j':
        self->json = true;
        return true;
    case 'h':
        self->help = true;
        return true;
    default: // getopt has named the option
        return hr_reject(err, "see `matmul --help`");
    }
}

static bool read_options(options *self, int argc, char **argv, hr_error *err) {
    static const struct option flags[] = {
        {"shape", required_argument, NULL, 's'},  {"rows", required_argument, NULL, 'r'},
        {"rounds", required_argument, NULL, 'n'}, {"threads", required_argument, NULL, 't'},
        {"forward", no_argument, NULL, 'f'},      {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},         {0}};
    *self = (options){.kinds = PRODUCT_KINDS, .rounds = 7, .threads = hr_core_count()};
    for (int letter; (letter = getopt_long(argc, argv, "h", flags, NULL)) != -1;)
        if (!read_option(self, letter, err))
            return false;
    if (self->shape_count == 0) {
        memcpy(self->shapes, model_shapes, sizeof model_shapes);
        self->shape_count = HR_COUNT(model_shapes);
    }
    if (self->row_count == 0) {
        memcpy(self->rows, usual_rows, sizeof usual_rows);
        self->row_count = HR_COUNT(usual_rows);
    }
    return optind == argc ||
           hr_reject(err, "unexpected argument '%s'; see `matmul --help`", argv[optind]);
}

// Both sides' threads spin for a while after a job, and would take cores from the next turn.
// They are asleep once this process uses next to no processor time over several clock ticks.
static bool wait_for_idle_threads(hr_error *err) {
    const double look_s = 0.025;
    for (double deadline = hr_now() + 10; hr_now() < deadline;) {
        clock_t before = clock();
        hr_sleep(look_s);
        if ((double)(clock() - before) / CLOCKS_PER_SEC < look_s / 20)
            return true;
    }
    return hr_fail(err, "idle threads keep spinning; unset OMP_WAIT_POLICY and "
                        "OPENBLAS_THREAD_TIMEOUT");
}

// Returns GFLOP/s.
static double repeat_for(const product *job, contender who, double seconds) {
    double start = hr_now(), elapsed, operations = 0;
    do {
        product_run(job, who);
        operations += 2.0 * job->rows * job->outputs * job->inputs;
    } while ((elapsed = hr_now() - start) < seconds);
    return operations / elapsed / 1e9;
}

static bool take_turn(const product *job, contender who, double *gflops, hr_error *err) {
    if (!wait_for_idle_threads(err))
        return false;
    hr_team_enter(job->workers.team); // as a pass of the model does, around all its products
    repeat_for(job, who, warm_up_s);
    *gflops = repeat_for(job, who, turn_s);
    hr_team_leave(job->workers.team);
    return true;
}

static double median(const double *values, int count) {
    double sorted[MOST_ROUNDS];
    memcpy(sorted, values, count * sizeof *sorted);
    return median_of(sorted, count);
}

typedef struct {
    double ours, theirs, ratio; // medians over the rounds
    const char *layout;
} outcome;

static bool race(const product *job, int rounds, outcome *result, hr_error *err) {
    double gflops[CONTENDERS][MOST_ROUNDS], ratios[MOST_ROUNDS];
    for (int round = 0; round < rounds; round++) {
        for (int turn = 0; turn < CONTENDERS; turn++) {
            contender who = (round + turn) % CONTENDERS;
            if (!take_turn(job, who, &gflops[who][round], err))
                return false;
        }
    }
    bool transposed = median(gflops[BLAS_TRANSPOSED], rounds) > median(gflops[BLAS_PLAIN], rounds);
    const double *theirs = gflops[transposed ? BLAS_TRANSPOSED : BLAS_PLAIN];
    for (int round = 0; round < rounds; round++)
        ratios[round] = gflops[OURS][round] / theirs[round];
    *result = (outcome){median(gflops[OURS], rounds), median(theirs, rounds),
                        median(ratios, rounds), transposed ? "in x out" : "out x in"};
    return true;
}

// Adds a line to `lines`, and to the table.
static bool measure(const options *given, product *job, FILE *table, json_t *lines, hr_error *err) {
    const char *name = kind_names[job->kind];
    outcome result;
    bool ok = product_open(job, err) && race(job, given->rounds, &result, err);
    product_close(job);
    if (!ok)
        return hr_fail_in(err, "%s, %dx%d, %d rows", name, job->outputs, job->inputs, job->rows);
    fprintf(table, "%-8s %6dx%-5d %6d %9.1f %9.1f  %-8s %6.2f\n", name, job->outputs, job->inputs,
            job->rows, result.ours, result.theirs, result.layout, result.ratio);
    fflush(table);
    json_t *line = json_pack("{s:s,s:i,s:i,s:i,s:f,s:f,s:s,s:f}", "product", name, "outputs",
                             job->outputs, "inputs", job->inputs, "rows", job->rows,
                             "headrace_gflops", result.ours, "openblas_gflops", result.theirs,
                             "openblas_layout", result.layout, "ratio", result.ratio);
    return json_array_append_new(lines, line) == 0 || hr_no_memory(err);
}

static void summarise(FILE *table, const json_t *lines, int kinds) {
    size_t count = json_array_size(lines) / kinds;
    fputc('\n', table);
    for (int kind = 0; kind < kinds; kind++) {
        double lowest = INFINITY, logarithms = 0;
        for (size_t i = kind * count; i < (kind + 1) * count; i++) {
            double ratio = json_real_value(json_object_get(json_array_get(lines, i), "ratio"));
            lowest = fmin(lowest, ratio);
            logarithms += log(ratio);
        }
        fprintf(table, "%-8s lowest ratio %.2f, geometric mean %.2f\n", kind_names[kind], lowest,
                exp(logarithms / (double)count));
    }
}

static bool print_json(const options *given, json_t *lines, hr_error *err) {
    json_t *report =
        json_pack("{s:s,s:s,s:s,s:i,s:i,s:O}", "kernels", hr_kernels.name, "openblas_core",
                  openblas_get_corename(), "openblas_config", openblas_get_config(), "threads",
                  given->threads, "rounds", given->rounds, "products", lines);
    hr_buf text = {0};
    hr_json_append(&text, report);
    bool ok = hr_buf_check(&text, err);
    if (ok)
        puts(hr_buf_text(&text));
    hr_buf_free(&text);
    json_decref(report);
    return ok;
}

static bool measure_all(const options *given, hr_team *team, hr_error *err) {
    FILE *table = given->json ? stderr : stdout;
    // OpenBLAS takes an old core's kernels on a CPU that it does not know, which would flatter us.
    fprintf(table, "OpenBLAS core: %s%s (%s)\n", openblas_get_corename(),
            getenv("OPENBLAS_CORETYPE") ? ", with OPENBLAS_CORETYPE set" : "",
            openblas_get_config());
    fprintf(table, "Headrace kernels: %s. Threads: %d. GFLOP/s, medians of %d rounds.\n\n",
            hr_kernels.name, given->threads, given->rounds);
    fprintf(table, "%-8s %6sx%-5s %6s %9s %9s  %-8s %6s\n", "product", "out", "in", "rows",
            "Headrace", "OpenBLAS", "layout", "ratio");
    json_t *lines = json_array();
    bool ok = true;
    for (int kind = 0; kind < given->kinds; kind++)
        for (int i = 0; i < given->shape_count; i++)
            for (int j = 0; ok && j < given->row_count; j++)
                ok = measure(given,
                             &(product){.kind = kind,
                                        .rows = given->rows[j],
                                        .outputs = given->shapes[i].outputs,
                                        .inputs = given->shapes[i].inputs,
                                        .workers.team = team},
                             table, lines, err);
    if (ok)
        summarise(table, lines, given->kinds);
    ok = ok && (!given->json || print_json(given, lines, err));
    json_decref(lines);
    return ok;
}

static bool run(const options *given, hr_error *err) {
    openblas_set_num_threads(given->threads);
    if (openblas_get_num_threads() != given->threads)
        return hr_reject(err, "this OpenBLAS runs at most %d threads; lower --threads",
                         openblas_get_num_threads());
    hr_pool *pool = NULL;
    bool ok = hr_kernels_init(err) && hr_pool_open(&pool, given->threads, -1, err) &&
              measure_all(given, hr_pool_team(pool, 0), err);
    hr_pool_close(pool);
    return ok;
}

int main(int argc, char **argv) {
    options given;
    hr_error err = {0};
    bool ok = read_options(&given, argc, argv, &err);
    if (ok && given.help)
        fputs(usage, stdout);
    else if (!ok || !run(&given, &err))
        hr_log("error: %s", err.message);
    return (int)err.status;
}
