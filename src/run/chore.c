#include "run/chore.h"

static bool has_work(const hr_chore *chore) {
    return !chore->failed && (chore->asked || chore->running);
}

static void *serve(void *argument) {
    hr_chore *chore = argument;
    pthread_mutex_lock(&chore->lock);
    while (has_work(chore) || !chore->closing) {
        if (!has_work(chore)) {
            pthread_cond_wait(&chore->changed, &chore->lock);
            continue;
        }
        chore->asked = false;
        chore->running = true;
        pthread_mutex_unlock(&chore->lock);
        bool ok = chore->run(chore->context, &chore->error);
        pthread_mutex_lock(&chore->lock);
        chore->running = false;
        chore->failed = !ok;
        pthread_cond_broadcast(&chore->changed);
    }
    pthread_mutex_unlock(&chore->lock);
    return NULL;
}

bool hr_chore_start(hr_chore *chore, hr_chore_fn *run, void *context, hr_error *err) {
    *chore = (hr_chore){.run = run,
                        .context = context,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .changed = PTHREAD_COND_INITIALIZER,
                        .started = true};
    if (pthread_create(&chore->thread, NULL, serve, chore) != 0)
        chore->started = false;
    return chore->started || hr_fail(err, "cannot start a thread; ask for fewer with --threads");
}

static void announce(hr_chore *chore, bool *flag) {
    if (!chore->started)
        return;
    pthread_mutex_lock(&chore->lock);
    *flag = true;
    pthread_cond_broadcast(&chore->changed);
    pthread_mutex_unlock(&chore->lock);
}

void hr_chore_close(hr_chore *chore) {
    announce(chore, &chore->closing);
    if (chore->started)
        pthread_join(chore->thread, NULL);
    chore->started = false;
}

void hr_chore_ask(hr_chore *chore) {
    announce(chore, &chore->asked);
}

bool hr_chore_is_busy(hr_chore *chore) {
    if (!chore->started)
        return false;
    pthread_mutex_lock(&chore->lock);
    bool busy = has_work(chore);
    pthread_mutex_unlock(&chore->lock);
    return busy;
}

static bool report(hr_chore *chore, bool wait, hr_error *err) {
    if (!chore->started)
        return true;
    pthread_mutex_lock(&chore->lock);
    while (wait && has_work(chore))
        pthread_cond_wait(&chore->changed, &chore->lock);
    bool ok = !chore->failed;
    if (!ok)
        *err = chore->error;
    pthread_mutex_unlock(&chore->lock);
    return ok;
}

bool hr_chore_check(hr_chore *chore, hr_error *err) {
    return report(chore, false, err);
}

bool hr_chore_wait(hr_chore *chore, hr_error *err) {
    return report(chore, true, err);
}
