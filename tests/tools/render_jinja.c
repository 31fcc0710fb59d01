// JSON Lines in: {"template","variables"?,"time"?}. Out: {"text"} or {"error"}.
#include "text/jinja/jinja.h"

#include <stdio.h>
#include <stdlib.h>

static json_t *answer(const char *line, size_t size) {
    hr_error err;
    json_t *request = NULL;
    hr_jinja *jinja = NULL;
    hr_buf text = {0};
    bool ok = hr_json_parse(line, size, &request, &err);
    const json_t *source = json_object_get(request, "template");
    ok = ok &&
         hr_jinja_compile(&jinja, "template", json_string_value(source), json_string_length(source),
                          &err) &&
         hr_jinja_render(jinja, json_object_get(request, "variables"),
                         json_number_value(json_object_get(request, "time")), &text, &err);
    json_t *reply = ok ? json_pack("{s:s%}", "text", hr_buf_text(&text), text.size)
                       : json_pack("{s:s}", "error", err.message);
    hr_buf_free(&text);
    hr_jinja_free(jinja);
    json_decref(request);
    return reply;
}

int main(void) {
    char *line = NULL;
    size_t capacity = 0;
    bool ok = true;
    for (ssize_t size; ok && (size = getline(&line, &capacity, stdin)) > 0;) {
        json_t *reply = answer(line, size);
        ok = json_dumpf(reply, stdout, JSON_ENSURE_ASCII) == 0 && putchar('\n') != EOF;
        json_decref(reply);
    }
    free(line);
    return ok ? 0 : 1;
}
