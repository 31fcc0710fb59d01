// The types of GTP's arguments.
#include "go/gtp/engine.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

bool hr_gtp_read_color(const char *word, hr_go_color *color, hr_error *err) {
    bool white = strcasecmp(word, "w") == 0 || strcasecmp(word, "white") == 0;
    if (!white && strcasecmp(word, "b") != 0 && strcasecmp(word, "black") != 0)
        return hr_reject(err, "syntax error: '%.40s' is neither black nor white", word);
    *color = white ? HR_GO_WHITE : HR_GO_BLACK;
    return true;
}

bool hr_gtp_read_move(const char *word, int size, int *move, hr_error *err) {
    *move = hr_go_vertex_parse(size, word);
    return *move != HR_GO_NO_MOVE ||
           hr_reject(err, "illegal move: '%.40s' is neither pass nor a point from A1 to %s", word,
                     hr_go_vertex_of(size, size * size - 1).text);
}

bool hr_gtp_read_integer(const char *word, int *value, hr_error *err) {
    long long number = strtoll(word, NULL, 10);
    if (word[strspn(word, "0123456789")] || number > INT32_MAX)
        return hr_reject(err, "syntax error: '%.40s' is not a whole number from 0 to %d", word,
                         INT32_MAX);
    *value = (int)number;
    return true;
}

bool hr_gtp_read_real(const char *word, double *value, hr_error *err) {
    char *end;
    *value = strtod(word, &end);
    return (!*end && fabs(*value) <= INT32_MAX) ||
           hr_reject(err, "syntax error: '%.40s' is not a number, or is too large", word);
}
