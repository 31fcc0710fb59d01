// Ollama's templates are Go's, not Jinja. So the chat's own template renders a few conversations
// of marked messages, and the Go template repeats the text that it put between each two roles.
#include "lm/gguf/modelfile.h"

#include "base/log.h"

#include <stdio.h>
#include <string.h>

enum { START, SYSTEM, USER, ASSISTANT, TOOL, END, ROLES };

static const char *const role_names[ROLES] = {"start",     "system", "user",
                                              "assistant", "tool",   "end"};

// Each ends at END. The first that shows a pair of roles decides for it.
static const int probes[][8] = {
    {USER, END},
    {SYSTEM, USER, END},
    {USER, ASSISTANT, USER, END},
    {USER, ASSISTANT, TOOL, END},
    {USER, ASSISTANT, TOOL, TOOL, ASSISTANT, USER, END},
};

typedef struct {
    json_t *between[ROLES][ROLES]; // strings, or NULL where no probe showed the pair
} joints;

typedef struct {
    char text[24];
} mark;

static mark mark_of(int place) {
    mark made;
    snprintf(made.text, sizeof made.text, "HeadraceMark%d", place);
    return made;
}

// A template may refuse a conversation, or leave out or reorder its messages.
static void probe(const hr_chat *chat, const int *roles, joints *found) {
    json_t *messages = json_array();
    for (int i = 0; roles[i] != END; i++)
        json_array_append_new(messages, json_pack("{s:s,s:s}", "role", role_names[roles[i]],
                                                  "content", mark_of(i).text));
    hr_buf text = {0};
    hr_error refusal;
    bool ok =
        hr_chat_render(chat, messages, NULL, HR_CHAT_GENERATION_PROMPT, &text, NULL, &refusal);
    const char *at = hr_buf_text(&text);
    for (int i = 0, previous = START; ok && previous != END; previous = roles[i++]) {
        const char *next = roles[i] == END ? at + strlen(at) : strstr(at, mark_of(i).text);
        if (!next)
            break;
        json_t **joint = &found->between[previous][roles[i]];
        if (!*joint)
            *joint = hr_json_text(at, (size_t)(next - at));
        at = next + (*next ? strlen(mark_of(i).text) : 0);
    }
    hr_buf_free(&text);
    json_decref(messages);
}

// Ollama adds what the tokenizer puts before a text, so the template must not add it again.
static void drop_added_start(const hr_chat *chat, joints *found) {
    int32_t start = hr_chat_named_token(chat, "bos_token");
    hr_buf spelling = {0};
    hr_tokenizer_decode(hr_chat_tokenizer(chat), &start, 1, 0, &spelling);
    for (int role = 0; role < ROLES && spelling.size; role++) {
        const char *text = json_string_value(found->between[START][role]);
        if (text && strncmp(text, spelling.data, spelling.size) == 0)
            json_string_set(found->between[START][role], text + spelling.size);
    }
    hr_buf_free(&spelling);
}

// A JSON string is also a Go string, and never has the three quotes that would end the template.
static void put_cases(hr_buf *out, const joints *found, bool at_end) {
    const char *word = "if";
    for (int from = START; from < END; from++)
        for (int to = SYSTEM; to <= END; to++) {
            if (!found->between[from][to] || (to == END) != at_end)
                continue;
            hr_buf_printf(out, "{{- %s ", word);
            if (at_end)
                hr_buf_printf(out, "eq $last \"%s\" }}{{ ", role_names[from]);
            else
                hr_buf_printf(out, "and (eq $last \"%s\") (eq .Role \"%s\") }}{{ ",
                              role_names[from], role_names[to]);
            hr_json_append(out, found->between[from][to]);
            hr_buf_puts(out, " }}\n");
            word = "else if";
        }
}

static void put_template(hr_buf *out, const hr_modelfile *modelfile) {
    joints found = {0};
    for (size_t i = 0; i < HR_COUNT(probes); i++)
        probe(modelfile->chat, probes[i], &found);
    if (modelfile->adds_bos)
        drop_added_start(modelfile->chat, &found);
    if (found.between[START][USER] && found.between[USER][END]) {
        hr_buf_puts(out, "TEMPLATE \"\"\"{{- $last := \"start\" }}\n{{- range .Messages }}\n");
        put_cases(out, &found, false);
        hr_buf_puts(out, "{{- else }}{{ \"\\n\\n\" }}\n"
                         "{{- end }}{{ .Content }}{{ $last = .Role }}\n{{- end }}\n");
        put_cases(out, &found, true);
        hr_buf_puts(out, "{{- end }}\"\"\"\n");
    } else {
        hr_log("the chat template does not render a lone user's message, so the Modelfile has no "
               "TEMPLATE; add one if Ollama does not use the file's own");
    }
    for (int i = 0; i < ROLES * ROLES; i++)
        json_decref(found.between[i / ROLES][i % ROLES]);
}

// A Modelfile's quoted values have no escapes.
static bool can_quote(const char *text) {
    for (; *text; text++)
        if (*text == '"' || (unsigned char)*text < ' ')
            return false;
    return true;
}

static void put_stops(hr_buf *out, const hr_modelfile *modelfile) {
    for (int i = 0; i < modelfile->stop.count; i++) {
        hr_buf spelling = {0};
        hr_tokenizer_decode(hr_chat_tokenizer(modelfile->chat), &modelfile->stop.ids[i], 1, 0,
                            &spelling);
        if (spelling.size && strlen(spelling.data) == spelling.size && can_quote(spelling.data))
            hr_buf_printf(out, "PARAMETER stop \"%s\"\n", spelling.data);
        hr_buf_free(&spelling);
    }
}

static const char *last_part(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool hr_modelfile_check_path(const char *gguf, hr_error *err) {
    return can_quote(last_part(gguf)) ||
           hr_reject(err, "a Modelfile cannot name %s; leave quotes and control characters out",
                     gguf);
}

static bool is_for_another(const char *path, const char *first_line) {
    hr_buf text = {0};
    hr_error unreadable;
    bool other =
        hr_file_exists(path) && !(hr_file_read(path, &text, &unreadable) &&
                                  strncmp(hr_buf_text(&text), first_line, strlen(first_line)) == 0);
    hr_buf_free(&text);
    return other;
}

bool hr_modelfile_save(const hr_modelfile *modelfile, hr_path *written, hr_error *err) {
    hr_buf text = {0};
    hr_buf_printf(&text, "FROM \"./%s\"\n", last_part(modelfile->gguf));
    *written = hr_path_join(hr_path_parent(modelfile->gguf).text, "Modelfile");
    if (is_for_another(written->text, hr_buf_text(&text)))
        *written = hr_path_format("%s.Modelfile", modelfile->gguf);
    put_template(&text, modelfile);
    put_stops(&text, modelfile);
    // A penalty on repeats would keep a model from copying numbers and names.
    hr_buf_printf(&text, "PARAMETER temperature %g\nPARAMETER repeat_penalty 1\n",
                  modelfile->temperature);
    bool ok = hr_buf_check(&text, err) && hr_file_write(written->text, text.data, text.size, err);
    hr_buf_free(&text);
    return ok;
}
