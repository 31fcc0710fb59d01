#include "api/reader.h"

static void *read_request(void *context) {
    hr_api_reader *reader = context;
    reader->ok =
        hr_api_request_parse(reader->request, &reader->body, reader->room, &reader->problem);
    hr_buf_free(&reader->body);
    atomic_store(&reader->done, true);
    return NULL;
}

void hr_api_reader_start(hr_api_reader *reader, hr_api_request *request, hr_buf body, size_t room) {
    *reader = (hr_api_reader){.request = request, .body = body, .room = room};
    reader->threaded = pthread_create(&reader->thread, NULL, read_request, reader) == 0;
    if (!reader->threaded)
        read_request(reader);
}

bool hr_api_reader_finish(hr_api_reader *reader, hr_api_problem *problem) {
    if (reader->threaded)
        pthread_join(reader->thread, NULL);
    reader->request = NULL;
    *problem = reader->problem;
    return reader->ok;
}
