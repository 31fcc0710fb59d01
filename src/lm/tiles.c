// Reads a .tiles file. A checksum proves nothing about the writer, so every size is checked too.
#include "lm/tiles.h"

#include "lm/tiles_format.h"
#include "lm/tiles_stamp.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define WAY_OUT "; copy it again, or make it anew with `headrace convert`"

// A file of up to ALWAYS_CHECKED_BYTES takes too little time to be worth trusting.
enum { MOST_ROWS = 1 << 28, ALWAYS_CHECKED_BYTES = 128 << 20 };

typedef struct {
    size_t offset, size;
    uint64_t checksum;
    int tensor;
} piece;

struct hr_tiles {
    hr_source source;
    hr_path path;
    hr_stamp stamp; // from before it was mapped
    hr_mapping file, sections[HR_TILES_SECTIONS];
    uint64_t fingerprint;
    hr_tensor *tensors;
    size_t count;
    json_t *index_of; // by name
    piece *pieces;
    size_t piece_count, piece_capacity;
};

static const char *const section_names[HR_TILES_SECTIONS] = {
    "weights",       "table of tensors", "table of checksums", "config",
    "chat template", "tokenizer",        "tokenizer.json",     "tokenizer_config.json",
};

static bool has(const hr_source *source, const char *name) {
    return json_object_get(((const hr_tiles *)source)->index_of, name) != NULL;
}

static bool get(hr_source *source, const char *name, hr_stored_tensor *stored, hr_error *err) {
    const hr_tiles *tiles = (const hr_tiles *)source;
    const json_t *index = json_object_get(tiles->index_of, name);
    if (!index)
        return hr_reject(err, "%s has no tensor %s, which its config calls for" WAY_OUT,
                         source->name, name);
    const hr_tensor *tensor = &tiles->tensors[json_integer_value(index)];
    *stored = (hr_stored_tensor){.source = source,
                                 .type = tensor->type,
                                 .rank = tensor->rows ? 2 : 1,
                                 .rows = hr_max(1, tensor->rows),
                                 .cols = tensor->cols,
                                 .data = tiles->sections[HR_TILES_WEIGHTS].data + tensor->offset,
                                 .size = hr_tensor_bytes(tensor),
                                 .upright = true};
    return true;
}

static const uint8_t *panel_of(const hr_stored_tensor *tensor, int row) {
    return tensor->data + row / HR_PANEL * hr_panel_bytes(tensor->type, tensor->cols);
}

static void read_values(const hr_stored_tensor *tensor, int row, int first, int count, float *out) {
    if (tensor->rank == 1) {
        memcpy(out, tensor->data + first * sizeof *out, count * sizeof *out);
        return;
    }
    for (int col = first, end = first + count; col < end;) {
        int start = col / HR_BLOCK * HR_BLOCK, stop = hr_min(end, start + HR_BLOCK);
        float block[HR_BLOCK];
        hr_types[tensor->type].read_row(block,
                                        panel_of(tensor, row) + hr_panel_bytes(tensor->type, start),
                                        row % HR_PANEL, stop - start);
        memcpy(out + (col - first), block + (col - start), (stop - col) * sizeof *out);
        col = stop;
    }
}

static bool pack(const hr_stored_tensor *tensor, int first_row, int count, void *panel) {
    if (tensor->rank == 1 || first_row % HR_PANEL ||
        count != hr_min(HR_PANEL, tensor->rows - first_row))
        return false;
    memcpy(panel, panel_of(tensor, first_row), hr_panel_bytes(tensor->type, tensor->cols));
    return true;
}

static void release_pages(const hr_source *source) {
    hr_file_release_pages(&((const hr_tiles *)source)->file);
}

static void close_tiles(hr_source *source) {
    hr_tiles *tiles = (hr_tiles *)source;
    hr_file_unmap(&tiles->file);
    json_decref(tiles->index_of);
    free(tiles->tensors);
    free(tiles->pieces);
    free(tiles);
}

static const hr_source_kind kind = {has, get, read_values, pack, release_pages, close_tiles};

// Also the rest of the pages that the range touches, which stay readable.
static void release_range(const uint8_t *data, size_t size) {
    size_t before = (uintptr_t)data % (size_t)getpagesize();
    hr_file_release_pages(&(hr_mapping){data - before, size + before});
}

static bool check_header(const hr_tiles *tiles, hr_error *err) {
    const char *path = tiles->path.text;
    const hr_tiles_header *header = (const hr_tiles_header *)tiles->file.data;
    size_t size = tiles->file.size;
    if (size >= sizeof header->magic &&
        memcmp(header->magic, HR_TILES_MAGIC, sizeof header->magic) != 0)
        return hr_reject(err, "%s is not a .tiles file: it does not start with HRTILES" WAY_OUT,
                         path);
    if (size < sizeof *header)
        return hr_reject(err, "%s is cut off: its %zu bytes do not hold its header" WAY_OUT, path,
                         size);
    if (header->version != HR_TILES_VERSION)
        return hr_reject(err,
                         "%s has format version %" PRIu64 ", but this program reads version %d; "
                         "make it anew with `headrace convert`",
                         path, header->version, HR_TILES_VERSION);
    return header->checksum == hr_tiles_header_checksum(header) ||
           hr_reject(err, "%s is damaged: the checksum of its header is wrong" WAY_OUT, path);
}

static bool find_sections(hr_tiles *tiles, hr_error *err) {
    const hr_tiles_header *header = (const hr_tiles_header *)tiles->file.data;
    const char *path = tiles->path.text;
    size_t at = sizeof *header;
    for (int i = 0; i < HR_TILES_SECTIONS; i++) {
        hr_mapping section = {tiles->file.data + at, header->sections[i].size};
        if (section.size > tiles->file.size - at)
            return hr_reject(err, "%s is cut off: it ends at byte %zu, within its %s" WAY_OUT, path,
                             tiles->file.size, section_names[i]);
        if (i != HR_TILES_WEIGHTS &&
            XXH3_64bits(section.data, section.size) != header->sections[i].checksum)
            return hr_reject(err, "%s is damaged: the checksum of its %s is wrong" WAY_OUT, path,
                             section_names[i]);
        tiles->sections[i] = section;
        at += section.size;
    }
    tiles->fingerprint = header->fingerprint;
    return at == tiles->file.size ||
           hr_reject(err, "%s is damaged: %zu bytes follow its end" WAY_OUT, path,
                     tiles->file.size - at);
}

static bool read_entry(const hr_tiles_entry *entry, size_t offset, size_t room, hr_tensor *tensor) {
    *tensor = (hr_tensor){.rows = entry->rows, .cols = entry->cols, .offset = offset};
    _Static_assert(sizeof tensor->name == sizeof entry->name, "a name must fit");
    memcpy(tensor->name, entry->name, sizeof tensor->name);
    while (tensor->type < HR_TYPE_COUNT &&
           strncmp(entry->type, hr_types[tensor->type].name, sizeof entry->type) != 0)
        tensor->type++;
    return !entry->name[sizeof entry->name - 1] && tensor->type < HR_TYPE_COUNT &&
           entry->rows >= 0 && entry->rows <= MOST_ROWS && entry->cols > 0 &&
           entry->cols <= MOST_ROWS && (entry->rows || tensor->type == HR_F32) &&
           entry->offset == offset && entry->size % HR_TENSOR_ALIGNMENT == 0 &&
           entry->size >= hr_tensor_bytes(tensor) && entry->size <= room;
}

static bool add_pieces(hr_tiles *tiles, const hr_tiles_entry *entry, int tensor) {
    for (size_t done = 0; done < entry->size; done += HR_TILES_PIECE_BYTES) {
        if (!hr_grow(&tiles->pieces, &tiles->piece_capacity, tiles->piece_count + 1, sizeof(piece)))
            return false;
        size_t rest = entry->size - done;
        tiles->pieces[tiles->piece_count++] =
            (piece){entry->offset + done, rest < HR_TILES_PIECE_BYTES ? rest : HR_TILES_PIECE_BYTES,
                    .tensor = tensor};
    }
    return true;
}

static bool read_table(hr_tiles *tiles, hr_error *err) {
    const hr_mapping *table = &tiles->sections[HR_TILES_TABLE];
    size_t size = tiles->sections[HR_TILES_WEIGHTS].size, offset = 0;
    tiles->count = table->size / sizeof(hr_tiles_entry);
    tiles->tensors = calloc(tiles->count + 1, sizeof *tiles->tensors);
    tiles->index_of = json_object();
    if (!tiles->tensors || !tiles->index_of)
        return hr_no_memory(err);
    for (size_t i = 0; i < tiles->count; i++) {
        hr_tiles_entry entry;
        memcpy(&entry, table->data + i * sizeof entry, sizeof entry);
        if (!read_entry(&entry, offset, size - offset, &tiles->tensors[i]))
            return hr_reject(err,
                             "%s is damaged: tensor %zu of its table has an impossible name, type, "
                             "shape or place" WAY_OUT,
                             tiles->path.text, i);
        if (!add_pieces(tiles, &entry, (int)i) ||
            json_object_set_new_nocheck(tiles->index_of, entry.name, json_integer((json_int_t)i)))
            return hr_no_memory(err);
        offset += entry.size;
    }
    const hr_mapping *checksums = &tiles->sections[HR_TILES_CHECKSUMS];
    if (offset != size || table->size % sizeof(hr_tiles_entry) ||
        checksums->size != tiles->piece_count * sizeof(uint64_t))
        return hr_reject(err, "%s is damaged: its tables do not cover its weights" WAY_OUT,
                         tiles->path.text);
    for (size_t i = 0; i < tiles->piece_count; i++)
        memcpy(&tiles->pieces[i].checksum, checksums->data + i * sizeof(uint64_t),
               sizeof(uint64_t));
    return true;
}

static bool read_json(const hr_tiles *tiles, hr_tiles_section which, json_t **object,
                      hr_error *err) {
    const hr_mapping *text = &tiles->sections[which];
    *object = NULL;
    if (text->size == 0)
        return hr_reject(err, "%s was made from a model without a %s; convert one that has it",
                         tiles->path.text, which == HR_TILES_CONFIG ? "config" : "tokenizer");
    if (hr_json_parse((const char *)text->data, text->size, object, err) && json_is_object(*object))
        return true;
    json_decref(*object);
    *object = NULL;
    return hr_reject(err, "%s is damaged: its %s is not a JSON object" WAY_OUT, tiles->path.text,
                     section_names[which]);
}

static bool read_tokenizer(const hr_package *package, json_t **tokenizer, json_t **config,
                           hr_error *err) {
    const hr_tiles *tiles = hr_tiles_of(package);
    *tokenizer = NULL;
    if (read_json(tiles, HR_TILES_TOKENIZER_CONFIG, config, err) &&
        read_json(tiles, HR_TILES_TOKENIZER_JSON, tokenizer, err))
        return true;
    json_decref(*config);
    *config = NULL;
    return false;
}

bool hr_tiles_read_package(hr_package *package, hr_error *err) {
    hr_tiles *tiles = calloc(1, sizeof *tiles);
    if (!tiles)
        return hr_no_memory(err);
    tiles->path = package->path;
    tiles->stamp = hr_stamp_take(tiles->path.text);
    tiles->source = (hr_source){&kind, tiles->path.text};
    package->source = &tiles->source;
    package->read_tokenizer = read_tokenizer;
    bool ok = hr_file_map(tiles->path.text, &tiles->file, err) && check_header(tiles, err) &&
              find_sections(tiles, err) && read_table(tiles, err) &&
              read_json(tiles, HR_TILES_CONFIG, &package->config, err);
    release_pages(&tiles->source);
    return ok;
}

const hr_tiles *hr_tiles_of(const hr_package *package) {
    return package->source && package->source->kind == &kind ? (const hr_tiles *)package->source
                                                             : NULL;
}

bool hr_tiles_chat(const hr_tiles *tiles, hr_chat **out, const hr_chat_options *options,
                   hr_error *err) {
    const hr_mapping *saved = &tiles->sections[HR_TILES_TOKENIZER];
    json_t *config;
    // This may be long after the file was opened, and a page past its end would be a signal.
    hr_stamp now = hr_stamp_take(tiles->path.text);
    if (now.inode == tiles->stamp.inode && now.size < tiles->file.size)
        return hr_fail(err, "%s was cut off while it was in use; restore it", tiles->path.text);
    bool ok = read_json(tiles, HR_TILES_CHAT, &config, err) &&
              (hr_chat_open_saved(out, saved->data, saved->size, config, options, err) ||
               hr_fail_in(err, "%s", tiles->path.text));
    json_decref(config);
    release_range(saved->data, saved->size);
    return ok;
}

uint64_t hr_tiles_fingerprint(const hr_tiles *tiles) {
    return tiles->fingerprint;
}

const uint8_t *hr_tiles_image(const hr_tiles *tiles, const hr_weights *weights) {
    const hr_mapping *image = &tiles->sections[HR_TILES_WEIGHTS];
    bool same = tiles->count == weights->count && image->size == weights->size;
    for (size_t i = 0; same && i < weights->count; i++) {
        const hr_tensor *ours = &weights->tensors[i], *stored = &tiles->tensors[i];
        same = ours->offset == stored->offset && ours->type == stored->type &&
               ours->rows == stored->rows && ours->cols == stored->cols &&
               strcmp(ours->name, stored->name) == 0;
    }
    return same ? image->data : NULL;
}

typedef struct {
    const piece *pieces;
    const uint8_t *first; // the bytes of the first
    uint8_t *copy;
    bool keep;
    atomic_int damaged; // a piece, or -1
} verify_job;

static void verify_piece(void *context, int index, int thread) {
    (void)thread;
    verify_job *job = context;
    const piece *part = &job->pieces[index];
    const uint8_t *bytes = job->first + (part->offset - job->pieces[0].offset);
    if (XXH3_64bits(bytes, part->size) != part->checksum)
        atomic_store(&job->damaged, index);
    if (job->copy)
        memcpy(job->copy + part->offset, bytes, part->size);
    if (!job->keep)
        release_range(bytes, part->size);
}

static bool verify_pieces(const hr_tiles *tiles, verify_job *job, size_t count, hr_team *team,
                          hr_error *err) {
    job->damaged = -1;
    hr_team_run(team, (int)count, verify_piece, job);
    int damaged = atomic_load(&job->damaged);
    return damaged < 0 ||
           hr_reject(err, "%s is damaged: the checksum of tensor %s is wrong" WAY_OUT,
                     tiles->path.text, tiles->tensors[job->pieces[damaged].tensor].name);
}

bool hr_tiles_verify(const hr_tiles *tiles, hr_team *team, void *copy, bool keep, hr_error *err) {
    const char *path = tiles->path.text;
    bool large = tiles->file.size > ALWAYS_CHECKED_BYTES;
    if (large && keep && !copy && hr_stamp_is_trusted(&tiles->stamp, path))
        return true;
    bool settled = large && hr_stamp_settle(&tiles->stamp, path);
    verify_job job = {tiles->pieces, tiles->sections[HR_TILES_WEIGHTS].data, copy, .keep = keep};
    bool sound = verify_pieces(tiles, &job, tiles->piece_count, team, err);
    if (sound && settled)
        hr_stamp_record(&tiles->stamp, path);
    if (!sound && large)
        hr_stamp_forget(&tiles->stamp);
    return sound;
}

hr_read hr_tiles_read_of(size_t offset, size_t size, uint8_t *buffer) {
    size_t start = HR_TILES_HEADER_BYTES + offset, skip = start % HR_READ_ALIGNMENT;
    return (hr_read){buffer, start - skip, hr_read_round_up(skip + size), skip,
                     .needed = skip + size};
}

// The first that starts at the offset or later.
static size_t find_piece(const hr_tiles *tiles, size_t offset) {
    size_t low = 0, high = tiles->piece_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (tiles->pieces[middle].offset < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool hr_tiles_check_read(const hr_tiles *tiles, const hr_reader *reader, const hr_read *read,
                         hr_team *team, hr_error *err) {
    size_t start = read->offset - HR_TILES_HEADER_BYTES,
           first = find_piece(tiles, start + read->skip);
    verify_job job = {tiles->pieces + first, read->buffer + read->skip, .keep = true};
    return hr_reader_check(reader, read, err) &&
           verify_pieces(tiles, &job, find_piece(tiles, start + read->needed) - first, team, err);
}
