#include "task/go/match/match.h"

#include "base/file.h"
#include "base/format.h"
#include "base/log.h"
#include "base/random.h"
#include "task/go/match/game.h"

#include <dirent.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

enum { FORMAT = 1, KEY_OPENING = 1, KEY_GAME };

static const double z_95 = 1.959964;

typedef struct {
    int won, drawn, lost;
} tally;

typedef struct {
    hr_go_match_options options;
    hr_go_entrant entrants[2];
    hr_go_player (*players)[2]; // for each thread

    pthread_mutex_t lock; // over the rest
    tally by_color[2];    // as Black, and as White
    int forfeits;
    hr_error failure;
} match;

static int games_of(tally each) {
    return each.won + each.drawn + each.lost;
}

static double score_of(tally each) {
    return (each.won + each.drawn / 2.0) / games_of(each);
}

static tally total_of(const match *self) {
    const tally *black = &self->by_color[0], *white = &self->by_color[1];
    return (tally){black->won + white->won, black->drawn + white->drawn, black->lost + white->lost};
}

// Up to 7x7, the margin that best play is known or believed to give.
static double fair_komi(int size) {
    static const double solved[] = {[2] = 1, [3] = 9, [4] = 2, [5] = 25, [6] = 4, [7] = 9};
    return size < (int)HR_COUNT(solved) ? solved[size] : 7.5;
}

static bool open_entrants(match *self, hr_error *err) {
    hr_go_match_options *options = &self->options;
    for (int i = 0; i < 2; i++) {
        hr_go_entrant *entrant = &self->entrants[i];
        *entrant = (hr_go_entrant){
            .name = options->players[i], .visits = options->visits[i], .timeout = options->timeout};
        if (!hr_go_entrant_open(entrant, err))
            return false;
        if (!options->size)
            options->size = entrant->network.shape.size;
    }
    if (!options->size)
        options->size = HR_GO_MAX_SIZE;
    if (isnan(options->komi))
        options->komi = fair_komi(options->size);
    for (int i = 0; i < 2; i++) {
        const hr_go_shape *shape = &self->entrants[i].network.shape;
        if (shape->size == options->size && fabs(shape->komi - options->komi) > 1)
            hr_log("%s was trained with komi %g, and the match has %g; --komi changes that",
                   options->players[i], shape->komi, options->komi);
    }
    return true;
}

// A network is known by its weights, as a run's folder may have trained on since.
static json_t *identify(const hr_go_entrant *entrant) {
    const hr_weights *weights = &entrant->network.weights;
    if (entrant->is_program)
        return hr_json_text(entrant->name, strlen(entrant->name));
    return json_sprintf("the network %016" PRIx64 " at %d visits",
                        (uint64_t)XXH3_64bits(weights->data, weights->size), entrant->visits);
}

static bool check_same_match(const char *path, json_t *terms, hr_error *err) {
    json_t *saved = NULL, *value;
    const char *key;
    bool ok =
        hr_json_load(path, &saved, err) &&
        hr_format_check(path, json_integer_value(json_object_get(saved, "format")), FORMAT, err);
    json_object_foreach(terms, key, value) {
        ok = ok && (json_equal(value, json_object_get(saved, key)) ||
                    hr_reject(err, "%s is of a match with another `%s`; give --sgf a new folder",
                              path, key));
    }
    json_decref(saved);
    return ok;
}

static hr_path game_path(const match *self, int game) {
    return hr_path_format("%s/game-%04d.sgf", self->options.folder, game + 1);
}

static bool holds_games(const char *path) {
    DIR *folder = opendir(path);
    bool found = false;
    for (const struct dirent *entry; !found && folder && (entry = readdir(folder));)
        found = fnmatch("game-[0-9][0-9][0-9][0-9]*.sgf", entry->d_name, 0) == 0;
    if (folder)
        closedir(folder);
    return found;
}

// Terms bind only once a game is saved, so that a mistyped command can be put right.
static bool claim_folder(const match *self, hr_error *err) {
    const hr_go_match_options *options = &self->options;
    hr_path path = hr_path_join(options->folder, "match.json");
    bool begun = holds_games(options->folder);
    if (begun && !hr_file_exists(path.text))
        return hr_reject(err, "%s has games but no match.json; give --sgf a new folder",
                         options->folder);
    json_t *terms =
        json_pack("{si so so si sf si sI}", "format", FORMAT, "a", identify(&self->entrants[0]),
                  "b", identify(&self->entrants[1]), "size", options->size, "komi", options->komi,
                  "opening", options->opening_moves, "seed", (json_int_t)options->seed);
    bool ok = (terms || hr_no_memory(err)) &&
              (begun ? check_same_match(path.text, terms, err)
                     : hr_folder_make(options->folder, err) && hr_json_save(path.text, terms, err));
    json_decref(terms);
    return ok;
}

static bool save(const char *path, const hr_go_record *record, hr_error *err) {
    hr_buf sgf = {0};
    hr_sgf_append(&sgf, record);
    bool ok = hr_buf_check(&sgf, err) && hr_file_write(path, sgf.data, sgf.size, err);
    hr_buf_free(&sgf);
    return ok;
}

static bool play_or_recall(match *self, int game, int thread, hr_go_record *record, hr_error *err) {
    const hr_go_match_options *options = &self->options;
    if (options->folder && hr_file_exists(game_path(self, game).text))
        return hr_sgf_load(record, game_path(self, game).text, err) &&
               (record->ending != HR_GO_UNFINISHED ||
                hr_reject(err, "%s has no result; delete it to play it again",
                          game_path(self, game).text));
    hr_go_player *players[2] = {&self->players[thread][game % 2],
                                &self->players[thread][!(game % 2)]};
    record->size = options->size;
    record->komi = (float)options->komi;
    snprintf(record->black, sizeof record->black, "%s", players[0]->entrant->name);
    snprintf(record->white, sizeof record->white, "%s", players[1]->entrant->name);
    hr_go_game_plan plan = {
        options->opening_moves,
        hr_random_key(hr_random_key(options->seed, KEY_OPENING), (uint64_t)game / 2),
        hr_random_key(hr_random_key(options->seed, KEY_GAME), (uint64_t)game)};
    return hr_go_match_game(players, plan, record, err) &&
           (!options->folder || save(game_path(self, game).text, record, err));
}

static void count(match *self, int game, const hr_go_record *record) {
    tally *side = &self->by_color[game % 2];
    hr_go_color own = game % 2 ? HR_GO_WHITE : HR_GO_BLACK;
    ++*(record->winner == HR_GO_EMPTY ? &side->drawn
        : record->winner == own       ? &side->won
                                      : &side->lost);
    self->forfeits += record->ending == HR_GO_BY_FORFEIT;
    tally total = total_of(self);
    hr_log_status(hr_path_format("%d/%d games: %d won, %d drawn, %d lost", games_of(total),
                                 self->options.games, total.won, total.drawn, total.lost)
                      .text);
}

static void run_game(void *context, int game, int thread) {
    match *self = context;
    pthread_mutex_lock(&self->lock);
    bool failed = self->failure.status != HR_OK;
    pthread_mutex_unlock(&self->lock);
    if (failed)
        return;
    hr_go_record record = {0};
    hr_error err;
    bool ok = play_or_recall(self, game, thread, &record, &err);
    pthread_mutex_lock(&self->lock);
    if (ok)
        count(self, game, &record);
    else if (self->failure.status == HR_OK)
        self->failure = err;
    pthread_mutex_unlock(&self->lock);
    hr_go_record_free(&record);
}

static bool run_games(match *self, hr_error *err) {
    int threads = hr_min(self->options.threads, self->options.games);
    self->players = calloc((size_t)threads, sizeof *self->players);
    if (!self->players)
        return hr_no_memory(err);
    for (int i = 0; i < 2 * threads; i++)
        self->players[i / 2][i % 2].entrant = &self->entrants[i % 2];
    hr_pool *pool = NULL;
    if (hr_pool_open(&pool, threads, -1, &self->failure))
        hr_team_run(hr_pool_team(pool, 0), self->options.games, run_game, self);
    hr_pool_close(pool);
    for (int i = 0; i < 2 * threads; i++)
        hr_go_player_close(&self->players[i / 2][i % 2]);
    free(self->players);
    *err = self->failure;
    return err->status == HR_OK;
}

static json_t *describe(tally each) {
    return json_pack("{si si si si so}", "games", games_of(each), "won", each.won, "drawn",
                     each.drawn, "lost", each.lost, "score", hr_json_number(score_of(each)));
}

// Wilson's interval. Draws and paired openings lower the true spread, so it errs on the wide side.
static json_t *conclude(const match *self) {
    tally total = total_of(self);
    double games = games_of(total), score = score_of(total), pull = z_95 * z_95 / games;
    double middle = (score + pull / 2) / (1 + pull);
    double reach = z_95 * sqrt(score * (1 - score) / games + pull / (4 * games)) / (1 + pull);
    json_t *result = describe(total);
    json_t *more = json_pack(
        "{s[ff] so so so si si sf}", "interval", fmax(0, middle - reach), fmin(1, middle + reach),
        "elo", hr_json_number(400 * log10(score / (1 - score))), "as_black",
        describe(self->by_color[0]), "as_white", describe(self->by_color[1]), "forfeits",
        self->forfeits, "size", self->options.size, "komi", self->options.komi);
    if (json_object_update_new(result, more) == 0)
        return result;
    json_decref(result);
    return NULL;
}

bool hr_go_match_run(const hr_go_match_options *options, json_t **result, hr_error *err) {
    match self = {.options = *options, .lock = PTHREAD_MUTEX_INITIALIZER};
    bool ok = open_entrants(&self, err) && (!options->folder || claim_folder(&self, err)) &&
              run_games(&self, err) && ((*result = conclude(&self)) || hr_no_memory(err));
    hr_go_entrant_free(&self.entrants[0]);
    hr_go_entrant_free(&self.entrants[1]);
    return ok;
}
