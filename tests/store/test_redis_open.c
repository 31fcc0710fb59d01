// Logging in, finding a run, and servers that cannot hold one.
#include "store/redis_fixture.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <unistd.h>

static bool try_url(const char *url) {
    hr_store *store;
    hr_store_address address = {.url = url, .name = "run", .id = "1"};
    bool ok = hr_store_open_at(&store, &address, HR_STORE_READ_WRITE, &test_error);
    require(!strstr(ok ? hr_store_title(store) : test_error.message, "secret"));
    hr_store_close(store);
    return ok;
}

static hr_path url_with(const char *login, const char *tail) {
    return hr_path_format("redis://%s127.0.0.1:%d%s", login, test_server.port, tail);
}

static void a_password_comes_from_the_url_or_the_environment(void **state) {
    (void)state;
    tell_server("CONFIG SET requirepass %s", "secret @/%");
    assert_fails(try_url(test_server.url), "wants a password");
    assert_fails(try_url(url_with(":secret@", "").text), "refused the user or the password");
    require(test_error.status == HR_BAD_INPUT);
    assert_ok(try_url(url_with(":secret%20%40%2F%25@", "").text));
    setenv("HEADRACE_STORE_PASSWORD", "secret @/%", 1);
    assert_ok(try_url(test_server.url));
    assert_fails(try_url(url_with(":secret@", "").text), "refused the user or the password");
    unsetenv("HEADRACE_STORE_PASSWORD");
}

static void a_restricted_user_can_run_and_a_lesser_one_is_told(void **state) {
    (void)state;
    tell_server("ACL SETUSER ann on >secret ~headrace:* +@all -@admin -@dangerous");
    hr_path url = url_with("ann:secret@", "");
    hr_store *store = open_with("run", (hr_store_address){.url = url.text});
    assert_ok(hr_store_take_name(store, false, &test_error));
    begin_epoch(store, 0);
    add_usable(store, 0);
    int64_t id;
    require(take_ids(store, 1, 0, &id));
    assert_ok(try_commit(store, 1, "one"));
    expect_weights(store, 1, 1, "one");
    bool trimmed;
    assert_ok(hr_store_trim(store, &(hr_trim_request){1, 1, 1}, &trimmed, &test_error));
    require(trimmed);
    hr_store_close(store);

    tell_server("ACL SETUSER ann -xadd");
    assert_fails(try_url(url.text), "may not run XADD");
    tell_server("ACL SETUSER ann +xadd -@scripting");
    assert_fails(try_url(url.text), "lacks a permission");
    tell_server("ACL SETUSER ann +@scripting resetkeys ~other:*");
    assert_fails(try_url(url.text), "lacks a permission");
}

static void a_database_can_be_chosen(void **state) {
    (void)state;
    assert_ok(try_url(url_with("", "/3").text));
    require(tell_server("DBSIZE")->integer == 0 &&
            strstr(tell_server("INFO keyspace")->str, "db3:"));
    assert_fails(try_url(url_with("", "/99").text), "no database of that number");
}

static void an_ipv6_address_works(void **state) {
    (void)state;
    struct sockaddr_in6 address = {AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    int probe = socket(AF_INET6, SOCK_STREAM, 0);
    bool has_ipv6 = probe >= 0 && bind(probe, (struct sockaddr *)&address, sizeof address) == 0;
    if (probe >= 0)
        close(probe);
    if (!has_ipv6)
        skip();
    tell_server("CONFIG SET bind ::1");
    assert_ok(try_url(hr_path_format("redis://[::1]:%d", test_server.port).text));
}

// Gives the id of the run that has the name, or nothing.
static hr_path look_up(const char *name) {
    hr_store *store;
    hr_store_address address = {.url = test_server.url, .name = name};
    assert_ok(hr_store_open_at(&store, &address, HR_STORE_READ_WRITE, &test_error));
    hr_path id = hr_path_format("%s", store ? hr_store_id(store) : "");
    hr_store_close(store);
    return id;
}

static void runs_share_a_server_and_a_name_leads_to_one(void **state) {
    (void)state;
    const char *name = "a {b} *\r\né";
    hr_store *first = start_run(name), *second;
    add_usable(first, 0);
    assert_string_equal(look_up(name).text, "");
    assert_ok(hr_store_take_name(first, false, &test_error));
    assert_string_equal(look_up(name).text, hr_store_id(first));

    hr_store_address address = {.url = test_server.url, .name = name, .id = "second"};
    assert_ok(hr_store_open_at(&second, &address, HR_STORE_READ_ONLY, &test_error));
    require(!second);
    assert_ok(hr_store_open_at(&second, &address, HR_STORE_READ_WRITE, &test_error));
    assert_fails(hr_store_take_name(second, false, &test_error), "another run has that name");
    assert_ok(hr_store_take_name(second, true, &test_error));
    assert_string_equal(look_up(name).text, "second");
    require(summarize(first).ready == 1 && summarize(second).ready == 0);

    tell_server("DEL headrace:{second}:run");
    assert_string_equal(look_up(name).text, "");
    assert_ok(hr_store_take_name(first, false, &test_error));
    hr_store_close(second);
    hr_store_close(first);
    address.id = "../up";
    assert_fails(hr_store_open_at(&second, &address, HR_STORE_READ_WRITE, &test_error), "id must");
}

static void a_reader_changes_nothing(void **state) {
    (void)state;
    hr_store_close(start_run("run"));
    hr_store *reader = open_store("run", HR_STORE_READ_ONLY);
    int64_t epoch;
    assert_fails(hr_store_begin_epoch(reader, 0, &epoch, &test_error), "opened read-only");
    hr_store_close(reader);
}

static void other_formats_are_refused(void **state) {
    (void)state;
    assert_ok(try_url(test_server.url));
    tell_server("HSET headrace:{1}:run format 2");
    assert_fails(try_url(test_server.url), "has format 2, and this Headrace reads 1");
    require(test_error.status == HR_BAD_INPUT && !strstr(test_error.message, "script"));
    tell_server("HSET headrace:{1}:run format 1 counters short");
    assert_fails(try_url(test_server.url), "is damaged");
}

static void a_replica_and_a_dead_server_are_named(void **state) {
    (void)state;
    hr_store *store = start_run("run");
    int port, primary = listen_on_loopback(&port);
    tell_server("REPLICAOF 127.0.0.1 %d", port);
    assert_fails(try_url(test_server.url), "read-only replica");
    assert_fails(try_commit(store, 1, NULL), "read-only replica");
    require(hr_store_is_cut_off(store));
    hr_store_close(open_store("run", HR_STORE_READ_ONLY));
    tell_server("REPLICAOF NO ONE");
    assert_ok(try_commit(store, 1, NULL));
    close(primary);
    hr_store_close(store);
    redis_server_kill(&test_server);
    assert_fails(try_url(url_with(":secret@", "").text), "cannot reach the server");
}

typedef struct {
    int listener;
    const char *answer;
} impostor;

static void *answer_once(void *argument) {
    const impostor *self = argument;
    int client = accept(self->listener, NULL, NULL);
    char request[256];
    send(client, self->answer, strlen(self->answer), MSG_NOSIGNAL);
    shutdown(client, SHUT_WR);
    while (recv(client, request, sizeof request, 0) > 0)
        continue;
    close(client);
    return NULL;
}

#define HELLO(version, mode)                                                                       \
    "+OK\r\n*4\r\n$7\r\nversion\r\n$5\r\n" version "\r\n$4\r\nmode\r\n+" mode "\r\n"

static void other_servers_are_named(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"HTTP/1.1 400 Bad Request\r\n\r\n", "not Redis or Valkey"},
        {"", "something listens on that port"},
        {"-ERR wrong number of arguments for 'auth' command\r\n", "too old"},
        {"-ERR unknown command `AUTH`, with args beginning with: `secret`\r\n", "too old"},
        {"-ERR what is secret?\r\n", "refused a command"},
        {"-ERR max number of clients reached\r\n", "maxclients"},
        {"-DENIED Redis is running in protected mode\r\n", "protected mode"},
        {HELLO("6.2.7", "standalone"), "too old (version 6)"},
        {HELLO("7.0.0", "cluster"), "cluster mode"},
        {HELLO("8.1.0", "sentinel"), "a sentinel"},
    };
    for (size_t i = 0; i < HR_COUNT(cases); i++) {
        int port;
        impostor server = {listen_on_loopback(&port), cases[i][0]};
        pthread_t thread;
        require(pthread_create(&thread, NULL, answer_once, &server) == 0);
        bool opened = try_url(hr_path_format("redis://:secret@127.0.0.1:%d", port).text);
        pthread_join(thread, NULL);
        close(server.listener);
        assert_fails(opened, cases[i][1]);
    }
}

// NULL expects none.
static void expect_warning(hr_store *store, const char *words) {
    hr_path path = hr_path_join(scratch_folder().text, "log");
    int log = open(path.text, O_WRONLY | O_CREAT, 0600), original = dup(STDERR_FILENO);
    dup2(log, STDERR_FILENO);
    hr_store_warn_of_risks(store);
    dup2(original, STDERR_FILENO);
    close(original);
    close(log);
    hr_buf said = {0};
    assert_ok(hr_file_read(path.text, &said, &test_error));
    require(words ? strstr(hr_buf_text(&said), words) != NULL : said.size == 0);
    hr_buf_free(&said);
}

static void risky_settings_are_warned_of(void **state) {
    (void)state;
    hr_store *store = start_run("run");
    expect_warning(store, "has `appendonly no`");
    redis_server_kill(&test_server);
    redis_server_start(&test_server, (const char *[]){"--appendonly", "yes", NULL});
    expect_warning(store, "has `appendfsync everysec`");
    tell_server("CONFIG SET appendfsync always");
    expect_warning(store, NULL);
    tell_server("CONFIG SET maxmemory-policy allkeys-lru");
    expect_warning(store, "has `maxmemory-policy allkeys-lru`");
    tell_server("ACL SETUSER default -config");
    expect_warning(store, "cannot read the server's settings");
    hr_store_close(store);
}

int main(void) {
    unsetenv("HEADRACE_STORE_PASSWORD");
    const struct CMUnitTest tests[] = {
        redis_test(a_password_comes_from_the_url_or_the_environment),
        redis_test(a_restricted_user_can_run_and_a_lesser_one_is_told),
        redis_test(a_database_can_be_chosen),
        redis_test(an_ipv6_address_works),
        redis_test(runs_share_a_server_and_a_name_leads_to_one),
        redis_test(a_reader_changes_nothing),
        redis_test(other_formats_are_refused),
        redis_test(a_replica_and_a_dead_server_are_named),
        cmocka_unit_test(other_servers_are_named),
        redis_test(risky_settings_are_warned_of),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
