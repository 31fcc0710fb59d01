// What an actor of Go must share with its learner. The network's values come as published weights.
#include "task/go/exchange/data.h"
#include "task/go/open.h"

#include <inttypes.h>
#include <xxhash.h>

// Records stay in their files, so only some are read.
enum { SAMPLED_RECORDS = 1024 };

static bool add_item(uint64_t *checksum, const hr_go_item *item, bool sampled, hr_error *err) {
    const hr_go_record *game = item->game;
    uint64_t size = game ? game->count : item->bytes;
    *checksum = XXH3_64bits_withSeed(&size, sizeof size, *checksum);
    for (size_t i = 0; game && i < game->count; i++)
        *checksum =
            XXH3_64bits_withSeed(&game->turns[i].move, sizeof game->turns[i].move, *checksum);
    if (game || !sampled)
        return true;
    hr_go_example example;
    if (!hr_go_item_example(item, &example, err))
        return false;
    size_t points = (size_t)example.size * (size_t)example.size;
    *checksum = XXH3_64bits_withSeed(example.past, points * sizeof *example.past, *checksum);
    *checksum = XXH3_64bits_withSeed(&example.result, sizeof example.result, *checksum);
    return true;
}

static bool add_data(json_t *terms, const hr_run_config *config, const hr_go_shape *shape,
                     hr_error *err) {
    const hr_go_settings *settings = config->task_settings;
    hr_go_data data = {0};
    uint64_t checksum = 0;
    bool ok = !settings->data || hr_go_data_open(&data, config, shape, false, true, err);
    for (size_t i = 0; ok && i < data.count; i++)
        ok = add_item(&checksum, &data.corpus.items[data.members[i]],
                      i % (data.count / SAMPLED_RECORDS + 1) == 0, err);
    json_t *text = settings->data ? json_sprintf("%zu games or records, with checksum %016" PRIx64,
                                                 data.count, checksum)
                                  : json_null();
    hr_go_data_close(&data);
    return (json_object_set_new(terms, "data", text) == 0 || hr_no_memory(err)) && ok;
}

bool hr_go_terms(const hr_run_config *config, json_t *terms, hr_error *err) {
    hr_go_network network;
    bool ok = hr_go_open_start(&network, config, err) &&
              ((json_object_update_new(terms, hr_go_identity_of(&network.shape)) == 0 &&
                json_object_set_new(terms, "format of records",
                                    json_integer(HR_GO_EPISODE_FORMAT)) == 0) ||
               hr_no_memory(err)) &&
              add_data(terms, config, &network.shape, err);
    hr_go_network_free(&network);
    return ok;
}
