#include "lm/hub_name.h"

#include "base/random.h"
#include "support/support.h"

#include <string.h>

static size_t draw_text(hr_random *random, const char *alphabet, size_t letters, char text[16]) {
    size_t size = (size_t)hr_random_between(random, 0, 15);
    for (size_t i = 0; i < size; i++)
        text[i] = alphabet[hr_random_between(random, 0, (int64_t)letters - 1)];
    text[size] = '\0';
    return size;
}

static bool stays_inside(const char *path) {
    hr_path framed = hr_path_format("/%s/", path);
    return !strstr(framed.text, "/../") && !strstr(framed.text, "/./") &&
           !strstr(framed.text, "//") && !strpbrk(path, "\\\n");
}

static void accepted_paths_stay_inside(void **state) {
    (void)state;
    static const char alphabet[] = "aaaab...///\\\n";
    hr_random random = {1};
    int accepted = 0;
    for (int i = 0; i < 50000; i++) {
        char text[16];
        size_t size = draw_text(&random, alphabet, sizeof alphabet, text); // with NULs
        if (hr_hub_is_inner_path(text, size)) {
            require(strlen(text) == size && stays_inside(text));
            accepted++;
        }
    }
    require(accepted > 1000);
}

static void accepted_ids_keep_their_text(void **state) {
    (void)state;
    static const char alphabet[] = "qqqqqZ7-_./@ ?";
    hr_random random = {2};
    int accepted = 0;
    for (int i = 0; i < 20000; i++) {
        char text[16];
        draw_text(&random, alphabet, sizeof alphabet - 1, text);
        hr_hub_id id;
        if (!hr_hub_id_parse(text, &id, &test_error)) {
            require(test_error.status == HR_BAD_INPUT);
            continue;
        }
        require(stays_inside(id.repo) && stays_inside(id.revision));
        require(!strstr(id.repo, "--") && !strpbrk(id.repo, " ?"));
        assert_string_equal(hr_path_format("%s@%s", id.repo, id.revision).text,
                            hr_path_format("%s%s", text, strchr(text, '@') ? "" : "@main").text);
        accepted++;
    }
    require(accepted > 1000);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(accepted_paths_stay_inside),
                                       cmocka_unit_test(accepted_ids_keep_their_text)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
