#include "env/openenv/endpoint.h"

#include "net/http.h"

#include <string.h>

enum { SCHEMA_LIMIT = 1 << 20, SCHEMA_PATIENCE_S = 10 };

static size_t root_length(const char *url, size_t length) {
    while (length && url[length - 1] == '/')
        length--;
    bool names_route = length > 4 && memcmp(url + length - 3, "/ws", 3) == 0 &&
                       url[length - 4] != '/'; // not a host that is called ws
    return names_route ? length - 3 : length;
}

static bool read_routes(hr_openenv_endpoint *endpoint, const char *url, const char *token,
                        hr_error *err) {
    size_t before_query = strcspn(url, "?#"), root = root_length(url, before_query);
    hr_buf route = {0};
    hr_buf_printf(&route, "%.*s/schema%s", (int)root, url, url + before_query);
    hr_websocket_http_url(&endpoint->schema_url, hr_buf_text(&route));
    hr_buf_truncate(&route, 0);
    hr_buf_printf(&route, "%.*s/ws%s", (int)root, url, url + before_query);
    hr_buf_puts(&endpoint->token, token ? token : "");
    bool ok = hr_buf_check(&route, err) && hr_buf_check(&endpoint->schema_url, err) &&
              hr_buf_check(&endpoint->token, err) &&
              hr_websocket_address_read(&endpoint->socket, route.data, token, err);
    hr_buf_free(&route);
    return ok;
}

static bool check_address(const char *url, const hr_url_name *name, hr_error *err) {
    hr_websocket_address address = {0};
    bool ok = hr_websocket_address_read(&address, url, NULL, err);
    hr_websocket_address_free(&address);
    return ok || hr_fail_in(err, "'%s'", name->text);
}

bool hr_openenv_endpoint_read(hr_openenv_endpoint *endpoint, const char *written, const char *token,
                              hr_error *err) {
    endpoint->name = hr_url_name_of(written);
    hr_buf url = {0};
    bool ok = hr_secrets_expand_url(&url, written, err) &&
              check_address(hr_buf_text(&url), &endpoint->name, err) &&
              read_routes(endpoint, hr_buf_text(&url), token, err);
    hr_buf_free(&url);
    return ok || hr_fail_in(err, "env.openenv");
}

void hr_openenv_endpoint_free(hr_openenv_endpoint *endpoint) {
    hr_websocket_address_free(&endpoint->socket);
    hr_buf_free(&endpoint->schema_url);
    hr_buf_free(&endpoint->token);
}

bool hr_openenv_endpoint_equal(const hr_openenv_endpoint *a, const hr_openenv_endpoint *b) {
    return strcmp(a->schema_url.data, b->schema_url.data) == 0 &&
           strcmp(hr_buf_text(&a->token), hr_buf_text(&b->token)) == 0;
}

static bool keep_piece(void *context, int64_t position, const char *bytes, size_t size,
                       hr_error *err) {
    hr_buf *body = context;
    hr_buf_truncate(body, (size_t)position);
    hr_buf_append(body, bytes, size);
    return body->size <= SCHEMA_LIMIT || hr_fail(err, "the schema is too long");
}

json_t *hr_openenv_endpoint_schema(const hr_openenv_endpoint *endpoint) {
    hr_buf body = {0};
    hr_http_request request = {.url = endpoint->schema_url.data,
                               .token = endpoint->token.size ? endpoint->token.data : NULL,
                               .patience = SCHEMA_PATIENCE_S,
                               .receive = keep_piece,
                               .context = &body};
    hr_http *http;
    hr_error ignored; // the schema only gives defaults, and whoever needs one says so
    if (!hr_http_open(&http, &ignored))
        return NULL;
    hr_http_reply reply;
    bool answered;
    int failures = 0;
    do
        answered = hr_http_send(http, &request, &reply, &ignored);
    while (answered && reply.transient && hr_http_back_off(http, ++failures));
    json_t *schemas = NULL;
    if (answered && reply.status == 200)
        hr_json_parse(hr_buf_text(&body), body.size, &schemas, &ignored);
    json_t *action = json_incref(json_object_get(schemas, "action"));
    json_decref(schemas);
    hr_buf_free(&body);
    hr_http_close(http);
    return action;
}
