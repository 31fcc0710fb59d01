#include "base/clock.h"
#include "cli/commands.h"
#include "mlcc/job.h"

#include <stdio.h>
#include <string.h>

static json_t *milliseconds(uint64_t ns) {
    return ns ? hr_json_float((float)((double)ns / 1e6)) : json_null();
}

static void add_job(void *jobs, const hr_mlcc_record *record) {
    const hr_rhythm *rhythm = &record->rhythm;
    uint32_t progress = hr_rhythm_progress(rhythm);
    bool is_periodic = progress != HR_NOT_PERIODIC;
    json_array_append_new(
        jobs,
        json_pack(
            "{sI so so sb so so so so sI sI sI sI so}", "pid", (json_int_t)record->pid, "name",
            hr_json_text(record->label, strnlen(record->label, sizeof record->label)), "algorithm",
            hr_json_text(record->algorithm, strnlen(record->algorithm, sizeof record->algorithm)),
            "periodic", is_periodic, "size",
            is_periodic ? json_integer((json_int_t)hr_rhythm_bytes(rhythm)) : json_null(),
            "period_ms", milliseconds(is_periodic ? rhythm->period_ns : 0), "gap_ms",
            milliseconds(hr_rhythm_threshold_ns(rhythm)), "progress",
            is_periodic ? hr_json_float((float)progress / HR_MLCC_ONE) : json_null(), "iterations",
            (json_int_t)rhythm->iterations, "bytes", (json_int_t)rhythm->sent, "sockets",
            (json_int_t)record->sockets, "refused_sockets", (json_int_t)record->refused_sockets,
            "idle_s",
            record->last_ack_ns
                ? hr_json_float((float)(hr_now() - (double)record->last_ack_ns / 1e9))
                : json_null()));
}

static void print_figure(const json_t *job, const char *key, double scale, int decimals) {
    const json_t *value = json_object_get(job, key);
    if (json_is_number(value))
        printf(" %10.*f", decimals, json_number_value(value) * scale);
    else
        printf(" %10s", "-");
}

static void print_job(const json_t *job) {
    printf("%-15s", hr_json_string_at(job, "algorithm"));
    print_figure(job, "pid", 1, 0);
    print_figure(job, "sockets", 1, 0);
    print_figure(job, "size", 1e-6, 2);
    print_figure(job, "period_ms", 1, 0);
    print_figure(job, "progress", 1, 2);
    print_figure(job, "iterations", 1, 0);
    printf("  ");
    for (const char *c = hr_json_string_at(job, "name"); *c; c++)
        putchar((unsigned char)*c < ' ' || *c == '\x7f' ? '?' : *c);
    puts(json_is_true(json_object_get(job, "periodic")) ? "" : " (not periodic)");
}

static bool run(const hr_args *args, hr_error *err) {
    json_t *jobs = json_array();
    bool ok = jobs ? hr_programs_survey(add_job, jobs, err) : hr_no_memory(err);
    if (ok && hr_args_text(args, "json"))
        return hr_print_json(json_pack("{so}", "jobs", jobs), err);
    if (ok && json_array_size(jobs) == 0)
        puts("No job runs under MLCC. `headrace mlcc run -- COMMAND` starts one.");
    else if (ok)
        printf("%-15s %10s %10s %10s %10s %10s %10s  %s\n", "algorithm", "process", "sockets",
               "size MB", "period ms", "progress", "iterations", "name");
    for (size_t i = 0; ok && i < json_array_size(jobs); i++)
        print_job(json_array_get(jobs, i));
    json_decref(jobs);
    return ok;
}

const hr_command hr_mlcc_status_command = {
    .name = "mlcc status",
    .summary = "Show each MLCC job's learned size, period and progress",
    .details = "A job that is not periodic, or not yet, runs as its base algorithm. It needs root.",
    .example = "sudo headrace mlcc status",
    .flags = {HR_FLAG_JSON},
    .run = run,
};
