// A data race, by which scripts/check-threads knows that it would hear of one.
#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>

static volatile int shared;
static atomic_bool written;

static void *write_first(void *unused) {
    shared = 1;
    // Relaxed, so that the writes never overlap, and yet nothing orders them.
    atomic_store_explicit(&written, 1, memory_order_relaxed);
    return unused;
}

int main(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, write_first, NULL) != 0)
        return 1;
    while (!atomic_load_explicit(&written, memory_order_relaxed))
        continue;
    shared = 2;
    return pthread_join(thread, NULL);
}
