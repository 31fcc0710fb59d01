// For tests that each have a Redis server of their own.
#ifndef HR_TESTS_STORE_REDIS_FIXTURE_H
#define HR_TESTS_STORE_REDIS_FIXTURE_H

#include "store/fixture.h"

#define redis_test(test) cmocka_unit_test_setup_teardown(test, start_test_server, stop_test_server)
#define tell_server(...) redis_server_command(&test_server, __VA_ARGS__)

// The run that the fixture's calls know as `folder`, with what else `address` says.
static inline hr_store *open_with(const char *folder, hr_store_address address) {
    hr_path id = id_of(folder);
    address.url = address.url ? address.url : test_server.url;
    address.name = folder;
    address.id = id.text;
    hr_store *store;
    assert_ok(hr_store_open_at(&store, &address, HR_STORE_READ_WRITE, &test_error));
    require(store);
    return store;
}

static inline bool try_summary(hr_store *store) {
    hr_store_summary summary;
    return hr_store_summarize(store, &summary, &test_error);
}

#endif
