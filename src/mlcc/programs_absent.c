// For a build without libbpf or clang.
#include "mlcc/programs.h"

static bool refuse(hr_error *err) {
    return hr_fail(err, "this headrace was built without MLCC; install libbpf-dev and clang, and "
                        "build it again");
}

bool hr_programs_load(hr_programs **out, hr_mlcc_record *record, hr_error *err) {
    (void)out, (void)record;
    return refuse(err);
}

uint32_t hr_programs_id(const hr_programs *programs) {
    (void)programs;
    return 0;
}

bool hr_programs_attach(hr_programs *programs, const char *cgroup, hr_error *err) {
    (void)programs, (void)cgroup;
    return refuse(err);
}

int hr_programs_algorithm(const hr_programs *programs) {
    (void)programs;
    return -1;
}

void hr_programs_unregister(int algorithm) {
    (void)algorithm;
}

void hr_programs_close(hr_programs *programs) {
    (void)programs;
}

bool hr_programs_survey(hr_record_visitor *visit, void *context, hr_error *err) {
    (void)visit, (void)context;
    return refuse(err);
}

bool hr_programs_are_ownerless(uint32_t id) {
    (void)id;
    return false;
}
