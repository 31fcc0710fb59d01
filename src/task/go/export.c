// What a run gives out: its network as files, and its games as JSON.
#include "base/log.h"
#include "task/go/go.h"
#include "task/go/open.h"

#include <inttypes.h>

static const char leela_file[] = "leela-zero.txt.gz";

bool hr_go_export(const hr_run_config *config, const hr_trained *trained,
                  const hr_export_options *options, hr_team *team, hr_error *err) {
    (void)team;
    if (options->gguf)
        return hr_reject(err,
                         "%s holds a Go network, which has no GGUF form; give --to a folder, "
                         "without --gguf",
                         config->run);
    hr_go_network network;
    bool ok = hr_go_open_trained(&network, trained, err);
    const float *values = (const float *)network.weights.data;
    ok = ok && hr_folder_make(options->folder, err) &&
         hr_go_network_save(&network, values, options->type,
                            hr_path_join(options->folder, HR_GO_EXPORTED_FILE).text, err);
    if (ok && network.shape.architecture == HR_GO_ZERO && network.shape.size == HR_GO_MAX_SIZE) {
        hr_path leela = hr_path_join(options->folder, leela_file);
        ok = hr_go_network_save_leela(&network, values, leela.text, err);
        if (ok)
            hr_log("%s is for Leela Zero", leela.text);
    }
    hr_go_network_free(&network);
    return ok;
}

// As SGF's RE, or null for an unfinished game.
static json_t *result_of(const hr_go_record *record) {
    if (record->ending == HR_GO_UNFINISHED)
        return json_null();
    hr_buf text = {0};
    hr_sgf_append_result(&text, record);
    json_t *result = text.failed ? NULL : json_string(text.data);
    hr_buf_free(&text);
    return result;
}

static json_t *line_for(const hr_stored_group *group, const hr_go_episode *episode,
                        const hr_buf *sgf) {
    json_int_t id = group->header.id;
    return json_pack(
        "{s:I,s:I,s:o,s:o,s:o,s:I,s:I,s:b,s:s,s:o,s:[I,I]}", "id", id, "group", id, "sgf",
        hr_json_text(sgf->data, sgf->size), "result", result_of(&episode->record), "reward",
        hr_json_float(hr_go_episode_outcome(episode)), "moves", (json_int_t)episode->record.count,
        "positions", (json_int_t)hr_go_episode_samples(episode), "cut", group->header.cut > 0,
        "fate", hr_fate_name(group->fate), "step",
        group->fate == HR_FATE_TRAINED ? json_integer(group->trained_step) : json_null(),
        "versions", (json_int_t)episode->first_version, (json_int_t)episode->last_version);
}

bool hr_go_describe(const hr_stored_group *group, json_t *episodes, hr_error *err) {
    hr_go_episode episode;
    hr_buf sgf = {0};
    bool ok = hr_go_episode_decode(&episode, group->record.data, group->record.size, err);
    if (ok) {
        hr_sgf_append(&sgf, &episode.record);
        ok = hr_buf_check(&sgf, err) &&
             (json_array_append_new(episodes, line_for(group, &episode, &sgf)) == 0 ||
              hr_no_memory(err));
    } else if (hr_is_damage(err)) {
        hr_log("group %" PRId64 " is damaged, and is left out: %s", group->header.id, err->message);
        ok = true;
    }
    hr_buf_free(&sgf);
    hr_go_episode_free(&episode);
    return ok;
}
