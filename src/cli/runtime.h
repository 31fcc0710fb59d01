// Opens a MODEL argument, by the flags that go with one.
#ifndef HR_CLI_RUNTIME_H
#define HR_CLI_RUNTIME_H

#include "cli/cli.h"
#include "engine/engine.h"
#include "lm/runtime.h"

#define HR_FLAG_QUANT                                                                              \
    { "quant", "TYPE", "f32, bf16, q8 or q4 (default: as the weights are stored)" }
#define HR_FLAG_ADAPTER                                                                            \
    { "adapter", "DIR", "a PEFT LoRA adapter to apply" }
#define HR_FLAG_MEMORY                                                                             \
    { "memory", "SIZE", "the most to hold, such as 2GB; a .tiles file's experts then stay on disk" }

// Under a cap, the longest line of input, and what parsing and tokenising one may take.
enum { HR_CAPPED_LINE = 256 << 10, HR_CAPPED_LINE_ROOM = 32 * HR_CAPPED_LINE };

// 0 is no cap.
bool hr_args_memory(const hr_args *args, size_t *cap, hr_error *err);

// Close it even after a failure.
bool hr_runtime_open(hr_runtime *runtime, const hr_args *args, hr_error *err);
// Does hr_runtime_fit for an engine, and `other_bytes` that the caller will take.
bool hr_runtime_open_engine(const hr_runtime *runtime, hr_engine **out, const hr_engine_plan *plan,
                            size_t other_bytes, const char *advice, hr_error *err);
// Only the pool and the model's layout.
bool hr_runtime_open_unloaded(hr_runtime *runtime, const hr_args *args, hr_error *err);

// With the template and its arguments that an exported adapter or model was trained with, unless
// --chat-template names another.
bool hr_runtime_chat(const hr_runtime *runtime, const hr_args *args, hr_chat **out, hr_error *err);

// The value of --threads, or the number of cores.
bool hr_args_threads(const hr_args *args, int *threads, hr_error *err);

#endif
