// A job's BPF programs in the kernel. Errors say what is missing, and how to get it.
#ifndef HR_MLCC_PROGRAMS_H
#define HR_MLCC_PROGRAMS_H

#include "base/error.h"
#include "mlcc/record.h"

typedef struct hr_programs hr_programs;

// Gives the record its algorithm's name. Nothing is in effect yet.
bool hr_programs_load(hr_programs **out, hr_mlcc_record *record, hr_error *err);
// Unique on this machine for as long as the programs exist.
uint32_t hr_programs_id(const hr_programs *programs);
// Registers the algorithm, and switches every socket to it that is made in the cgroup.
bool hr_programs_attach(hr_programs *programs, const char *cgroup, hr_error *err);
// The algorithm outlasts this process, until this descriptor is given to hr_programs_unregister.
int hr_programs_algorithm(const hr_programs *programs);
void hr_programs_unregister(int algorithm);
void hr_programs_close(hr_programs *programs);

// Calls `visit`, unless it is NULL, for each job of this machine whose owner lives, and unregisters
// the algorithms of the others.
typedef void hr_record_visitor(void *context, const hr_mlcc_record *record);
bool hr_programs_survey(hr_record_visitor *visit, void *context, hr_error *err);
// False also when that cannot be told.
bool hr_programs_are_ownerless(uint32_t id);

#endif
