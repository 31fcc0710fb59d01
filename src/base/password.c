#include "base/password.h"

#include <stdbool.h>
#include <string.h>
#include <strings.h>

static const char spaces[] = " \t\r\n";

static bool is_placeholder(const char *password, size_t size) {
    static const char name[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    if (size > 3 && strncmp(password, "${", 2) == 0)
        return strspn(password + 2, name) == size - 3 && password[size - 1] == '}';
    return size == strlen("PASSWORD") && strncmp(password, "PASSWORD", size) == 0;
}

// A web address may have an @ in its path, and that of a store cannot.
static const char *find_login_end(const char *login, size_t size, bool of_store) {
    size_t authority = strcspn(login, "/?#");
    const char *end = memrchr(login, '@', of_store || size < authority ? size : authority);
    const char *colon = memchr(login, ':', authority);
    if (end || !colon || colon >= login + size)
        return end;
    size_t digits = strspn(colon + 1, "0123456789");
    bool is_port = colon + 1 + digits == login + authority && digits > 0;
    return is_port || colon[1] == '$' ? NULL : memrchr(login, '@', size);
}

// The URL goes on for `size` bytes from `login`, which follows its scheme.
static void drop_password(char *login, size_t size, bool of_store) {
    const char *end = login[0] == '[' && !of_store ? NULL : find_login_end(login, size, of_store);
    char *colon = login + strcspn(login, ":");
    if (!end || (!of_store && (colon > end || colon > login + strcspn(login, "/?#"))))
        return;
    char *password = colon < end ? colon + 1 : login;
    if (is_placeholder(password, (size_t)(end - password)))
        return;
    // In a store's URL, what stands alone before the @ is the password. So a user keeps its colon.
    bool has_user = colon < end && colon > login;
    const char *rest = has_user ? end : end + 1;
    memmove(!has_user ? login : of_store ? password : colon, rest, strlen(rest) + 1);
}

static bool follows_store_scheme(const char *text, const char *mark) {
    static const char *const schemes[] = {"redis", "rediss", "valkey", "valkeys", NULL};
    for (const char *const *scheme = schemes; *scheme; scheme++) {
        size_t size = strlen(*scheme);
        if ((size_t)(mark - text) >= size && strncasecmp(mark - size, *scheme, size) == 0)
            return true;
    }
    return false;
}

void hr_drop_passwords(char *text) {
    for (char *mark = text; (mark = strstr(mark, "://")); mark += 3) {
        char *login = mark + 3, *next = strstr(login, "://");
        size_t size = strcspn(login, spaces);
        drop_password(login, next && next < login + size ? (size_t)(next - login) : size,
                      follows_store_scheme(text, mark));
    }
}

void hr_drop_passwords_of_value(char *value) {
    char *mark = strstr(value, "://");
    if (mark && mark < value + strcspn(value, spaces) && follows_store_scheme(value, mark))
        drop_password(mark + 3, strlen(mark + 3), true);
    hr_drop_passwords(value);
}
