#include "support/go_networks.h"

#include <math.h>
#include <stdio.h>

static const hr_go_shape fast = {HR_GO_FAST, .blocks = 3, .channels = 16, .size = 9, .komi = 7.5F};
static const hr_go_shape zero = {HR_GO_ZERO, .blocks = 1, .channels = 16, .size = 2};

static hr_path path_for(const char *name) {
    static hr_path folder;
    if (!folder.text[0])
        folder = scratch_folder();
    return hr_path_join(folder.text, name);
}

static hr_go_network load(const char *name) {
    hr_go_network network;
    assert_ok(hr_go_network_load(&network, path_for(name).text, &test_error));
    return network;
}

// Without the sync of hr_file_write, which would take most of the time.
static bool loads(const char *bytes, size_t size) {
    remove(path_for("given").text);
    FILE *file = fopen(path_for("given").text, "w");
    require(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
    hr_go_network network;
    bool ok = hr_go_network_load(&network, path_for("given").text, &test_error);
    hr_go_network_free(&network);
    require(ok || (test_error.status == HR_BAD_INPUT && strstr(test_error.message, "/given")));
    return ok;
}

// A name with "leela" in it chooses that format.
static hr_buf saved(const hr_go_network *network, const char *name, hr_type type) {
    hr_path path = path_for(name);
    const float *values = go_values(network);
    assert_ok(strstr(name, "leela")
                  ? hr_go_network_save_leela(network, values, path.text, &test_error)
                  : hr_go_network_save(network, values, type, path.text, &test_error));
    hr_buf bytes = {0};
    assert_ok(hr_file_read(path.text, &bytes, &test_error));
    return bytes;
}

static void check_round_trip(hr_go_shape shape, const char *name, hr_type type) {
    hr_go_network network = random_go_network(shape, 1);
    hr_buf bytes = saved(&network, name, type);
    require((bytes.data[0] == 0x1f) == (strstr(name, ".gz") != NULL));
    hr_go_network back = load(name);
    bool leela = strstr(name, "leela");
    require(back.shape.architecture == shape.architecture && back.shape.size == shape.size);
    require(back.shape.value_for_black == shape.value_for_black);
    assert_int_equal(back.shape.planes, leela ? 18 : network.shape.planes);
    assert_near(back.shape.komi, leela ? 7.5 : shape.komi, 0);
    assert_int_equal(back.weights.size, network.weights.size);
    for (size_t i = 0; i < network.weights.size / sizeof(float); i++) {
        float value = go_values(&network)[i];
        assert_same_bits(go_values(&back)[i],
                         type == HR_F32 ? value : hr_bf16_to_float(hr_float_to_bf16(value)));
    }
    hr_buf_free(&bytes);
    hr_go_network_free(&back);
    hr_go_network_free(&network);
}

static void networks_come_back_exactly(void **state) {
    (void)state;
    hr_go_shape elf = {HR_GO_ZERO, 2, 32, 5, .planes = 18, .value_for_black = true};
    check_round_trip(fast, "net", HR_F32);
    check_round_trip(fast, "net", HR_BF16);
    check_round_trip(elf, "net", HR_F32);
    check_round_trip(zero, "leela", HR_F32);
    check_round_trip(elf, "leela.gz", HR_F32);
}

static void fast_has_no_leela_form(void **state) {
    (void)state;
    hr_go_network network = random_go_network(fast, 1);
    hr_path path = path_for("unwritten");
    assert_fails(hr_go_network_save_leela(&network, go_values(&network), path.text, &test_error),
                 "only a `zero`");
    require(!hr_file_exists(path.text));
    hr_go_network_free(&network);
}

static bool loads_with(hr_buf bytes, const char *old, const char *new) {
    size_t length = strlen(old);
    char *at = memmem(bytes.data, bytes.size, old, length);
    require(at && length == strlen(new));
    for (size_t i = 0; i < length; i++)
        at[i] = new[i];
    bool ok = loads(bytes.data, bytes.size);
    for (size_t i = 0; i < length; i++)
        at[i] = old[i];
    return ok;
}

static void faults_of_safetensors_are_named(void **state) {
    (void)state;
    hr_go_network network = random_go_network(fast, 2);
    hr_buf bytes = saved(&network, "net", HR_F32);
    assert_fails(loads_with(bytes, "go_format\":\"1", "go_format\":\"2"), "has format 2");
    assert_fails(loads_with(bytes, "go_format", "no_format"), "not a Go network");
    assert_fails(loads_with(bytes, "\"fast\"", "\"slow\""), "'slow', but must be fast or zero");
    assert_fails(loads_with(bytes, "blocks\":\"3", "blocks\":\"x"), "blocks in its metadata");
    assert_fails(loads_with(bytes, "blocks\":\"3", "blocks\":\"4"), "no tensor blocks.3.conv1");
    assert_fails(loads_with(bytes, "blocks\":\"3", "blocks\":\"2"), "has no place");
    assert_fails(loads_with(bytes, "channels\":\"16", "channels\":\"32"), "tensor stem.weight");
    assert_fails(loads_with(bytes, "\"7.5", "\"nan"), "komi in its metadata");
    assert_fails(loads_with(bytes, "\"7.5", "\"6.5"), "checksum");
    bytes.data[bytes.size - 4] ^= 1;
    assert_fails(loads(bytes.data, bytes.size), "checksum");
    assert_ok(loads_with(bytes, "checksum", "whatever"));
    memcpy(bytes.data + bytes.size - 4, &(float){INFINITY}, 4);
    assert_fails(loads(bytes.data, bytes.size), "blocks.1.pool.bias has inf in row 0, column 15");
    assert_fails(loads(bytes.data, bytes.size - 1), "cut off");
    hr_buf_free(&bytes);
    hr_go_network_free(&network);
}

// Puts `text` in place of line `number`, or before it.
static bool loads_edited(hr_buf bytes, int number, const char *text, bool replace) {
    const char *start = bytes.data;
    while (--number > 0)
        start = strchr(start, '\n') + 1;
    hr_buf edited = {0};
    hr_buf_append(&edited, bytes.data, start - bytes.data);
    hr_buf_puts(&edited, text);
    hr_buf_puts(&edited, replace ? strchr(start, '\n') + 1 : start);
    bool ok = loads(edited.data, edited.size);
    hr_buf_free(&edited);
    return ok;
}

static void faults_of_leela_files_have_their_line(void **state) {
    (void)state;
    enum { LINES = 27 };
    hr_go_network network = random_go_network(zero, 3);
    hr_buf bytes = saved(&network, "leela", HR_F32);
    assert_fails(loads("", 0), "is empty");
    assert_fails(loads_edited(bytes, 1, "3\n", true), "given:1: the Leela Zero format is 3");
    assert_fails(loads_edited(bytes, 1, "(;GM[1])\n", true), "given:1: this is not a network");
    assert_fails(loads_edited(bytes, 15, "1 0,5\n", true), "given:15: value 2 is '0,5'");
    assert_fails(loads_edited(bytes, 15, "nan 1\n", true), "given:15: value 1 is 'nan'");
    assert_fails(loads_edited(bytes, 17, "1 -1\n", true), "given:17: value 2 is -1, but a var");
    assert_fails(loads_edited(bytes, LINES, "", true), "given:26: the file ends here");
    assert_fails(loads_edited(bytes, LINES + 1, "1\n", false), "given:28: the file goes on");
    assert_ok(loads_edited(bytes, 9, " \r\n", false));
    for (int number = 2; number <= LINES; number++) {
        char words[48];
        snprintf(words, sizeof words, "given:%d: the line has 3 values", number);
        assert_fails(loads_edited(bytes, number, "1 2 3\n", true), words);
        assert_false(loads_edited(bytes, number, "", true));
    }
    hr_buf_free(&bytes);
    hr_go_network_free(&network);
}

static void mutated_and_cut_files_load_or_are_refused(void **state) {
    (void)state;
    hr_go_network network = random_go_network(zero, 4);
    for (size_t i = 0; i < network.weights.size / sizeof(float); i++)
        go_values(&network)[i] = roundf(4 * go_values(&network)[i]); // short lines parse quickly
    const char *const names[] = {"net", "leela", "leela.gz"};
    hr_random random = {5};
    for (size_t i = 0; i < HR_COUNT(names); i++) {
        hr_buf bytes = saved(&network, names[i], HR_BF16);
        for (int round = 0; round < 100; round++) {
            int last = (int)bytes.size - 1;
            assert_false(loads(bytes.data, random_int(&random, 0, round % 2 ? last - 3 : 40)));
            char *at = bytes.data + random_int(&random, 0, round % 2 ? last : hr_min(last, 1500));
            char before = *at;
            *at = round % 3 ? "019 \n-e\""[random_int(&random, 0, 8)] : (char)~before;
            loads(bytes.data, bytes.size);
            *at = before;
        }
        hr_buf_free(&bytes);
    }
    hr_go_network_free(&network);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(networks_come_back_exactly),
        cmocka_unit_test(fast_has_no_leela_form),
        cmocka_unit_test(faults_of_safetensors_are_named),
        cmocka_unit_test(faults_of_leela_files_have_their_line),
        cmocka_unit_test(mutated_and_cut_files_load_or_are_refused),
    };
    return cmocka_run_group_tests(tests, compute_setup, compute_teardown);
}
