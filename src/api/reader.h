// Parses, renders and tokenises a request on a thread of its own, so that the engine goes on.
#ifndef HR_API_READER_H
#define HR_API_READER_H

#include "api/request.h"

#include <pthread.h>
#include <stdatomic.h>

// Start from {0}. It reads one request at a time, which bounds its memory.
typedef struct {
    hr_api_request *request; // NULL while it is idle
    hr_buf body;
    size_t room;
    hr_api_problem problem;
    bool ok, threaded;
    atomic_bool done;
    pthread_t thread;
} hr_api_reader;

// As hr_api_request_parse. Takes the body; the request is the reader's until it has finished.
void hr_api_reader_start(hr_api_reader *reader, hr_api_request *request, hr_buf body, size_t room);
// Waits unless `done` is set, and gives the result.
bool hr_api_reader_finish(hr_api_reader *reader, hr_api_problem *problem);

#endif
