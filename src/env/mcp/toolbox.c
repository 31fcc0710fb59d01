#include "env/mcp/toolbox.h"

#include "env/loop.h"
#include "env/mcp/content.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double start_slice_s = 0.02, hurried_slice_s = 0.002;

struct hr_mcp_toolbox {
    hr_event_loop loop;
    bool hurried;
    hr_mcp_specs specs;
    hr_mcp_server **servers; // of the first specs
    size_t server_count;
    hr_mcp_tool *tools;
    size_t tool_count, tool_capacity;
    json_t *schemas;
};

static void turn(hr_mcp_toolbox *self, double seconds) {
    hr_event_loop_turn(&self->loop, self->hurried ? fmin(seconds, hurried_slice_s) : seconds);
    self->hurried = false;
    for (size_t i = 0; i < self->server_count; i++)
        self->hurried |= hr_mcp_server_tend(self->servers[i]);
}

bool hr_mcp_toolbox_wait(hr_mcp_toolbox *self, double seconds, hr_error *err) {
    turn(self, seconds);
    for (size_t i = 0; i < self->server_count; i++)
        if (!hr_mcp_server_check(self->servers[i], err))
            return false;
    return true;
}

const hr_mcp_tool *hr_mcp_toolbox_find(const hr_mcp_toolbox *self, const char *name) {
    for (size_t i = 0; i < self->tool_count; i++)
        if (strcmp(self->tools[i].name, name) == 0)
            return &self->tools[i];
    return NULL;
}

static bool add_tool(hr_mcp_toolbox *self, size_t server, const json_t *tool, hr_error *err) {
    const char *name = hr_json_string_at(tool, "name"), *owner = self->specs.items[server].name;
    if (!name || !*name)
        return hr_reject(err, "the MCP server %s lists a tool without a name", owner);
    const hr_mcp_tool *other = hr_mcp_toolbox_find(self, name);
    if (other)
        return hr_reject(err,
                         "env.mcp: two tools are named %.100s, one of %s and one of %s; leave one "
                         "out by listing the `tools` to take from its server",
                         name, other->server_name, owner);
    if (!hr_grow(&self->tools, &self->tool_capacity, self->tool_count + 1, sizeof *self->tools) ||
        json_array_append_new(self->schemas, hr_mcp_tool_schema(tool)) != 0)
        return hr_no_memory(err);
    self->tools[self->tool_count++] = (hr_mcp_tool){name, self->servers[server], owner};
    return true;
}

static bool add_chosen_tool(hr_mcp_toolbox *self, size_t server, const json_t *name,
                            hr_error *err) {
    const json_t *listed = hr_mcp_server_tools(self->servers[server]);
    for (size_t i = 0; i < json_array_size(listed); i++)
        if (json_equal(json_object_get(json_array_get(listed, i), "name"), name))
            return add_tool(self, server, json_array_get(listed, i), err);
    hr_buf names = {0};
    for (size_t i = 0; i < json_array_size(listed); i++) {
        const char *each = hr_json_string_at(json_array_get(listed, i), "name");
        hr_buf_printf(&names, "%s%s", i ? ", " : "", each ? each : "");
    }
    hr_error_set(err, HR_BAD_INPUT, "env.mcp: the server %s has no tool named %.100s. It has: %s",
                 self->specs.items[server].name, json_string_value(name), hr_buf_text(&names));
    hr_buf_free(&names);
    return false;
}

static bool add_tools(hr_mcp_toolbox *self, size_t server, hr_error *err) {
    while (!hr_mcp_server_tools(self->servers[server]))
        if (!hr_mcp_toolbox_wait(self, start_slice_s, err))
            return false;
    const hr_mcp_spec *spec = &self->specs.items[server];
    const json_t *listed = hr_mcp_server_tools(self->servers[server]);
    if (json_array_size(listed) == 0)
        return hr_reject(err, "the MCP server %s has no tools", spec->name);
    for (size_t i = 0; i < json_array_size(spec->tools ? spec->tools : listed); i++)
        if (!(spec->tools ? add_chosen_tool(self, server, json_array_get(spec->tools, i), err)
                          : add_tool(self, server, json_array_get(listed, i), err)))
            return false;
    return true;
}

bool hr_mcp_toolbox_open(hr_mcp_toolbox **out, const hr_env_config *config, hr_error *err) {
    hr_mcp_toolbox *self = calloc(1, sizeof *self);
    if (!(self ? hr_event_loop_open(&self->loop, err) : hr_no_memory(err))) {
        free(self);
        return false;
    }
    *out = self;
    if (!hr_mcp_specs_read(&self->specs, config->mcp, config->folder, err))
        return false;
    self->servers = calloc(self->specs.count, sizeof(hr_mcp_server *));
    self->schemas = json_array();
    if (!self->servers || !self->schemas)
        return hr_no_memory(err);
    for (size_t i = 0; i < self->specs.count; i++, self->server_count++)
        if (!hr_mcp_server_open(&self->servers[i], &self->specs.items[i], &self->loop.uv,
                                config->timeout, err))
            return false;
    self->hurried = true;
    for (size_t i = 0; i < self->server_count; i++)
        if (!add_tools(self, i, err))
            return false;
    return true;
}

void hr_mcp_toolbox_close(hr_mcp_toolbox *self) {
    if (!self)
        return;
    for (size_t i = 0; i < self->server_count; i++)
        hr_mcp_server_stop(self->servers[i]);
    do
        turn(self, hurried_slice_s);
    while (self->hurried);
    for (size_t i = 0; i < self->server_count; i++)
        hr_mcp_server_free(self->servers[i]);
    hr_event_loop_close(&self->loop);
    hr_mcp_specs_free(&self->specs);
    json_decref(self->schemas);
    free(self->servers);
    free(self->tools);
    free(self);
}

json_t *hr_mcp_toolbox_schemas(const hr_mcp_toolbox *self) {
    return self->schemas;
}

bool hr_mcp_toolbox_has_calls(const hr_mcp_toolbox *self) {
    for (size_t i = 0; i < self->server_count; i++)
        if (hr_mcp_server_has_calls(self->servers[i]))
            return true;
    return false;
}

void hr_mcp_toolbox_explain(const hr_mcp_toolbox *self, hr_error *err) {
    for (size_t i = 0; i < self->server_count; i++)
        hr_mcp_server_explain(self->servers[i], err);
}
