#include "go/gtp/channel.h"

#include "base/file.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

static bool fill(hr_gtp_channel *channel, int milliseconds) {
    if (channel->taken < channel->filled || channel->ended)
        return !channel->ended;
    int ready = poll(&(struct pollfd){.fd = channel->in, .events = POLLIN}, 1, milliseconds);
    if (!ready)
        return false;
    ssize_t size = ready < 0 ? -1 : read(channel->in, channel->bytes, sizeof channel->bytes);
    if (size < 0 && errno != EINTR && errno != EAGAIN)
        channel->read_failure = errno;
    channel->ended = size == 0 || channel->read_failure;
    channel->taken = 0;
    channel->filled = size > 0 ? (size_t)size : 0;
    return size > 0;
}

bool hr_gtp_has_input(hr_gtp_channel *channel, double seconds) {
    return fill(channel, (int)ceil(1000 * fmin(fmax(seconds, 0), 60)));
}

static bool is_control(char c) {
    return (uint8_t)c < ' ' || c == 127;
}

// Without its comment, its control characters and the spaces at its ends. Returns its size.
static size_t read_line(hr_gtp_channel *channel, hr_gtp_request *request) {
    size_t size = 0;
    bool in_comment = false;
    request->too_long = false;
    while (!channel->ended) {
        if (!fill(channel, -1))
            continue;
        char c = channel->bytes[channel->taken++];
        if (c == '\n')
            break;
        if (c == '\t')
            c = ' ';
        in_comment |= c == '#';
        if (in_comment || is_control(c) || (c == ' ' && !size))
            continue;
        if (size < HR_GTP_LONGEST_LINE)
            request->line[size++] = c;
        else
            request->too_long |= c != ' ';
        if (size == 3 &&
            memcmp(request->line, "\xEF\xBB\xBF", 3) == 0) // a script's byte order mark
            size = 0;
    }
    while (size && request->line[size - 1] == ' ')
        size--;
    request->line[size] = '\0';
    return size;
}

static const char *take_word(char **at) {
    char *word = *at, *end = strchrnul(word, ' ');
    *at = end + strspn(end, " ");
    *end = '\0';
    return word;
}

bool hr_gtp_receive(hr_gtp_channel *channel, hr_gtp_request *request) {
    size_t size = 0;
    while (!size && !channel->ended)
        size = read_line(channel, request);
    if (!size)
        return false;
    char *at = memcpy(request->split, request->line, size + 1);
    request->id = strspn(at, "0123456789") == strcspn(at, " ") ? take_word(&at) : "";
    request->name = take_word(&at);
    request->rest = request->line + (at - request->split);
    for (request->count = 0; *at && request->count < HR_GTP_MOST_WORDS; request->count++)
        request->words[request->count] = take_word(&at);
    request->too_long |= *at != '\0';
    return true;
}

void hr_gtp_send(hr_gtp_channel *channel, const char *text) {
    if (!channel->write_failure && !hr_write_all(channel->out, text, strlen(text)))
        channel->write_failure = errno;
}

void hr_gtp_send_answer(hr_gtp_channel *channel, bool ok, const char *id, const char *text) {
    hr_buf out = {0};
    hr_buf_printf(&out, "%c%s ", ok ? '=' : '?', id);
    bool broken = false;
    for (const char *at = text; *at; at++) {
        broken |= *at == '\n';
        if (is_control(*at))
            continue;
        if (broken)
            hr_buf_putc(&out, '\n');
        hr_buf_putc(&out, *at);
        broken = false;
    }
    hr_buf_puts(&out, "\n\n");
    if (out.failed)
        channel->write_failure = ENOMEM;
    hr_gtp_send(channel, hr_buf_text(&out));
    hr_buf_free(&out);
}
