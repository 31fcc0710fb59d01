#include "comm/mpi_calls.h"

#include <malloc.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

// Open MPI never frees much of what it starts with, and unloads the code that would show whose it
// is. So its start is exempt, and leaks are looked for before its end.
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#define EXEMPT_LEAKS() __lsan_disable()
#define COUNT_LEAKS() __lsan_enable()
#define CHECK_LEAKS() __lsan_do_leak_check()
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void) {
    return "leak:libpmix\nleak:libopen-pal\nleak:libopen-rte\nleak:libmpi.so\nleak:/mca_\n";
}
#else
#define EXEMPT_LEAKS() ((void)0)
#define COUNT_LEAKS() ((void)0)
#define CHECK_LEAKS() ((void)0)
#endif

enum { NOTICE_TAG = 1 };

static MPI_Request transfers[HR_MPI_TRANSFERS];
static int transfer_count;

static bool find_place(hr_mpi_place *place, const cpu_set_t *own_cores) {
    MPI_Comm host;
    MPI_Comm_rank(MPI_COMM_WORLD, &place->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &place->count);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &place->host_rank);
    MPI_Comm_size(host, &place->host_count);
    place->host_cores = calloc((size_t)place->host_count, sizeof *own_cores);
    if (!place->host_cores)
        return false;
    MPI_Allgather(own_cores, sizeof *own_cores, MPI_BYTE, place->host_cores, sizeof *own_cores,
                  MPI_BYTE, host);
    MPI_Comm_free(&host);
    return true;
}

bool hr_mpi_open(hr_mpi_place *place, const cpu_set_t *own_cores, hr_error *err) {
    int level = MPI_THREAD_SINGLE;
    // Its caller sleeps between polls, and a yield within one would only delay the exchange.
    setenv("OMPI_MCA_mpi_yield_when_idle", "0", 0);
    // Open MPI allocates a buffer for each piece of a sum, which would fault its pages in anew.
    mallopt(M_MMAP_THRESHOLD, 4 << 20);
    mallopt(M_TRIM_THRESHOLD, 16 << 20);
    EXEMPT_LEAKS();
    bool ok =
        (MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level) == MPI_SUCCESS &&
         level >= MPI_THREAD_SERIALIZED) ||
        hr_fail(err, "MPI cannot start with MPI_THREAD_SERIALIZED; use one built for threads");
    ok = ok && (find_place(place, own_cores) || hr_no_memory(err));
    COUNT_LEAKS();
    return ok;
}

void hr_mpi_close(void) {
    CHECK_LEAKS();
    MPI_Finalize();
}

void hr_mpi_abort(int status) {
    MPI_Abort(MPI_COMM_WORLD, status);
}

void hr_mpi_start(hr_mpi_kind kind, const void *from, void *to, int size) {
    MPI_Request *request = &transfers[transfer_count++];
    MPI_Comm all = MPI_COMM_WORLD;
    switch (kind) {
    case HR_MPI_BROADCAST:
        MPI_Ibcast(to, size, MPI_BYTE, 0, all, request);
        break;
    case HR_MPI_SUM_FLOATS:
        MPI_Iallreduce(MPI_IN_PLACE, to, size / (int)sizeof(float), MPI_FLOAT, MPI_SUM, all,
                       request);
        break;
    case HR_MPI_SUM_DOUBLES:
    case HR_MPI_MAX_DOUBLES:
        MPI_Iallreduce(MPI_IN_PLACE, to, size / (int)sizeof(double), MPI_DOUBLE,
                       kind == HR_MPI_SUM_DOUBLES ? MPI_SUM : MPI_MAX, all, request);
        break;
    case HR_MPI_GATHER:
        MPI_Iallgather(from, size, MPI_BYTE, to, size, MPI_BYTE, all, request);
        break;
    case HR_MPI_TRANSPOSE:
        MPI_Ialltoall(from, size, MPI_BYTE, to, size, MPI_BYTE, all, request);
        break;
    }
}

bool hr_mpi_poll(void) {
    int done;
    MPI_Status statuses[HR_MPI_TRANSFERS];
    MPI_Testall(transfer_count, transfers, &done, statuses);
    if (done)
        transfer_count = 0;
    return done;
}

void hr_mpi_send_notice(const hr_error *notice) {
    static MPI_Request request;
    size_t size = offsetof(hr_error, message) + strlen(notice->message) + 1;
    MPI_Isend(notice, (int)size, MPI_BYTE, 0, NOTICE_TAG, MPI_COMM_WORLD, &request);
    MPI_Request_free(&request);
}

int hr_mpi_take_notice(hr_error *notice) {
    int found;
    MPI_Status status;
    MPI_Iprobe(MPI_ANY_SOURCE, NOTICE_TAG, MPI_COMM_WORLD, &found, &status);
    if (!found)
        return -1;
    MPI_Recv(notice, sizeof *notice, MPI_BYTE, status.MPI_SOURCE, NOTICE_TAG, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
    return status.MPI_SOURCE;
}
