// SGF, GTP and the two kinds of network file.
#include "fuzz/targets/models.h"
#include "go/gtp/gtp.h"
#include "go/record.h"
#include "support/go_networks.h"

#include <fcntl.h>
#include <unistd.h>

static void require_written_alike(const hr_go_record *record) {
    hr_go_board before, after;
    hr_go_record again;
    hr_buf text = {0};
    assert_ok(hr_go_record_replay(record, record->count, &before, &test_error));
    hr_sgf_append(&text, record);
    assert_ok(hr_sgf_parse(&again, text.data, text.size, &test_error));
    assert_ok(hr_go_record_replay(&again, again.count, &after, &test_error));
    require(again.count == record->count && before.size == after.size &&
            before.to_move == after.to_move &&
            memcmp(before.stones, after.stones, hr_go_pass(&before)) == 0);
    hr_go_record_free(&again);
    hr_buf_free(&text);
}

static void run_sgf(fuzz_bytes input) {
    hr_sgf_reader *reader;
    if (!fuzz_ok(hr_sgf_reader_open(&reader, input.data, input.size, &test_error)))
        return;
    for (size_t games = 0; hr_sgf_reader_has_more(reader); games++) {
        require(games < input.size);
        hr_go_record record;
        if (fuzz_ok(hr_sgf_reader_next(reader, &record, &test_error)))
            require_written_alike(&record);
        hr_go_record_free(&record);
    }
    hr_sgf_reader_close(reader);
}

static void add_encodings(fuzz_list *seeds) {
    hr_buf_puts(fuzz_add(seeds), "(;CA[Shift_JIS]SZ[5]PB[\x83\x5c\x83\x5d]C[\x95\x5c];B[aa])");
    hr_buf *wide = fuzz_add(seeds);
    hr_buf_puts(wide, "\xff\xfe");
    for (const char *at = "(;SZ[3]PW[x];B[bb];W[])"; *at; at++)
        hr_buf_append(wide, (char[]){*at, 0}, 2);
}

const fuzz_target fuzz_sgf = {"sgf", run_sgf, add_encodings, 1500};

static const hr_go_shape tiny_fast = {HR_GO_FAST, .blocks = 1, .channels = 16, .size = 3};

// Commands, and the file game.sgf.
static void run_gtp(fuzz_bytes input) {
    static hr_go_network network;
    if (!network.weights.count)
        network = random_go_network(tiny_fast, 1);
    fuzz_bytes commands = fuzz_part(&input);
    // So that loadsgf and printsgf can name no file outside this folder.
    for (size_t i = 0; i < commands.size; i++)
        if (commands.data[i] == '/')
            ((char *)commands.data)[i] = '_';
    fuzz_write("commands", commands.data, commands.size, 0);
    int in = open("commands", O_RDONLY | O_CLOEXEC), out = open("/dev/null", O_WRONLY | O_CLOEXEC);
    assert_ok(hr_folder_make("gtp", &test_error));
    require(chdir("gtp") == 0);
    fuzz_write("game.sgf", input.data, input.size, 0);
    hr_gtp_options options = {.thinker.memory = 1 << 20, .visits = 3, .resign = 0.1};
    assert_ok(hr_gtp_serve(&network, options, fuzz_team(), in, out, &test_error));
    require(chdir("..") == 0);
    assert_ok(hr_remove_tree("gtp", &test_error));
    close(in);
    close(out);
}

const fuzz_target fuzz_gtp = {"gtp", run_gtp, NULL, 100};

static void use_network(void) {
    hr_go_network network;
    if (fuzz_ok(hr_go_network_load(&network, "network", &test_error))) {
        hr_go_board board;
        hr_go_input input;
        hr_go_start(&board, network.shape.size, network.shape.komi);
        hr_go_input_of(&network.shape, &board, &input);
        run_go_network(&network, board.size, &input, NULL, 1);
    }
    hr_go_network_free(&network);
}

// A file, in which @ stands for a line of 256 values, and gzipped if its size says so.
static void run_leela(fuzz_bytes input) {
    hr_buf text = {0};
    for (size_t i = 0; i < input.size; i++) {
        bool wide = input.data[i] == '@' && text.size < (64 << 10);
        for (int value = 0; value < (wide ? 256 : 1); value++)
            hr_buf_append(&text, wide ? "1 " : input.data + i, 1 + wide);
    }
    if (input.size % 8)
        fuzz_write("network", text.data, text.size, 0);
    else
        fuzz_write_gzipped("network", (fuzz_bytes){hr_buf_text(&text), text.size});
    hr_buf_free(&text);
    use_network();
}

// With one channel, on 2x2.
static void add_leela(hr_buf *seed, int version, int blocks) {
    static const int tower[] = {162, 1, 1, 1}, block[] = {9, 1, 1, 1, 9, 1, 1, 1};
    static const int heads[] = {2, 2, 2, 2, 40, 5, 1, 1, 1, 1, 1024, 256, 256, 1};
    hr_buf_printf(seed, "%d\n", version);
    for (int line = 0, first_head = 4 + 8 * blocks; line < first_head + 14; line++) {
        int count = line < 4            ? tower[line]
                    : line < first_head ? block[(line - 4) % 8]
                                        : heads[line - first_head];
        for (; count > 0; count -= count < 256 ? 1 : 256)
            hr_buf_puts(seed, count >= 256 ? "@" : count > 2 ? "0 " : "0.5 ");
        hr_buf_puts(seed, version == 1 ? "\n" : "\r\n");
    }
}

static void make_leela_seeds(fuzz_list *seeds) {
    add_leela(fuzz_add(seeds), 1, 1);
    add_leela(fuzz_add(seeds), 2, 2);
}

const fuzz_target fuzz_leela = {"leela", run_leela, make_leela_seeds, 200};

// The header of an exported network.
static void run_network(fuzz_bytes input) {
    fuzz_write_safetensors("network", input);
    use_network();
}

static void make_network_seeds(fuzz_list *seeds) {
    for (int zero = 0; zero < 2; zero++) {
        hr_go_shape shape = tiny_fast;
        shape.architecture = zero ? HR_GO_ZERO : HR_GO_FAST;
        hr_go_network network = random_go_network(shape, 1);
        assert_ok(hr_go_network_save(&network, go_values(&network), HR_BF16, "seed.safetensors",
                                     &test_error));
        hr_go_network_free(&network);
        hr_buf *seed = fuzz_add(seeds);
        fuzz_append_header(seed, "seed.safetensors");
        // A file without one is taken on trust.
        *strstr(seed->data, "checksum") = 'C';
    }
}

const fuzz_target fuzz_network = {"network", run_network, make_network_seeds, 100};
