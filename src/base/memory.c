#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

// Under AddressSanitizer, the gaps between buffers catch overruns as malloc's would.
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
#endif

enum { CACHE_LINE = 64 };

void *hr_arena_take(hr_arena *arena, size_t count, size_t item_size) {
    size_t start = arena->used, size, end;
    if (__builtin_mul_overflow(count, item_size, &size) ||
        __builtin_add_overflow(start, size, &end) || end > SIZE_MAX / 4) {
        arena->used = SIZE_MAX / 4; // more than any system maps
        return NULL;
    }
    arena->used = (end / CACHE_LINE + 2) * CACHE_LINE;
    if (!arena->base)
        return NULL;
    ASAN_POISON_MEMORY_REGION(arena->base + end, arena->used - end);
    return arena->base + start;
}

hr_arena hr_arena_reuse(const hr_arena *arena, size_t start, size_t end) {
    ASAN_UNPOISON_MEMORY_REGION(arena->base + start, end - start);
    return (hr_arena){.base = arena->base, .used = start, .size = end};
}

bool hr_arena_allocate(hr_arena *arena, hr_error *err) {
    size_t size = arena->used + CACHE_LINE;
    void *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED)
        return hr_fail_errno(err, "cannot get %.1f GiB of memory", hr_gibibytes(size));
    madvise(base, size, MADV_HUGEPAGE);
    *arena = (hr_arena){.base = base, .size = size};
    return true;
}

void hr_arena_free(hr_arena *arena) {
    if (arena->base) {
        ASAN_UNPOISON_MEMORY_REGION(arena->base, arena->size);
        munmap(arena->base, arena->size);
    }
    *arena = (hr_arena){0};
}

// The number that follows `label` at the start of a line, or 0.
static size_t read_figure(const char *path, const char *label) {
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    char line[256];
    size_t figure = 0;
    while (!figure && fgets(line, sizeof line, file))
        if (strncmp(line, label, strlen(label)) == 0)
            figure = strtoull(line + strlen(label), NULL, 10);
    fclose(file);
    return figure;
}

size_t hr_memory_resident(void) {
    return read_figure("/proc/self/status", "VmRSS:") * 1024;
}

size_t hr_memory_available(void) {
    size_t available = read_figure("/proc/meminfo", "MemAvailable:") * 1024;
    if (!available)
        available = SIZE_MAX;
    size_t limit = read_figure("/sys/fs/cgroup/memory.max", "");
    size_t held = read_figure("/sys/fs/cgroup/memory.stat", "anon ");
    return limit > held && limit - held < available ? limit - held : available;
}
