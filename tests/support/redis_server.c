#include "support/redis_server.h"

#include "base/clock.h"
#include "support/support.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_WORDS = 32, TRIES = 5 };

int listen_on_loopback(int *port) {
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    require(listener >= 0 && bind(listener, (struct sockaddr *)&address, size) == 0);
    require(listen(listener, 16) == 0);
    require(getsockname(listener, (struct sockaddr *)&address, &size) == 0);
    *port = ntohs(address.sin_port);
    return listener;
}

static void spawn(redis_server *server, const char *const *arguments, const char *log) {
    hr_path port = hr_path_format("%d", server->port);
    const char *words[MAX_WORDS] = {"redis-server",     "--bind", "127.0.0.1", "--port",
                                    port.text,          "--save", "",          "--dir",
                                    server->folder.text};
    for (int count = 9; *arguments; count++) {
        require(count + 1 < MAX_WORDS);
        words[count] = *arguments++;
    }
    int output = open(log, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    require(output >= 0);
    server->pid = fork();
    require(server->pid >= 0);
    if (server->pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(output, STDOUT_FILENO);
        dup2(output, STDERR_FILENO);
        execvp(words[0], (char *const *)words);
        words[0] = "valkey-server";
        execvp(words[0], (char *const *)words);
        perror("redis-server");
        _exit(1);
    }
    close(output);
}

static bool becomes_ready(const redis_server *server, const char *log, hr_buf *said) {
    for (bool ended = false; !ended; hr_sleep(0.002)) {
        ended = waitpid(server->pid, NULL, WNOHANG) != 0;
        hr_buf_truncate(said, 0);
        assert_ok(hr_file_read(log, said, &test_error));
        if (!ended && strstr(hr_buf_text(said), "Ready to accept connections"))
            return true;
    }
    return false;
}

void redis_server_start(redis_server *server, const char *const *arguments) {
    bool first = server->port == 0;
    if (first)
        server->folder = scratch_folder();
    hr_path log = hr_path_join(server->folder.text, "redis.log");
    hr_buf said = {0};
    // Another program may take the port before the server binds it.
    for (int tries = 1;; tries++) {
        if (first)
            close(listen_on_loopback(&server->port));
        spawn(server, arguments, log.text);
        if (becomes_ready(server, log.text, &said))
            break;
        if (tries == TRIES)
            fail_at(__FILE__, __LINE__, "redis-server did not start:\n%s", hr_buf_text(&said));
    }
    hr_buf_free(&said);
    snprintf(server->url, sizeof server->url, "redis://127.0.0.1:%d", server->port);
}

void redis_server_kill(redis_server *server) {
    if (server->pid > 0) {
        kill(server->pid, SIGKILL);
        waitpid(server->pid, NULL, 0);
    }
    server->pid = 0;
    freeReplyObject(server->reply);
    server->reply = NULL;
}

const redisReply *redis_server_command(redis_server *server, const char *format, ...) {
    redisContext *connection = redisConnect("127.0.0.1", server->port);
    require(connection && !connection->err);
    va_list args;
    va_start(args, format);
    redisReply *reply = redisvCommand(connection, format, args);
    va_end(args);
    redisFree(connection);
    freeReplyObject(server->reply);
    server->reply = reply;
    require(reply);
    if (reply->type == REDIS_REPLY_ERROR)
        fail_at(__FILE__, __LINE__, "%s: %s", format, reply->str);
    return reply;
}
