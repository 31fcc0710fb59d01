#include "mlcc/programs.h"

#include "base/embed.h"
#include "base/file.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#define EMBED(name) HR_EMBED(hr_bpf_##name, HR_BPF_FOLDER "/mlcc_" #name ".bpf.o")

EMBED(RENO);
EMBED(CUBIC);

#define QUOTED(word) #word
#define NAME_OF(macro) QUOTED(macro)

static const char kernel_types[] = "/sys/kernel/btf/vmlinux";
static const uint32_t only_key = 0;

struct hr_programs {
    hr_buf image;
    struct bpf_object *object;
    struct bpf_map *job, *algorithm;
    struct bpf_link *adoption;
    hr_mlcc_record record;
};

static int print_if_asked(enum libbpf_print_level level, const char *format, va_list arguments) {
    return level != LIBBPF_DEBUG && getenv("HEADRACE_BPF_LOG") ? vfprintf(stderr, format, arguments)
                                                               : 0;
}

// Of errno.
static bool explain(const char *step, hr_error *err) {
    if (errno == EPERM)
        return hr_fail(err,
                       "MLCC needs root, or CAP_BPF, CAP_PERFMON and CAP_NET_ADMIN, to %s; start "
                       "it as `sudo -E headrace mlcc run --user $USER -- COMMAND`, and a container "
                       "with --privileged",
                       step);
    int cause = errno;
    if (!hr_file_exists(kernel_types))
        return hr_fail(err,
                       "MLCC needs %s, which is not there; mount /sys, or boot a kernel with "
                       "CONFIG_DEBUG_INFO_BTF, such as Debian 12's",
                       kernel_types);
    return hr_fail(
        err,
        "the kernel would not %s (%s); MLCC needs Linux 5.13 or later with CONFIG_BPF_JIT "
        "and CONFIG_CGROUP_BPF, and its cubic CONFIG_TCP_CONG_CUBIC. HEADRACE_BPF_LOG=1 "
        "shows more",
        step, strerror(cause));
}

static bool choose_name(hr_mlcc_record *record, hr_error *err) {
    static const char letters[] = "0123456789abcdefghijklmnopqrstuvwxyz";
    unsigned char drawn[4];
    if (getrandom(drawn, sizeof drawn, 0) != sizeof drawn)
        return hr_fail_errno(err, "cannot draw a name for the job");
    char *end =
        stpcpy(record->algorithm, record->base == HR_MLCC_RENO ? "mlcc_reno_" : "mlcc_cubic_");
    for (size_t i = 0; i < sizeof drawn; i++)
        *end++ = letters[drawn[i] % (sizeof letters - 1)];
    *end = '\0';
    return true;
}

// libbpf 1.1 has no way to change a struct_ops once its object is open.
static bool copy_image(hr_buf *image, const hr_mlcc_record *record, hr_error *err) {
    bool is_reno = record->base == HR_MLCC_RENO;
    uintptr_t start = (uintptr_t)(is_reno ? hr_bpf_RENO : hr_bpf_CUBIC);
    uintptr_t end = (uintptr_t)(is_reno ? hr_bpf_RENO_end : hr_bpf_CUBIC_end);
    hr_buf_append(image, is_reno ? hr_bpf_RENO : hr_bpf_CUBIC, end - start);
    if (!hr_buf_check(image, err))
        return false;
    char *name = memmem(image->data, image->size, HR_MLCC_UNNAMED, HR_ALGORITHM_NAME);
    if (!name)
        return hr_fail(err, "the embedded BPF object is damaged; build headrace again");
    memcpy(name, record->algorithm, HR_ALGORITHM_NAME);
    return true;
}

static struct bpf_map_info describe_map(int map) {
    struct bpf_map_info info = {0};
    uint32_t size = sizeof info;
    bpf_obj_get_info_by_fd(map, &info, &size);
    return info;
}

bool hr_programs_load(hr_programs **out, hr_mlcc_record *record, hr_error *err) {
    hr_programs *self = *out = calloc(1, sizeof *self);
    if (!self)
        return hr_no_memory(err);
    if (!choose_name(record, err) || !copy_image(&self->image, record, err))
        return false;
    self->record = *record;
    libbpf_set_print(print_if_asked);
    self->object = bpf_object__open_mem(self->image.data, self->image.size, NULL);
    if (!self->object || bpf_object__load(self->object) != 0)
        return explain("load its programs", err);
    self->job = bpf_object__find_map_by_name(self->object, NAME_OF(HR_MLCC_MAP));
    self->algorithm = bpf_object__find_map_by_name(self->object, "hr_mlcc_tcp");
    return true;
}

uint32_t hr_programs_id(const hr_programs *programs) {
    return describe_map(bpf_map__fd(programs->job)).id;
}

int hr_programs_algorithm(const hr_programs *programs) {
    return bpf_map__fd(programs->algorithm);
}

// In this order, so that a survey finds the link of every algorithm that is registered.
bool hr_programs_attach(hr_programs *programs, const char *cgroup, hr_error *err) {
    int folder = open(cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return hr_fail_errno(err, "cannot open %s", cgroup);
    programs->adoption = bpf_program__attach_cgroup(
        bpf_object__find_program_by_name(programs->object, "mlcc_adopt"), folder);
    bool ok = programs->adoption || explain("attach a program to a cgroup", err);
    close(folder);
    if (!ok)
        return false;
    struct bpf_link_info link = {0};
    uint32_t size = sizeof link;
    bpf_obj_get_info_by_fd(bpf_link__fd(programs->adoption), &link, &size);
    programs->record.link_id = link.id;
    programs->record.algorithm_id = describe_map(hr_programs_algorithm(programs)).id;
    struct bpf_link *registration = NULL;
    if (bpf_map_update_elem(bpf_map__fd(programs->job), &only_key, &programs->record, BPF_ANY) !=
            0 ||
        !(registration = bpf_map__attach_struct_ops(programs->algorithm)))
        return explain("register a congestion control", err);
    bpf_link__disconnect(registration);
    bpf_link__destroy(registration);
    return true;
}

void hr_programs_unregister(int algorithm) {
    bpf_map_delete_elem(algorithm, &only_key);
}

void hr_programs_close(hr_programs *programs) {
    if (!programs)
        return;
    bpf_link__destroy(programs->adoption);
    bpf_object__close(programs->object);
    hr_buf_free(&programs->image);
    free(programs);
}

// False for any other map.
static bool read_record(uint32_t id, hr_mlcc_record *record) {
    int map = bpf_map_get_fd_by_id(id);
    if (map < 0)
        return false;
    struct bpf_map_info info = describe_map(map);
    bool found = strcmp(info.name, NAME_OF(HR_MLCC_MAP)) == 0 && info.key_size == sizeof only_key &&
                 info.type == BPF_MAP_TYPE_ARRAY && info.value_size == sizeof *record &&
                 bpf_map_lookup_elem(map, &only_key, record) == 0;
    close(map);
    return found;
}

static bool is_gone(int descriptor) {
    if (descriptor >= 0)
        close(descriptor);
    return descriptor == -ENOENT;
}

static bool has_lost_its_owner(const hr_mlcc_record *record) {
    return record->link_id && is_gone(bpf_link_get_fd_by_id(record->link_id));
}

bool hr_programs_are_ownerless(uint32_t id) {
    hr_mlcc_record record;
    return read_record(id, &record) ? has_lost_its_owner(&record)
                                    : is_gone(bpf_map_get_fd_by_id(id));
}

bool hr_programs_survey(hr_record_visitor *visit, void *context, hr_error *err) {
    int outcome;
    for (uint32_t id = 0; (outcome = bpf_map_get_next_id(id, &id)) == 0;) {
        hr_mlcc_record record;
        if (!read_record(id, &record) || !record.link_id)
            continue;
        if (has_lost_its_owner(&record)) {
            int algorithm = bpf_map_get_fd_by_id(record.algorithm_id);
            if (algorithm >= 0) {
                hr_programs_unregister(algorithm);
                close(algorithm);
            }
        } else if (visit) {
            visit(context, &record);
        }
    }
    if (outcome == -EPERM)
        return hr_fail(err, "listing the jobs needs root, or CAP_SYS_ADMIN; run it with sudo");
    return outcome == -ENOENT || explain("list its BPF maps", err);
}
