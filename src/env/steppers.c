#include "env/steppers.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct hr_step_job {
    hr_step_job *next;
    void *episode;
    json_t *message, *earlier, *reply;
    char *finish_reason;
    bool last;
    atomic_bool abandoned, done;
};

struct hr_steppers {
    const hr_builtin_env *functions;
    pthread_mutex_t lock;
    pthread_cond_t work, news;
    hr_step_job *oldest, **end;
    bool closing, has_news;
    int count;
    pthread_t threads[];
};

static void free_job(hr_step_job *job) {
    json_decref(job->message);
    json_decref(job->earlier);
    json_decref(job->reply);
    free(job->finish_reason);
    free(job);
}

static void discard(const hr_steppers *self, hr_step_job *job) {
    if (job->episode)
        self->functions->free_episode(job->episode);
    free_job(job);
}

// Called with the lock, which it lets go of for the step.
static void run_oldest(hr_steppers *self) {
    hr_step_job *job = self->oldest;
    self->oldest = job->next;
    if (!self->oldest)
        self->end = &self->oldest;
    pthread_mutex_unlock(&self->lock);
    hr_env_turn turn = {.message = job->message,
                        .finish_reason = job->finish_reason,
                        .last = job->last,
                        .earlier = job->earlier};
    if (!atomic_load(&job->abandoned))
        job->reply = self->functions->step(job->episode, &turn, &job->abandoned);
    pthread_mutex_lock(&self->lock);
    if (atomic_load(&job->abandoned)) {
        discard(self, job);
        return;
    }
    atomic_store(&job->done, true);
    self->has_news = true;
    pthread_cond_signal(&self->news);
}

static void *serve(void *opaque) {
    hr_steppers *self = opaque;
    pthread_mutex_lock(&self->lock);
    while (self->oldest || !self->closing) {
        if (self->oldest)
            run_oldest(self);
        else
            pthread_cond_wait(&self->work, &self->lock);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

bool hr_steppers_open(hr_steppers **out, const hr_builtin_env *functions, int threads,
                      hr_error *err) {
    hr_steppers *self = *out = calloc(1, sizeof *self + (size_t)threads * sizeof(pthread_t));
    if (!self)
        return hr_no_memory(err);
    self->functions = functions;
    self->end = &self->oldest;
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->work, NULL);
    pthread_cond_init(&self->news, NULL);
    for (; self->count < threads; self->count++) {
        int failure = pthread_create(&self->threads[self->count], NULL, serve, self);
        if (failure)
            return hr_fail(err, "cannot start a thread for the environment: %s", strerror(failure));
    }
    return true;
}

void hr_steppers_close(hr_steppers *self) {
    if (!self)
        return;
    pthread_mutex_lock(&self->lock);
    self->closing = true;
    pthread_cond_broadcast(&self->work);
    pthread_mutex_unlock(&self->lock);
    for (int i = 0; i < self->count; i++)
        pthread_join(self->threads[i], NULL);
    pthread_cond_destroy(&self->work);
    pthread_cond_destroy(&self->news);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

hr_step_job *hr_steppers_submit(hr_steppers *self, void *episode, const hr_env_turn *turn) {
    hr_step_job *job = malloc(sizeof *job);
    if (!job)
        return NULL;
    *job = (hr_step_job){.episode = episode,
                         .message = json_deep_copy(turn->message),
                         .earlier = json_deep_copy(turn->earlier),
                         .finish_reason = strdup(turn->finish_reason),
                         .last = turn->last};
    if (!job->message || !job->finish_reason || (turn->earlier && !job->earlier)) {
        free_job(job);
        return NULL;
    }
    pthread_mutex_lock(&self->lock);
    *self->end = job;
    self->end = &job->next;
    pthread_cond_signal(&self->work);
    pthread_mutex_unlock(&self->lock);
    return job;
}

bool hr_steppers_collect(hr_step_job *job, json_t **reply) {
    if (!atomic_load(&job->done))
        return false;
    *reply = job->reply;
    job->reply = NULL;
    free_job(job);
    return true;
}

void hr_steppers_abandon(hr_steppers *self, hr_step_job *job) {
    pthread_mutex_lock(&self->lock);
    if (atomic_load(&job->done))
        discard(self, job);
    else
        atomic_store(&job->abandoned, true);
    pthread_mutex_unlock(&self->lock);
}

void hr_steppers_wait(hr_steppers *self, double seconds) {
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    long long nanoseconds = until.tv_nsec + llround(seconds * 1e9);
    until = (struct timespec){until.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    pthread_mutex_lock(&self->lock);
    if (!self->has_news)
        pthread_cond_clockwait(&self->news, &self->lock, CLOCK_MONOTONIC, &until);
    self->has_news = false;
    pthread_mutex_unlock(&self->lock);
}
