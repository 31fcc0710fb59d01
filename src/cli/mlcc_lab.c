#include "base/log.h"
#include "cli/commands.h"
#include "cli/signals.h"
#include "mlcc/lab/picture.h"
#include "mlcc/lab/trial.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    hr_lab_way way;
} ways[] = {{"reno", {.algorithm = "reno"}},
            {"cubic", {.algorithm = "cubic"}},
            {"bbr", {.algorithm = "bbr"}},
            {"mlcc-reno", {.base = HR_MLCC_RENO}},
            {"mlcc-cubic", {.base = HR_MLCC_CUBIC}}};

typedef struct {
    hr_lab_plan plan;
    bool chosen[HR_COUNT(ways)];
    double alone_s_per_byte;
    json_t *results;
    hr_buf table, pictures;
} lab;

static bool read_algorithms(lab *self, const char *list, hr_error *err) {
    for (size_t i = 0; i < HR_COUNT(ways); i++)
        self->chosen[i] = !list;
    for (const char *at = list; at; at = strchr(at, ',') ? strchr(at, ',') + 1 : NULL) {
        size_t length = strcspn(at, ","), i = 0;
        while (i < HR_COUNT(ways) &&
               (strlen(ways[i].name) != length || strncmp(ways[i].name, at, length) != 0))
            i++;
        if (i == HR_COUNT(ways))
            return hr_reject(
                err,
                "--algorithms has '%.*s', but must be among reno,cubic,bbr,mlcc-reno,mlcc-cubic",
                (int)length, at);
        self->chosen[i] = true;
    }
    return true;
}

// Jobs take the periods in turn.
static bool read_periods(hr_lab_plan *plan, const char *list, hr_error *err) {
    int count = 0;
    for (const char *at = list; at;) {
        char *end;
        double period = strtod(at, &end);
        if (!(period >= 10 && period <= 60000) || (*end && *end != ',') || count == plan->jobs)
            return hr_reject(
                err,
                "--period is '%s', but must be milliseconds from 10 to 60000, such as 300 "
                "or 300,450, and no more of them than --jobs",
                list);
        plan->periods_s[count++] = period / 1e3;
        at = *end ? end + 1 : NULL;
    }
    for (int i = count; i < plan->jobs; i++)
        plan->periods_s[i] = plan->periods_s[i - count];
    return true;
}

static bool read_plan(hr_lab_plan *plan, const hr_args *args, hr_error *err) {
    int64_t jobs = 2, sockets = 4, iterations = 40, queue = 100, seed = 1;
    double rate = 200, late_ms = 0;
    if (!hr_args_integer(args, "jobs", 1, HR_LAB_MOST_JOBS, &jobs, err))
        return false;
    *plan = (hr_lab_plan){.jobs = (int)jobs,
                          .duty = 0.9 / (double)jobs,
                          .bulk = hr_args_text(args, "bulk"),
                          .stop = &hr_stop_asked};
    const char *periods = hr_args_text(args, "period");
    bool ok = hr_args_integer(args, "sockets", 1, HR_LAB_MOST_SOCKETS, &sockets, err) &&
              hr_args_integer(args, "iterations", 6, 100000, &iterations, err) &&
              hr_args_integer(args, "queue", 4, 100000, &queue, err) &&
              hr_args_integer(args, "seed", 0, INT64_MAX, &seed, err) &&
              hr_args_real(args, "rate", 1, 100000, &rate, err) &&
              hr_args_real(args, "duty", 0.01, 0.99, &plan->duty, err) &&
              hr_args_real(args, "straggle", 0, 1, &plan->straggle_chance, err) &&
              hr_args_real(args, "late", 0, 100000, &late_ms, err) &&
              read_periods(plan, periods ? periods : "300", err);
    plan->bottleneck = (hr_bottleneck){rate * 1e6, (int)queue, hr_args_text(args, "default-tcp")};
    plan->sockets = (int)sockets;
    plan->iterations = (int)iterations;
    plan->late_s = late_ms / 1e3;
    plan->seed = (uint64_t)seed;
    return ok;
}

static void record(lab *self, const char *name, const hr_lab_plan *plan,
                   const hr_lab_trial *trial) {
    const hr_summary *summary = &trial->summary;
    json_t *result = hr_summary_describe(summary);
    json_object_set_new(result, "drops_per_iteration",
                        hr_json_float((float)trial->drops_per_iteration));
    json_object_set_new(result, "bulk_mbps",
                        plan->bulk ? hr_json_float((float)(trial->bulk_bits_per_s / 1e6))
                                   : json_null());
    json_object_set_new(self->results, name, result);
    char settled[16] = "never";
    if (summary->settled_at)
        snprintf(settled, sizeof settled, "%d", summary->settled_at);
    hr_buf_printf(&self->table, "%-10s %9.1f %9.1f %9.3f %9.1f %11s", name, 1e3 * summary->mean_s,
                  1e3 * summary->p99_s, summary->slowdown, trial->drops_per_iteration, settled);
    if (plan->bulk)
        hr_buf_printf(&self->table, " %12.1f", trial->bulk_bits_per_s / 1e6);
    hr_buf_putc(&self->table, '\n');
    if (plan->jobs > 1) {
        hr_buf_printf(&self->pictures, "\n%s\n", name);
        hr_draw_senders(&self->pictures, trial->iterations, plan->jobs, plan->iterations);
    }
}

static bool try_way(lab *self, const char *name, const hr_lab_plan *plan, hr_lab_way way,
                    hr_error *err) {
    hr_log("%s: %d iterations of %d job%s", name, plan->iterations, plan->jobs,
           plan->jobs > 1 ? "s" : "");
    hr_lab_trial trial;
    way.alone_s_per_byte = self->alone_s_per_byte;
    bool ok = hr_lab_trial_run(&trial, plan, &way, err);
    if (ok)
        record(self, name, plan, &trial);
    if (self->alone_s_per_byte == 0)
        self->alone_s_per_byte = trial.s_per_byte;
    free(trial.iterations);
    return ok;
}

// So that what is missing shows before a minute of other trials.
static bool check_mlcc(const lab *self, hr_error *err) {
    for (size_t i = 0; i < HR_COUNT(ways); i++) {
        hr_mlcc_job *job = NULL;
        if (self->chosen[i] && !ways[i].way.algorithm &&
            !hr_mlcc_open(&job, &(hr_mlcc_options){.base = ways[i].way.base, .label = "lab"}, err))
            return false;
        hr_mlcc_close(job);
    }
    return true;
}

static bool try_all(lab *self, hr_error *err) {
    hr_lab_plan lone = self->plan;
    lone.jobs = 1;
    lone.bulk = false;
    lone.late_s = 0;
    lone.iterations = lone.iterations > 20 ? lone.iterations / 2 : lone.iterations;
    hr_testbed first;
    bool ok = hr_testbed_open(&first, &lone.bottleneck, err);
    hr_testbed_close(&first);
    ok = ok && check_mlcc(self, err) &&
         try_way(self, "alone", &lone, (hr_lab_way){.algorithm = "cubic"}, err);
    for (size_t i = 0; ok && i < HR_COUNT(ways); i++)
        ok = !self->chosen[i] || try_way(self, ways[i].name, &self->plan, ways[i].way, err);
    return ok && hr_buf_check(&self->table, err) && hr_buf_check(&self->pictures, err);
}

static bool report(const lab *self, bool as_json, hr_error *err) {
    const hr_lab_plan *plan = &self->plan;
    double bound = 1 + (plan->jobs - 1) * plan->duty;
    if (as_json)
        return hr_print_json(json_pack("{si so so sO}", "jobs", plan->jobs, "duty",
                                       hr_json_float((float)plan->duty), "bound",
                                       hr_json_float((float)bound), "algorithms", self->results),
                             err);
    printf(
        "%d job%s at %.0f%% duty on %g Mbit/s. Without loss, sharing can cost at most %.2fx.\n\n",
        plan->jobs, plan->jobs > 1 ? "s" : "", 100 * plan->duty, plan->bottleneck.bits_per_s / 1e6,
        bound);
    printf("%-10s %9s %9s %9s %9s %11s%s\n%s%s", "", "mean ms", "p99 ms", "slowdown", "drops",
           "settled at", plan->bulk ? "  bulk Mbit/s" : "", hr_buf_text(&self->table),
           hr_buf_text(&self->pictures));
    return true;
}

static bool run(const hr_args *args, hr_error *err) {
    lab self = {.results = json_object()};
    hr_catch_stop_signals();
    bool ok = read_plan(&self.plan, args, err) &&
              read_algorithms(&self, hr_args_text(args, "algorithms"), err) &&
              try_all(&self, err) && report(&self, hr_args_text(args, "json"), err);
    json_decref(self.results);
    hr_buf_free(&self.table);
    hr_buf_free(&self.pictures);
    return ok;
}

const hr_command hr_mlcc_lab_command = {
    .name = "mlcc lab",
    .summary = "Compare congestion controls on periodic jobs, over real TCP",
    .details =
        "Builds a bottleneck out of network namespaces of its own, which go when it ends. Figures\n"
        "are about the second half, and drops are for each iteration of a job. It needs root,\n"
        "and an idle machine.",
    .example = "sudo headrace mlcc lab --jobs 6",
    .flags = {{"jobs", "N", "(default: 2)"},
              {"duty", "SHARE", "of a lone job's time that it sends (default: 0.9 / jobs)"},
              {"period", "MS[,MS...]", "a lone job's iteration (default: 300)"},
              {"sockets", "N", "of a job (default: 4)"},
              {"iterations", "N", "of a job (default: 40)"},
              {"rate", "MBIT", "of the bottleneck, a second (default: 200)"},
              {"queue", "PACKETS", "of the bottleneck (default: 100)"},
              {"straggle", "CHANCE", "that the first job computes twice as long (default: 0)"},
              {"seed", "N", "for the straggler (default: 1)"},
              {"late", "MS", "start the last job then, and count from there"},
              {"bulk", NULL, "add an endless CUBIC flow"},
              {"default-tcp", NULL, "keep TCP's least timeout of 200 ms, in place of 10"},
              {"algorithms", "LIST", "(default: reno,cubic,bbr,mlcc-reno,mlcc-cubic)"},
              HR_FLAG_JSON},
    .run = run,
};
