// Writes a .tiles file. Its header goes in last, when the checksums are known.
#include "base/log.h"
#include "lm/tiles.h"
#include "lm/tiles_format.h"
#include "nn/tiler.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
    hr_file_writer file;
    hr_tiler tiler;
    hr_buf sections[HR_TILES_SECTIONS]; // that of the weights holds only what is not written yet
} writer;

// A model without a usable tokenizer can still score tokens and be measured.
static bool add_tokenizer(writer *self, const hr_package *package, hr_error *err) {
    json_t *definition, *config;
    hr_tokenizer *tokenizer = NULL;
    bool ok = package->read_tokenizer(package, &definition, &config, err) &&
              hr_tokenizer_open(&tokenizer, definition, config, err);
    if (ok) {
        hr_json_append(&self->sections[HR_TILES_TOKENIZER_JSON], definition);
        hr_json_append(&self->sections[HR_TILES_TOKENIZER_CONFIG], config);
        json_object_del(config, "added_tokens_decoder");
        hr_json_append(&self->sections[HR_TILES_CHAT], config);
        hr_tokenizer_save(tokenizer, &self->sections[HR_TILES_TOKENIZER]);
    } else if (err->status == HR_BAD_INPUT) {
        hr_log("warning: the file will have no tokenizer, and take only token ids: %s",
               err->message);
        ok = true;
    }
    hr_tokenizer_close(tokenizer);
    json_decref(definition);
    json_decref(config);
    return ok;
}

// Writes the whole pieces that have gathered, and with `all` the rest too.
static void flush(writer *self, bool all) {
    hr_buf *pending = &self->sections[HR_TILES_WEIGHTS];
    size_t end = all ? pending->size : pending->size / HR_TILES_PIECE_BYTES * HR_TILES_PIECE_BYTES;
    for (size_t at = 0; at < end; at += HR_TILES_PIECE_BYTES) {
        uint64_t checksum = XXH3_64bits(
            pending->data + at, end - at < HR_TILES_PIECE_BYTES ? end - at : HR_TILES_PIECE_BYTES);
        hr_buf_append(&self->sections[HR_TILES_CHECKSUMS], &checksum, sizeof checksum);
    }
    hr_file_append(&self->file, pending->data, end);
    memmove(pending->data, pending->data + end, pending->size - end);
    hr_buf_truncate(pending, pending->size - end);
}

static bool put_tensor(writer *self, const hr_tensor *tensor, size_t size, hr_error *err) {
    hr_tiles_entry entry = {
        .rows = tensor->rows, .cols = tensor->cols, .offset = tensor->offset, .size = size};
    memcpy(entry.name, tensor->name, strlen(tensor->name));
    memcpy(entry.type, hr_types[tensor->type].name, strlen(hr_types[tensor->type].name));
    hr_buf_append(&self->sections[HR_TILES_TABLE], &entry, sizeof entry);

    hr_buf *pending = &self->sections[HR_TILES_WEIGHTS];
    size_t panel_bytes = hr_tensor_panel_bytes(tensor), padding = size - hr_tensor_bytes(tensor);
    int panels = hr_tensor_panels(tensor);
    int step = hr_max(4 * hr_team_threads(self->tiler.team),
                      (int)((size_t)2 * HR_TILES_PIECE_BYTES / panel_bytes));
    for (int first = 0; first < panels && !self->file.failure; first += step) {
        int count = hr_min(step, panels - first);
        uint8_t *out = (uint8_t *)hr_buf_extend(pending, count * panel_bytes);
        if (!out)
            return hr_no_memory(err);
        if (!hr_tiler_fill(&self->tiler, tensor, first, count, out, err))
            return false;
        flush(self, false);
    }
    char *zeros = hr_buf_extend(pending, padding);
    if (!zeros)
        return hr_no_memory(err);
    memset(zeros, 0, padding);
    flush(self, true);
    return true;
}

static bool put_all(writer *self, const hr_model *model, hr_error *err) {
    const hr_weights *weights = &model->weights;
    hr_tiles_header header = {.version = HR_TILES_VERSION, .fingerprint = model->fingerprint};
    hr_file_append(&self->file, &header, sizeof header);
    for (size_t i = 0; i < weights->count && !self->file.failure; i++) {
        const hr_tensor *tensor = &weights->tensors[i];
        size_t end = i + 1 < weights->count ? tensor[1].offset : weights->size;
        if (!put_tensor(self, tensor, end - tensor->offset, err))
            return false;
    }
    header.sections[HR_TILES_WEIGHTS].size = weights->size;
    for (int i = HR_TILES_WEIGHTS + 1; i < HR_TILES_SECTIONS; i++) {
        const hr_buf *section = &self->sections[i];
        if (!hr_buf_check(section, err))
            return false;
        header.sections[i].size = section->size;
        header.sections[i].checksum = XXH3_64bits(hr_buf_text(section), section->size);
        hr_file_append(&self->file, section->data, section->size);
    }
    memcpy(header.magic, HR_TILES_MAGIC, sizeof header.magic);
    header.checksum = hr_tiles_header_checksum(&header);
    if (lseek(self->file.fd, 0, SEEK_SET) != 0)
        return hr_fail_errno(err, "cannot write %s", self->file.path.text);
    hr_file_append(&self->file, &header, sizeof header);
    return true;
}

static bool write_file(writer *self, const hr_model *model, const char *path, hr_error *err) {
    if (!hr_file_begin(&self->file, path, err))
        return false;
    hr_team_enter(self->tiler.team);
    bool ok = put_all(self, model, err);
    hr_team_leave(self->tiler.team);
    if (!ok)
        self->file.failure = ECANCELED;
    hr_error already_reported;
    return hr_file_finish(&self->file, ok ? err : &already_reported);
}

// So that the first start need not.
static bool check_written(const char *path, hr_team *team, hr_error *err) {
    hr_package package = {.path = hr_path_format("%s", path)};
    bool ok = hr_tiles_read_package(&package, err) &&
              hr_tiles_verify(hr_tiles_of(&package), team, NULL, false, err);
    hr_package_close(&package);
    return ok;
}

bool hr_tiles_write(const hr_model *model, const char *path, hr_team *team, hr_error *err) {
    writer self = {0};
    hr_json_append(&self.sections[HR_TILES_CONFIG], model->package.config);
    bool ok = hr_tiler_open(&self.tiler, &model->weights, model->source, team, err) &&
              hr_model_verify(model, team, err) && add_tokenizer(&self, &model->package, err) &&
              write_file(&self, model, path, err);
    hr_tiler_close(&self.tiler);
    for (int i = 0; i < HR_TILES_SECTIONS; i++)
        hr_buf_free(&self.sections[i]);
    return ok && check_written(path, team, err);
}
