#include "lm/names.h"

#include <stdio.h>

// A model saved without its head has no prefix, and one that sees images a longer one.
static const struct {
    const char *ours, *theirs;
} prefixes[] = {
    {"", ""},
    {"model.", ""},
    {"transformer.", ""},
    {"", "language_model."},
    {"model.", "model.language_model."},
};

enum { MIXTRAL, GRANITE, STYLES = 4 }; // the last two are transformers 5's

// Within a layer. A # stands for the expert's number, and a name without one is a stack.
static const struct {
    const char *ours, *theirs[STYLES];
} endings[] = {
    {"mlp.gate.weight",
     {"block_sparse_moe.gate.weight", "block_sparse_moe.router.layer.weight",
      "block_sparse_moe.router.weight"}},
    {"mlp.experts.#.gate_proj.weight",
     {"block_sparse_moe.experts.#.w1.weight", "block_sparse_moe.input_linear.weight",
      "block_sparse_moe.experts.gate_up_proj", "mlp.experts.gate_up_proj"}},
    {"mlp.experts.#.up_proj.weight",
     {"block_sparse_moe.experts.#.w3.weight", "block_sparse_moe.input_linear.weight",
      "block_sparse_moe.experts.gate_up_proj", "mlp.experts.gate_up_proj"}},
    {"mlp.experts.#.down_proj.weight",
     {"block_sparse_moe.experts.#.w2.weight", "block_sparse_moe.output_linear.weight",
      "block_sparse_moe.experts.down_proj", "mlp.experts.down_proj"}},
};

static bool find_with_prefix(const hr_source *source, const char *name, hr_tensor_name *found) {
    for (size_t i = 0; i < HR_COUNT(prefixes); i++) {
        size_t length = strlen(prefixes[i].ours);
        if (strncmp(name, prefixes[i].ours, length) == 0 &&
            snprintf(found->text, sizeof found->text, "%s%s", prefixes[i].theirs, name + length) <
                (int)sizeof found->text &&
            source->kind->has(source, found->text))
            return true;
    }
    return false;
}

// `name` with the pattern in place of `ending`, whose number it keeps.
static hr_tensor_name with_ending(const char *name, const char *ending, const char *pattern) {
    static const char digits[] = "0123456789";
    const char *number = ending + strcspn(ending, digits), *mark = strchr(pattern, '#');
    hr_tensor_name other;
    snprintf(other.text, sizeof other.text, "%.*s%.*s%.*s%s", (int)(ending - name), name,
             (int)strcspn(pattern, "#"), pattern, mark ? (int)strspn(number, digits) : 0, number,
             mark ? mark + 1 : "");
    return other;
}

// The other names of a mixture's tensor, and the part of `name` that they replace; or NULL.
static const char *const *other_endings(const char *name, const char **ending) {
    *ending = strstr(name, "mlp.");
    for (size_t i = 0; *ending && i < HR_COUNT(endings); i++)
        if (strcmp(with_ending(name, *ending, endings[i].ours).text, name) == 0)
            return endings[i].theirs;
    return NULL;
}

hr_tensor_name hr_stored_name(const hr_source *source, const char *name) {
    hr_tensor_name found;
    if (find_with_prefix(source, name, &found))
        return found;
    const char *ending, *const *theirs = other_endings(name, &ending);
    for (int i = 0; theirs && i < STYLES && theirs[i]; i++)
        if (find_with_prefix(source, with_ending(name, ending, theirs[i]).text, &found))
            return found;
    snprintf(found.text, sizeof found.text, "%s", name);
    return found;
}

static bool saved_name(const char *name, int style, hr_tensor_name *saved) {
    const char *ending, *const *theirs = other_endings(name, &ending);
    if (!theirs)
        return false;
    *saved = with_ending(name, ending, theirs[style]);
    return strstr(ending, ".experts.") && !strchr(theirs[style], '#');
}

bool hr_mixtral_name(const char *name, hr_tensor_name *saved) {
    return saved_name(name, MIXTRAL, saved);
}

bool hr_granite_name(const char *name, hr_tensor_name *saved) {
    return saved_name(name, GRANITE, saved);
}
