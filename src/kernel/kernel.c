#include "kernel/kernel.h"

#include "base/buf.h"

#include <stdlib.h>
#ifdef __aarch64__
#include <sys/auxv.h>
#endif

hr_kernel_set hr_kernels;

static bool always(void) {
    return true;
}

#ifdef __x86_64__
static bool has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

static void use_avx2(hr_kernel_set *set) {
    hr_kernels_avx2_gemm(set);
    hr_kernels_avx2_gemm_quantized(set);
    hr_kernels_avx2_quantize(set);
    hr_kernels_avx2_vector(set);
    hr_kernels_avx2_winograd(set);
    hr_kernels_avx2_winograd_words(set);
    hr_kernels_avx2_words(set);
}

static bool has_avx512(void) {
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512vnni");
}

static void use_avx512(hr_kernel_set *set) {
    hr_kernels_avx512_gemm(set);
    hr_kernels_avx512_gemm_quantized(set);
    hr_kernels_avx512_words(set);
    set->winograd.multiply_words = NULL; // f32 is twice as wide here
}
#elif defined(__aarch64__)
static void use_neon(hr_kernel_set *set) {
    hr_kernels_neon_gemm(set);
    hr_kernels_neon_quantize(set);
    hr_kernels_neon_vector(set);
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
        hr_kernels_neon_gemm_quantized(set);
}
#endif

// Each level builds on those before it.
static const struct {
    const char *name;
    bool (*supported)(void);
    void (*overwrite)(hr_kernel_set *set);
} levels[] = {
    {"scalar", always, hr_kernels_scalar},
#ifdef __x86_64__
    {"avx2", has_avx2, use_avx2},
    {"avx512", has_avx512, use_avx512},
#elif defined(__aarch64__)
    {"neon", always, use_neon},
#endif
};

bool hr_kernels_select(hr_kernel_set *set, const char *name, hr_error *err) {
    char offered[64] = "";
    for (size_t i = 0; i < HR_COUNT(levels) && levels[i].supported(); i++) {
        levels[i].overwrite(set);
        set->name = levels[i].name;
        if (name && strcmp(name, set->name) == 0)
            return true;
        strncat(offered, i ? ", " : "", 3);
        strncat(offered, set->name, 8);
    }
    return !name ||
           hr_reject(err, "HEADRACE_ISA is '%s', but this machine can run only %s", name, offered);
}

bool hr_kernels_init(hr_error *err) {
    const char *forced = getenv("HEADRACE_ISA");
    return hr_kernels_select(&hr_kernels, forced && *forced ? forced : NULL, err);
}
