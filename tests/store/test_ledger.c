// Random calls against a model that keeps one array and counts it afresh for every answer.
#include "store/fixture.h"

#include "base/random.h"

#include <math.h>

enum { SEEDS = 12, CALLS = 400 };

typedef struct {
    bool live, delivered, taken, damaged, trimmed;
    hr_group_header header;
    hr_fate fate;
    int64_t fate_step, arrival;
} model_group;

typedef struct {
    const char *folder;
    hr_store *store;
    hr_random random;
    int64_t batch, max_staleness, lead;
    int64_t epoch, step, commits, granted, arrivals, streak_start;
    int64_t resume_step; // no resume goes back further
    model_group groups[CALLS];
} model;

static int64_t pick(model *m, int64_t low, int64_t high) {
    return hr_random_between(&m->random, low, high);
}

static bool is_ready(const model_group *group) {
    return group->delivered && group->fate == HR_FATE_WAITING && !group->taken;
}

static void add_sums(hr_group_sums *sums, const hr_group_header *header) {
    sums->groups++;
    sums->usable += header->verdict == HR_VERDICT_USABLE;
    sums->scored += header->episodes - header->failed;
    sums->successes += header->successes;
    sums->judged += header->judged;
    sums->cut += header->cut;
    sums->sampled_tokens += header->sampled_tokens;
    sums->reward_sum += header->reward_sum;
}

static hr_store_summary count(const model *m) {
    hr_store_summary s = {.lowest_mean = NAN, .highest_mean = NAN};
    int64_t *accounts[] = {&s.ledger.waiting, &s.ledger.trained, &s.ledger.stale,
                           &s.ledger.no_signal, &s.ledger.failed};
    for (const model_group *group = m->groups; group < m->groups + m->granted; group++) {
        s.claimed += group->live;
        s.ready += is_ready(group);
        s.taken += group->taken;
        if (!group->delivered)
            continue;
        const hr_group_header *header = &group->header;
        int64_t scored = header->episodes - header->failed;
        s.ledger.produced += header->episodes;
        s.ledger.failed += header->failed;
        s.trimmed += group->trimmed ? header->episodes : 0;
        if (group->trimmed && group->fate_step > s.trimmed_step)
            s.trimmed_step = group->fate_step;
        *accounts[group->fate] += scored;
        add_sums(&s.delivered, header);
        if (group->arrival > m->streak_start)
            add_sums(&s.streak, header);
        if (scored) {
            s.lowest_mean = fmin(s.lowest_mean, header->reward_sum / (double)scored);
            s.highest_mean = fmax(s.highest_mean, header->reward_sum / (double)scored);
        }
    }
    return s;
}

static void do_claim(model *m) {
    hr_weights_version held = {m->epoch - !pick(m, 0, 15), m->step - (m->step && !pick(m, 0, 3))};
    bool lasts = pick(m, 0, 9);
    hr_claim claim = claim_with(m->store, (hr_claim_request){held, m->batch, m->max_staleness,
                                                             m->lead, lasts ? HOUR : 0, 0});
    hr_store_summary s = count(m);
    int64_t places = (m->step - held.step) * m->batch + s.claimed + s.ready + s.taken;
    if (held.epoch != m->epoch) {
        require(claim.answer == HR_CLAIM_OLD_EPOCH);
    } else if (places >= (m->max_staleness + 1) * m->batch) {
        require(claim.answer == HR_CLAIM_CEILING);
    } else if (s.claimed + s.ready >= m->lead) {
        require(claim.answer == HR_CLAIM_LEAD);
    } else {
        int64_t id = 0;
        while (m->groups[id].live || m->groups[id].delivered)
            id++;
        require(claim.answer == HR_CLAIM_GRANTED && claim.id == id);
        m->groups[id].live = lasts;
        m->granted += id == m->granted;
    }
}

// Mostly an id that is still open, but now and then any.
static int64_t pick_id(model *m) {
    int64_t id = pick(m, 0, m->granted - 1);
    if (pick(m, 0, 7))
        while (m->groups[id].delivered && id + 1 < m->granted)
            id++;
    return id;
}

static void do_deliver(model *m) {
    static const hr_fate fates[] = {HR_FATE_WAITING, HR_FATE_NO_SIGNAL, HR_FATE_FAILED};
    hr_group_header header = {.id = pick_id(m)};
    header.verdict = pick(m, 0, 2) ? HR_VERDICT_USABLE : (hr_verdict)pick(m, 1, 2);
    header.episodes = pick(m, 2, 8);
    header.failed = pick(m, 0, header.episodes - (header.verdict == HR_VERDICT_USABLE ? 2 : 0));
    header.oldest_version = pick(m, m->step > 2 ? m->step - 2 : 0, m->step + 1);
    header.reward_sum = (double)pick(m, -8, 8) / 4; // exact in any order of summation
    header.successes = pick(m, 0, 8);
    header.judged = pick(m, 0, 8);
    header.cut = pick(m, 0, 8);
    header.sampled_tokens = pick(m, 0, 999);
    assert_ok(hr_store_deliver(m->store, &header, &header.id, sizeof header.id, &test_error));
    if (m->groups[header.id].delivered)
        return;
    m->groups[header.id] = (model_group){.delivered = true,
                                         .header = header,
                                         .fate = fates[header.verdict],
                                         .arrival = ++m->arrivals};
    if (header.verdict == HR_VERDICT_USABLE)
        m->streak_start = m->arrivals;
}

static void do_release_or_renew(model *m) {
    int64_t id = pick_id(m), choice = pick(m, 0, 2);
    if (choice == 0)
        assert_ok(hr_store_release(m->store, id, &test_error));
    else
        assert_ok(hr_store_renew(m->store, &id, 1, choice == 1 ? 0 : HOUR, &test_error));
    m->groups[id].live &= choice == 2;
}

static void do_damage(model *m) {
    int64_t id = m->granted - 1;
    damage_record(m->folder, id);
    m->groups[id].damaged = m->groups[id].delivered;
}

static model_group *oldest_ready(model *m) {
    model_group *oldest = NULL;
    for (model_group *group = m->groups; group < m->groups + m->granted; group++)
        if (is_ready(group) &&
            (!oldest || group->header.oldest_version < oldest->header.oldest_version))
            oldest = group;
    return oldest;
}

static void do_take(model *m) {
    int64_t ids[MAX_BATCH], expected[MAX_BATCH] = {0}, found = 0;
    bool taken = take_ids(m->store, m->batch, m->max_staleness, ids), retired = false;
    for (model_group *group = m->groups; group < m->groups + m->granted; group++) {
        if (is_ready(group) && m->step - group->header.oldest_version > m->max_staleness) {
            group->fate = HR_FATE_STALE;
            group->fate_step = m->step + 1;
            retired = true;
        }
    }
    if (!retired && count(m).ready < m->batch) {
        require(!taken);
        return;
    }
    for (model_group *group; found < m->batch && (group = oldest_ready(m));) {
        if (group->damaged) {
            group->fate = HR_FATE_FAILED;
            group->fate_step = 0;
        } else {
            group->taken = true;
            expected[found++] = group->header.id;
        }
    }
    require(taken == (found == m->batch));
    for (int64_t i = 0; i < found; i++) {
        require(!taken || ids[i] == expected[i]);
        m->groups[expected[i]].taken = taken;
    }
}

static void do_commit(model *m) {
    hr_step_commit commit = {++m->step, !pick(m, 0, 4), .busy_s = 1, .wall_s = 2};
    assert_ok(hr_store_commit(m->store, &commit, &test_error));
    m->commits++;
    for (model_group *group = m->groups; group < m->groups + m->granted; group++) {
        if (group->taken) {
            group->taken = false;
            group->fate = commit.skipped ? HR_FATE_FAILED : HR_FATE_TRAINED;
            group->fate_step = m->step;
        }
    }
}

static void do_resume(model *m) {
    hr_store_close(m->store);
    m->store = open_store(m->folder, HR_STORE_READ_WRITE);
    m->step = pick(m, m->resume_step, m->step);
    require(begin_epoch(m->store, m->step) == ++m->epoch);
    m->streak_start = m->arrivals;
    for (model_group *group = m->groups; group < m->groups + m->granted; group++) {
        group->live = group->taken = false;
        if (group->fate_step > m->step) {
            group->fate = HR_FATE_WAITING;
            group->fate_step = 0;
        }
    }
}

// Each record has 8 bytes.
static void do_trim(model *m) {
    m->resume_step = pick(m, m->resume_step, m->step);
    hr_trim_request request = {m->resume_step, pick(m, 0, m->step + 2), pick(m, 1, 30)};
    bool trimmed;
    assert_ok(hr_store_trim(m->store, &request, &trimmed, &test_error));
    int64_t bytes = 0;
    for (model_group *group = m->groups; group < m->groups + m->granted; group++) {
        bool needed = group->fate == HR_FATE_WAITING || group->fate_step > m->resume_step;
        bool recent = !group->fate_step && group->header.oldest_version >= request.played_before;
        if (bytes < request.bytes && !group->trimmed && !needed && !recent) {
            group->trimmed = true;
            bytes += 8;
        }
    }
    require(trimmed == (bytes > 0));
}

static bool same_number(double a, double b) {
    return a == b || (isnan(a) && isnan(b));
}

static void compare_summary(const model *m) {
    hr_store_summary got = summarize(m->store), want = count(m);
    require(got.epoch == m->epoch && got.step == m->step);
    require(got.claimed == want.claimed && got.ready == want.ready && got.taken == want.taken);
    assert_memory_equal(&got.ledger, &want.ledger, sizeof got.ledger);
    assert_memory_equal(&got.delivered, &want.delivered, sizeof got.delivered);
    assert_memory_equal(&got.streak, &want.streak, sizeof got.streak);
    require(same_number(got.lowest_mean, want.lowest_mean));
    require(same_number(got.highest_mean, want.highest_mean));
    require(got.trimmed == want.trimmed && got.trimmed_step == want.trimmed_step);
    require(got.busy_s == (double)m->commits && got.wall_s == 2 * got.busy_s);
}

static void compare_groups(const model *m) {
    hr_stored_group got = {0};
    int64_t from = 0;
    bool found;
    for (const model_group *want = m->groups; want < m->groups + m->granted; want++) {
        if (!want->delivered || want->trimmed)
            continue;
        assert_ok(hr_store_scan(m->store, from, &got, &found, &test_error));
        const hr_group_header *a = &got.header, *b = &want->header;
        require(found && a->id == b->id && a->oldest_version == b->oldest_version);
        hr_group_sums sums[2] = {{0}};
        add_sums(&sums[0], a);
        add_sums(&sums[1], b);
        assert_memory_equal(&sums[0], &sums[1], sizeof sums[0]);
        require(got.fate == want->fate && got.damaged == want->damaged);
        require(got.trained_step == (want->fate == HR_FATE_TRAINED ? want->fate_step : 0));
        from = a->id + 1;
    }
    assert_ok(hr_store_scan(m->store, from, &got, &found, &test_error));
    require(!found);
    hr_buf_free(&got.record);
}

static void call_at_random(model *m) {
    int64_t choice = pick(m, 0, 99);
    if (choice < 35 || m->granted == 0)
        do_claim(m);
    else if (choice < 70)
        do_deliver(m);
    else if (choice < 76)
        do_release_or_renew(m);
    else if (choice < 78)
        do_damage(m);
    else if (choice < 80)
        do_resume(m);
    else if (choice < 83)
        do_trim(m);
    else if (choice < 85 || count(m).taken)
        do_commit(m);
    else
        do_take(m);
}

static void the_store_agrees_with_the_model(void **state) {
    (void)state;
    int64_t trained = 0, stale = 0, trimmed = 0;
    for (int seed = 0; seed < SEEDS; seed++) {
        hr_path folder = scratch_folder();
        model m = {folder.text, start_run(folder.text), {(uint64_t)seed}, .epoch = 1};
        m.batch = 1 + seed % 3;
        m.max_staleness = seed % 4;
        m.lead = m.batch + pick(&m, 0, 6);
        for (int call = 0; call < CALLS; call++) {
            call_at_random(&m);
            compare_summary(&m);
        }
        compare_groups(&m);
        trained += count(&m).ledger.trained;
        stale += count(&m).ledger.stale;
        trimmed += count(&m).trimmed;
        hr_store_close(m.store);
    }
    require(trained > 100 && stale > 100 && trimmed > 100);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_store_agrees_with_the_model)};
    return run_on_both_stores(tests);
}
