// A model as a GGUF file for llama.cpp, with a Modelfile for Ollama beside it.
#ifndef HR_LM_GGUF_EXPORT_H
#define HR_LM_GGUF_EXPORT_H

#include "lm/adapter.h"

typedef struct {
    const hr_model *model;     // loaded
    const hr_adapter *adapter; // to merge; may be NULL
    hr_type type;              // of the matrices: f32, f16, bf16 or q8
    const hr_chat *chat;
    const json_t *template_args; // which the file's template then sets itself; may be NULL
    hr_stop_set stop;
    double temperature; // the Modelfile's
} hr_gguf_contents;

// Makes the file's folder if it is missing. A model that llama.cpp would compute differently is
// refused, and then nothing is written.
bool hr_gguf_export(const hr_gguf_contents *contents, const char *path, hr_error *err);

#endif
