// Damaged .tiles files, and forged ones whose checksums are right.
#include "lm/tiles.h"
#include "lm/tiles_format.h"
#include "support/compute.h"

#include <stdio.h>
#include <stdlib.h>

static hr_path folder, path;

static void save(const char *name, json_t *json) {
    assert_ok(hr_json_save(hr_path_join(folder.text, name).text, json, &test_error));
    json_decref(json);
}

static hr_buf make_file(hr_type type) {
    folder = scratch_folder();
    path = hr_path_join(folder.text, "model.tiles");
    hr_model *model = random_model("qwen2", HR_F32, 1);
    assert_ok(hr_weights_save(&model->weights, model->weights.data, &(hr_write_options){0},
                              hr_path_join(folder.text, "model.safetensors").text, &test_error));
    hr_model_close(model);
    save("config.json", small_config("qwen2"));
    save("tokenizer.json",
         json_pack("{s{ss}s{s{sisisi}s[s]}}", "pre_tokenizer", "type", "ByteLevel", "model",
                   "vocab", "a", 0, "b", 1, "ab", 2, "merges", "a b"));
    hr_buf bytes = {0};
    assert_ok(hr_model_open(&model, folder.text, type, &test_error) &&
              hr_tiles_write(model, path.text, team_of(2), &test_error) &&
              hr_file_read(path.text, &bytes, &test_error));
    hr_model_close(model);
    return bytes;
}

// Without the sync of hr_file_write, which would take most of the time.
static bool loads(const void *bytes, size_t size, hr_type type) {
    FILE *file = fopen(path.text, "we");
    require(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
    hr_model *model;
    hr_chat *chat = NULL;
    bool ok = hr_model_open(&model, path.text, type, &test_error) &&
              hr_model_load(model, team_of(1), &test_error) &&
              hr_package_chat(&model->package, &chat, NULL, &test_error);
    require(ok || (test_error.status == HR_BAD_INPUT && strstr(test_error.message, path.text)));
    hr_chat_close(chat);
    hr_model_close(model);
    return ok;
}

static hr_tiles_header *header_of(const hr_buf *file) {
    return (hr_tiles_header *)file->data;
}

static size_t start_of(const hr_buf *file, int section) {
    size_t at = HR_TILES_HEADER_BYTES;
    for (int i = 0; i < section; i++)
        at += header_of(file)->sections[i].size;
    return at;
}

static size_t random_place(hr_random *random, const hr_buf *file, int section) {
    return (size_t)random_int(random, (int)start_of(file, section),
                              (int)start_of(file, section + 1) - 1);
}

static void a_cut_or_lengthened_file_is_refused(void **state) {
    (void)state;
    hr_buf file = make_file(HR_Q8);
    hr_random random = {2};
    assert_ok(loads(file.data, file.size, HR_AS_STORED));
    for (size_t size = 0; size < HR_TILES_HEADER_BYTES; size = 2 * size + 1)
        assert_fails(loads(file.data, size, HR_AS_STORED), "is cut off");
    for (int i = 0; i < 10 * HR_TILES_SECTIONS; i++)
        assert_fails(
            loads(file.data, random_place(&random, &file, i % HR_TILES_SECTIONS), HR_AS_STORED),
            "is cut off");
    hr_buf_puts(&file, "abc");
    assert_fails(loads(file.data, file.size, HR_AS_STORED), "3 bytes follow its end");
    hr_buf_free(&file);
}

static void check_flip(hr_buf *file, size_t at, int bit, hr_type type, const char *words) {
    ((uint8_t *)file->data)[at] ^= 1 << bit;
    assert_fails(loads(file->data, file->size, type), words);
    ((uint8_t *)file->data)[at] ^= 1 << bit;
}

static void a_flipped_bit_is_refused_wherever_it_is(void **state) {
    (void)state;
    hr_buf file = make_file(HR_BF16);
    hr_random random = {3};
    for (size_t at = 0; at < HR_TILES_HEADER_BYTES; at += at < 160 ? 3 : 131)
        check_flip(&file, at, random_int(&random, 0, 7), HR_AS_STORED,
                   at < 8    ? "not a .tiles file"
                   : at < 16 ? "format version"
                             : "of its header");
    for (int i = 0; i < 20 * HR_TILES_SECTIONS; i++)
        check_flip(&file, random_place(&random, &file, i % HR_TILES_SECTIONS),
                   random_int(&random, 0, 7), HR_AS_STORED, "is damaged: the checksum of");
    // Mapped, copied, and converted while loading.
    for (int i = 0; i < 150; i++) {
        setenv("HEADRACE_TILES", i % 3 ? "map" : "copy", 1);
        check_flip(&file, random_place(&random, &file, HR_TILES_WEIGHTS), random_int(&random, 0, 7),
                   i % 3 == 2 ? HR_Q8 : HR_AS_STORED, "the checksum of tensor ");
    }
    check_flip(&file, HR_TILES_HEADER_BYTES, 0, HR_AS_STORED, "tensor model.embed_tokens.weight");
    hr_buf_free(&file);
}

static void reseal(const hr_buf *file, int section) {
    hr_tiles_header *header = header_of(file);
    header->sections[section].checksum =
        XXH3_64bits(file->data + start_of(file, section), header->sections[section].size);
    header->checksum = hr_tiles_header_checksum(header);
}

static void a_forged_table_is_refused(void **state) {
    (void)state;
    hr_buf file = make_file(HR_BF16);
    hr_tiles_entry *entries = (hr_tiles_entry *)(file.data + start_of(&file, HR_TILES_TABLE));
    size_t count = header_of(&file)->sections[HR_TILES_TABLE].size / sizeof *entries;
    for (size_t i = 0; i < 12 * count; i++) {
        hr_tiles_entry *entry = &entries[i / 12], kept = *entry, forged[12];
        for (size_t j = 0; j < HR_COUNT(forged); j++)
            forged[j] = kept;
        memset(forged[0].name, 'x', sizeof kept.name);
        forged[1].name[0] = '\xff';
        memset(forged[2].type, 'f', sizeof kept.type);
        forged[3].rows = -1;
        forged[4].rows = INT32_MAX;
        forged[5].cols = INT32_MAX;
        forged[6].cols--;
        forged[7].offset += 64;
        forged[8].offset -= 1ULL << 63;
        forged[9].size += 64;
        forged[10].size -= 64;
        forged[11].size = -64ULL;
        *entry = forged[i % 12];
        reseal(&file, HR_TILES_TABLE);
        require(!loads(file.data, file.size, i / 12 % 2 ? HR_F32 : HR_AS_STORED));
        *entry = kept;
    }
    reseal(&file, HR_TILES_TABLE);
    assert_ok(loads(file.data, file.size, HR_AS_STORED));
    hr_buf_free(&file);
}

static void forged_sections_are_refused_or_read_in_bounds(void **state) {
    (void)state;
    hr_buf file = make_file(HR_BF16);
    hr_random random = {4};
    int refused = 0;
    for (int i = 0; i < 300; i++) {
        int section = random_int(&random, HR_TILES_TABLE, HR_TILES_TOKENIZER);
        char *byte = file.data + random_place(&random, &file, section), kept = *byte;
        *byte = (char)random_int(&random, 0, 255);
        reseal(&file, section);
        refused += !loads(file.data, file.size, i % 2 ? HR_Q8 : HR_AS_STORED);
        *byte = kept;
        reseal(&file, section);
    }
    require(refused > 100 && refused < 300);
    hr_buf_free(&file);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cut_or_lengthened_file_is_refused),
        cmocka_unit_test(a_flipped_bit_is_refused_wherever_it_is),
        cmocka_unit_test(a_forged_table_is_refused),
        cmocka_unit_test(forged_sections_are_refused_or_read_in_bounds),
    };
    return cmocka_run_group_tests(tests, compute_setup, compute_teardown);
}
