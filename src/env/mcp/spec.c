#include "env/mcp/spec.h"

#include "env/secrets.h"
#include "net/requests.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// A call over HTTP holds a descriptor, so those servers share this many. An evaluation doubles it.
enum { DEFAULT_CALLS = 256, MOST_CALLS = 4096 };

static const char header_letters[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-.";

static bool is_url(const json_t *value) {
    const char *text = json_string_value(value);
    return text && (strstr(text, "://") || strncmp(text, "${", 2) == 0);
}

// YAML reads 8000 and true as other than text.
static bool append_word(hr_buf *out, const json_t *value) {
    if (json_is_string(value))
        hr_buf_puts(out, json_string_value(value));
    else if (json_is_number(value) || json_is_boolean(value))
        hr_json_append(out, value);
    else
        return false;
    return true;
}

static bool append_expanded(hr_buf *out, const json_t *value, hr_error *err) {
    if (json_is_string(value))
        return hr_secrets_expand(out, json_string_value(value), err);
    return append_word(out, value) || hr_reject(err, "it must be text; put it in quotes");
}

static bool read_url(hr_mcp_spec *spec, const json_t *url, hr_error *err) {
    if (!json_is_string(url))
        return hr_reject(err, "url must be text, such as http://localhost:8000/mcp");
    snprintf(spec->name, sizeof spec->name, "%s", hr_url_name_of(json_string_value(url)).text);
    if (!hr_secrets_expand_url(&spec->url, json_string_value(url), err))
        return hr_fail_in(err, "%s", spec->name);
    return hr_url_is_http(hr_buf_text(&spec->url)) ||
           hr_reject(
               err,
               "'%s' is no http or https address. Write a server as one, such as "
               "http://localhost:8000/mcp, or as a list of words, such as [python3, server.py]",
               spec->name);
}

static bool read_header(hr_buf *lines, const char *name, const json_t *value, hr_error *err) {
    if (!*name || name[strspn(name, header_letters)])
        return hr_reject(err, "headers: write each as Name: value, with a name of letters, digits "
                              "and dashes");
    size_t start = lines->size;
    hr_buf_printf(lines, "%s: ", name);
    if (!append_expanded(lines, value, err))
        return hr_fail_in(err, "headers.%s", name);
    // A secret that was read from a file often ends with a newline.
    while (lines->size > start && isspace((unsigned char)lines->data[lines->size - 1]))
        hr_buf_truncate(lines, lines->size - 1);
    for (size_t at = start; at < lines->size; at++)
        if (iscntrl((unsigned char)lines->data[at]))
            return hr_reject(err, "headers.%s has a control character, which cannot be sent", name);
    hr_buf_putc(lines, '\0');
    return hr_buf_check(lines, err);
}

static bool read_headers(hr_mcp_spec *spec, const json_t *headers, hr_error *err) {
    if (headers && !json_is_object(headers))
        return hr_reject(err,
                         "headers must be a map, such as {Authorization: \"Bearer ${TOKEN}\"}");
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)headers, name, value) {
        if (!read_header(&spec->headers, name, value, err))
            return false;
    }
    return true;
}

// Takes over the line, which is NAME=value.
static bool set_variable(hr_command *command, char *line, hr_error *err) {
    size_t at = 0, length = strcspn(line, "=") + 1;
    while (command->variables[at] && strncmp(command->variables[at], line, length) != 0)
        at++;
    if (!command->variables[at]) {
        char **longer = realloc(command->variables, (at + 2) * sizeof *longer);
        if (!longer) {
            free(line);
            return hr_no_memory(err);
        }
        longer[at + 1] = NULL;
        command->variables = longer;
    }
    free(command->variables[at]);
    command->variables[at] = line;
    return true;
}

static bool read_variables(hr_mcp_spec *spec, const json_t *variables, hr_error *err) {
    if (variables && !json_is_object(variables))
        return hr_reject(err, "env must be a map, such as {API_KEY: \"${MY_KEY}\"}");
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)variables, name, value) {
        hr_buf line = {0};
        hr_buf_printf(&line, "%s=", name);
        if (!append_expanded(&line, value, err) || !hr_buf_check(&line, err)) {
            hr_buf_free(&line);
            return hr_fail_in(err, "env.%s", name);
        }
        if (!set_variable(&spec->command, line.data, err))
            return false;
    }
    return true;
}

// Each word is ended by a NUL.
static bool gather_words(hr_buf *words, size_t *count, const json_t *value, hr_error *err) {
    size_t size = json_is_array(value) ? json_array_size(value) : value != NULL;
    for (size_t i = 0; i < size; i++, ++*count) {
        if (!append_word(words, json_is_array(value) ? json_array_get(value, i) : value))
            return hr_reject(err,
                             "a command must be a list of words, such as [python3, server.py]; "
                             "in a list of servers, give each command brackets of its own");
        hr_buf_putc(words, '\0');
    }
    return hr_buf_check(words, err);
}

// Later words are left out, as they may be keys and addresses with passwords.
static void name_command(hr_mcp_spec *spec, const char *const *words) {
    hr_buf name = {0};
    hr_buf_puts(&name, basename(words[0]));
    for (size_t i = 1; words[i] && !strpbrk(words[i], ":= "); i++) {
        hr_buf_printf(&name, " %s", words[i][0] == '/' ? basename(words[i]) : words[i]);
        if (words[i][0] != '-')
            break;
    }
    snprintf(spec->name, sizeof spec->name, "%s", hr_buf_text(&name));
    hr_buf_free(&name);
}

static bool read_command(hr_mcp_spec *spec, const json_t *command, const json_t *more,
                         const char *folder, hr_error *err) {
    hr_buf text = {0};
    size_t count = 0;
    bool ok = gather_words(&text, &count, command, err) && gather_words(&text, &count, more, err);
    const char **words = ok ? calloc(count + 1, sizeof *words) : NULL;
    ok = ok && (words || hr_no_memory(err));
    for (size_t i = 0, at = 0; ok && i < count; i++, at += strlen(text.data + at) + 1)
        words[i] = text.data + at;
    ok = ok && hr_command_prepare(&spec->command, words, folder, err);
    if (ok && count)
        name_command(spec, words);
    free(words);
    hr_buf_free(&text);
    return ok;
}

static bool check_keys(const json_t *map, hr_error *err) {
    static const char *const of_url[] = {"url", "headers", "name", "tools", "max_calls", NULL};
    static const char *const of_command[] = {"command", "args",      "env", "name",
                                             "tools",   "max_calls", NULL};
    bool remote = hr_json_member(map, "url") != NULL;
    if (remote == (hr_json_member(map, "command") != NULL))
        return hr_reject(err, "a server needs exactly one of url and command");
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)map, key, value) {
        const char *const *known = remote ? of_url : of_command;
        while (*known && strcmp(*known, key) != 0)
            known++;
        if (!*known && !json_is_null(value))
            return hr_reject(err,
                             "%.100s is unknown; the keys beside %s, name, tools and max_calls",
                             key, remote ? "url are headers" : "command are args, env");
    }
    return true;
}

static bool read_choices(hr_mcp_spec *spec, const json_t *map, hr_error *err) {
    const json_t *name = hr_json_member(map, "name"), *tools = hr_json_member(map, "tools"),
                 *calls = hr_json_member(map, "max_calls");
    if (name && !json_is_string(name))
        return hr_reject(err, "name must be text");
    if (name)
        snprintf(spec->name, sizeof spec->name, "%s", json_string_value(name));
    json_int_t most = json_integer_value(calls);
    if (calls && (most < 1 || most > MOST_CALLS))
        return hr_reject(err, "max_calls must be a whole number from 1 to %d", MOST_CALLS);
    spec->max_calls = (int)most;
    if (!tools)
        return true;
    spec->tools =
        json_is_array(tools) ? json_deep_copy(tools) : json_pack("[o]", json_deep_copy(tools));
    bool named = json_array_size(spec->tools) > 0;
    for (size_t i = 0; i < json_array_size(spec->tools); i++)
        named = named && json_is_string(json_array_get(spec->tools, i));
    return named || hr_reject(err, "tools must be a list of names, such as [search, fetch]");
}

static bool read_server(hr_mcp_spec *spec, const json_t *value, const char *folder, hr_error *err) {
    if (json_is_array(value))
        return read_command(spec, value, NULL, folder, err);
    if (json_is_string(value))
        return read_url(spec, value, err);
    if (!json_is_object(value))
        return hr_reject(err, "a server must be a URL, a command as a list of words, or a map");
    if (!check_keys(value, err))
        return false;
    if (hr_json_member(value, "url"))
        return read_url(spec, hr_json_member(value, "url"), err) &&
               read_headers(spec, hr_json_member(value, "headers"), err) &&
               read_choices(spec, value, err);
    return read_command(spec, hr_json_member(value, "command"), hr_json_member(value, "args"),
                        folder, err) &&
           read_variables(spec, hr_json_member(value, "env"), err) &&
           read_choices(spec, value, err);
}

static void share_calls(hr_mcp_specs *specs) {
    int remote = 0;
    for (size_t i = 0; i < specs->count; i++)
        remote += specs->items[i].url.size > 0;
    int share = remote ? (DEFAULT_CALLS + remote - 1) / remote : 0;
    for (size_t i = 0; i < specs->count; i++)
        if (!specs->items[i].max_calls)
            specs->items[i].max_calls = specs->items[i].url.size ? share : DEFAULT_CALLS;
}

bool hr_mcp_specs_read(hr_mcp_specs *specs, const json_t *value, const char *folder,
                       hr_error *err) {
    const json_t *first = json_array_get(value, 0);
    bool several = first && (!json_is_string(first) || is_url(first));
    size_t count = several ? json_array_size(value) : 1;
    *specs = (hr_mcp_specs){.items = calloc(count, sizeof *specs->items)};
    if (!specs->items)
        return hr_no_memory(err);
    specs->count = count;
    for (size_t i = 0; i < count; i++)
        if (!read_server(&specs->items[i], several ? json_array_get(value, i) : value, folder, err))
            return several ? hr_fail_in(err, "env.mcp, server %zu", i + 1)
                           : hr_fail_in(err, "env.mcp");
    share_calls(specs);
    return true;
}

void hr_mcp_specs_free(hr_mcp_specs *specs) {
    for (size_t i = 0; i < specs->count; i++) {
        hr_buf_free(&specs->items[i].url);
        hr_buf_free(&specs->items[i].headers);
        hr_command_free(&specs->items[i].command);
        json_decref(specs->items[i].tools);
    }
    free(specs->items);
    *specs = (hr_mcp_specs){0};
}
