// Bytes to flip in the header, and then the table, the config, the chat and the saved tokenizer.
// The weights are filler, and every checksum is made right, so that the checks behind them run.
#include "lm/tiles.h"
#include "fuzz/targets/models.h"
#include "lm/tiles_format.h"

static const hr_tiles_section given[] = {HR_TILES_TABLE, HR_TILES_CONFIG, HR_TILES_CHAT,
                                         HR_TILES_TOKENIZER};

// Returns the size of the weights.
static size_t sum_tensors(fuzz_bytes table, hr_buf *checksums) {
    size_t size = 0;
    for (hr_tiles_entry entry; table.size >= sizeof entry; size += entry.size) {
        memcpy(&entry, table.data, sizeof entry);
        table = (fuzz_bytes){table.data + sizeof entry, table.size - sizeof entry};
        if (entry.size > FUZZ_FILLER_BYTES - size)
            break;
        uint64_t checksum = XXH3_64bits(fuzz_filler() + size, entry.size);
        hr_buf_append(checksums, &checksum, sizeof checksum);
    }
    return size;
}

static void run(fuzz_bytes input) {
    fuzz_bytes flips = fuzz_part(&input), sections[HR_TILES_SECTIONS] = {0};
    for (size_t i = 0; i < HR_COUNT(given); i++)
        sections[given[i]] = fuzz_part(&input);
    hr_buf checksums = {0}, file = {0};
    sections[HR_TILES_WEIGHTS] = (fuzz_bytes){(const char *)fuzz_filler(),
                                              sum_tensors(sections[HR_TILES_TABLE], &checksums)};
    sections[HR_TILES_CHECKSUMS] = (fuzz_bytes){checksums.data, checksums.size};

    hr_tiles_header header = {.version = HR_TILES_VERSION};
    memcpy(header.magic, HR_TILES_MAGIC, sizeof header.magic);
    for (int i = 0; i < HR_TILES_SECTIONS; i++) {
        header.sections[i].size = sections[i].size;
        header.sections[i].checksum = XXH3_64bits(sections[i].data, sections[i].size);
    }
    for (size_t i = 0; i < flips.size && i < sizeof header; i++)
        ((uint8_t *)&header)[i] ^= (uint8_t)flips.data[i];
    header.checksum = hr_tiles_header_checksum(&header);
    hr_buf_append(&file, &header, sizeof header);
    for (int i = 0; i < HR_TILES_SECTIONS; i++)
        hr_buf_append(&file, sections[i].data, sections[i].size);
    fuzz_write("model.tiles", file.data, file.size, 0);
    fuzz_use_model_file("model.tiles", file.size % 2 ? HR_Q8 : HR_AS_STORED);
    hr_buf_free(&checksums);
    hr_buf_free(&file);
}

static void add_seed(hr_buf *seed, const char *family, hr_type type) {
    hr_model *model = fuzz_seed_model(family, type);
    assert_ok(hr_tiles_write(model, "seed.tiles", fuzz_team(), &test_error));
    hr_model_close(model);
    hr_buf file = {0};
    assert_ok(hr_file_read("seed.tiles", &file, &test_error));
    const hr_tiles_header *header = (const hr_tiles_header *)file.data;
    hr_buf_append(seed, header->zeros, offsetof(hr_tiles_header, zeros));
    for (size_t i = 0, next = 0, at = sizeof *header; next < HR_COUNT(given);
         at += header->sections[i++].size) {
        if (i != given[next])
            continue;
        hr_buf_puts(seed, FUZZ_SEPARATOR);
        hr_buf_append(seed, file.data + at, header->sections[i].size);
        next++;
    }
    hr_buf_free(&file);
}

static void make_seeds(fuzz_list *seeds) {
    add_seed(fuzz_add(seeds), "llama", HR_Q4);
    add_seed(fuzz_add(seeds), "gpt2", HR_BF16);
    add_seed(fuzz_add(seeds), "qwen3_moe", HR_Q8);
}

const fuzz_target fuzz_tiles = {"tiles", run, make_seeds, 150};
