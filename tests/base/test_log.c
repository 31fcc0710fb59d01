#include "base/log.h"
#include "base/utf8.h"
#include "support/support.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#define ERASE "\r\033[K"

static int real_stderr, capture;

static void redirect(int reading_end, int writing_end) {
    capture = reading_end;
    real_stderr = dup(STDERR_FILENO);
    require(real_stderr >= 0 && dup2(writing_end, STDERR_FILENO) >= 0);
    close(writing_end);
}

static void capture_pipe(void) {
    int ends[2];
    require(pipe(ends) == 0);
    redirect(ends[0], ends[1]);
}

static void capture_terminal(const char *term, unsigned short columns) {
    int master = posix_openpt(O_RDWR | O_NOCTTY);
    if (master < 0)
        skip();
    require(grantpt(master) == 0 && unlockpt(master) == 0);
    const char *name = ptsname(master);
    require(name);
    int terminal = open(name, O_RDWR | O_NOCTTY);
    struct termios mode;
    require(tcgetattr(terminal, &mode) == 0);
    cfmakeraw(&mode);
    require(tcsetattr(terminal, TCSANOW, &mode) == 0);
    require(ioctl(master, TIOCSWINSZ, &(struct winsize){.ws_row = 24, .ws_col = columns}) == 0);
    setenv("TERM", term, 1);
    redirect(master, terminal);
}

static const char *captured(void) {
    static char text[8192];
    dup2(real_stderr, STDERR_FILENO);
    close(real_stderr);
    size_t size = 0;
    for (ssize_t got; (got = read(capture, text + size, sizeof text - 1 - size)) > 0;)
        size += (size_t)got;
    close(capture);
    text[size] = '\0';
    return text;
}

static void escapes_what_a_terminal_would_obey(void **state) {
    (void)state;
    capture_pipe();
    hr_log_status("not shown");
    hr_log("%s", "é\033[2J\r\x7f\xc2\x9b\t100%s");
    assert_string_equal(captured(), "é\\x1b[2J\\x0d\\x7f\\x9b\t100%s\n");
}

static void cuts_a_long_line_between_characters(void **state) {
    (void)state;
    hr_buf line = {0};
    for (int i = 0; i < 3000; i++)
        hr_buf_puts(&line, "é");
    capture_pipe();
    hr_log("%s", line.data);
    const char *text = captured();
    assert_int_equal(strlen(text), 4095);
    assert_int_equal(hr_utf8_valid_prefix(text, 4095), 4095);
    hr_buf_free(&line);
}

static void keeps_the_status_below_the_log(void **state) {
    (void)state;
    capture_terminal("xterm", 10);
    hr_log_status("12345678é and more");
    hr_log("news");
    hr_log_status("a\nb");
    hr_log_status("");
    hr_log("end");
    assert_string_equal(captured(), ERASE "12345678" ERASE "news\n" ERASE "12345678" ERASE
                                          "a\\x0ab" ERASE "end\n");
}

static void a_dumb_terminal_gets_plain_lines(void **state) {
    (void)state;
    capture_terminal("dumb", 80);
    hr_log_status("not shown");
    hr_log("news");
    assert_string_equal(captured(), "news\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(escapes_what_a_terminal_would_obey),
        cmocka_unit_test(cuts_a_long_line_between_characters),
        cmocka_unit_test(keeps_the_status_below_the_log),
        cmocka_unit_test(a_dumb_terminal_gets_plain_lines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
