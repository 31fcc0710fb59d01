// Ollama's Modelfile for a GGUF file.
#ifndef HR_LM_GGUF_MODELFILE_H
#define HR_LM_GGUF_MODELFILE_H

#include "base/file.h"
#include "lm/config.h"
#include "text/chat.h"

typedef struct {
    const char *gguf; // the file's path
    const hr_chat *chat;
    bool adds_bos; // the file's tokenizer puts BOS before each prompt
    hr_stop_set stop;
    double temperature;
} hr_modelfile;

// Refuses a path whose last part a Modelfile cannot spell.
bool hr_modelfile_check_path(const char *gguf, hr_error *err);
// Writes `Modelfile` beside the file or, if that is another model's, one named after the file.
bool hr_modelfile_save(const hr_modelfile *modelfile, hr_path *written, hr_error *err);

#endif
