#include "env/health.h"

enum {
    // An environment that has worked gets more patience, as there is a run to lose.
    STRIKES_UNPROVEN = 15,
    STRIKES_PROVEN = 60,
    // Fifteen rounds of the default timeout would be a quarter of an hour.
    STRIKES_FOR_TIMEOUT = 5,
    ROUNDS_BETWEEN_RESTARTS = 4,
};

static void open_round(hr_env_health *health, hr_env_episodes *episodes) {
    for (size_t i = 0; i < episodes->count; i++)
        episodes->items[i].in_round = true;
    health->round_left = episodes->count;
    health->round_had_timeout = false;
}

static hr_env_verdict lose_round(hr_env_health *health) {
    health->strikes += health->round_had_timeout ? STRIKES_FOR_TIMEOUT : 1;
    if (health->strikes >= (health->proven ? STRIKES_PROVEN : STRIKES_UNPROVEN))
        return HR_ENV_GIVE_UP;
    return ++health->lost_rounds % ROUNDS_BETWEEN_RESTARTS ? HR_ENV_CARRY_ON : HR_ENV_RESTART;
}

hr_env_verdict hr_env_health_record(hr_env_health *health, hr_env_episodes *episodes,
                                    const hr_env_episode *ended) {
    if (ended->reply.done) {
        *health = (hr_env_health){.proven = true};
        return HR_ENV_CARRY_ON;
    }
    if (ended->reply.outcome == HR_ENV_FAILED) {
        if (health->round_left == 0)
            open_round(health, episodes);
        health->failures++;
        health->round_had_timeout |= ended->timed_out;
    }
    if (health->round_left == 0 || !ended->in_round || --health->round_left > 0)
        return HR_ENV_CARRY_ON;
    return lose_round(health);
}
