// What a game says of itself: size, komi, handicap, players and result.
#include "go/sgf/sgf.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const hr_sgf_property *property;
    char text[96]; // without spaces at its ends; "" if the property is missing
} fact;

static fact fact_of(const hr_sgf_reader *reader, const char *name) {
    fact found = {.property = hr_sgf_find(reader, name)};
    hr_sgf_text_of(reader, found.property, found.text, sizeof found.text);
    size_t start = strspn(found.text, " "), end = strlen(found.text);
    while (end > start && found.text[end - 1] == ' ')
        end--;
    memmove(found.text, found.text + start, end - start);
    found.text[end - start] = '\0';
    return found;
}

// The number that starts the text, with a point or a comma. A unit may follow it.
static bool read_number(const char *text, float *value) {
    char digits[24] = "";
    for (size_t i = 0; i < sizeof digits - 1 && text[i] && strchr("+-0123456789.,", text[i]); i++)
        digits[i] = text[i] == ',' ? '.' : text[i];
    char *end;
    *value = strtof(digits, &end);
    return end > digits;
}

static bool read_size(hr_sgf_reader *reader, int *size, hr_error *err) {
    fact given = fact_of(reader, "SZ");
    char *end;
    long width = strtol(given.text, &end, 10), height = width;
    if (*end == ':' || *end == 'x')
        height = strtol(end + 1, &end, 10);
    *size = *given.text ? (int)width : 19;
    if (*given.text &&
        (*end || width != height || width < HR_GO_MIN_SIZE || width > HR_GO_MAX_SIZE))
        return hr_sgf_refuse(reader, given.property, "is not a square board from 2x2 to 19x19",
                             err);
    return true;
}

// Fox writes hundredths, and Chinese records count in stones, each of which is two points.
static bool read_komi(hr_sgf_reader *reader, float *komi, hr_error *err) {
    fact given = fact_of(reader, "KM");
    if (*given.text && !read_number(given.text, komi))
        return hr_sgf_refuse(reader, given.property, "is not a number of points, such as 7.5", err);
    bool from_fox = false;
    for (size_t i = 0; i < reader->count; i++) { // it names itself in a second AP
        const hr_sgf_property *property = &reader->properties[i];
        if (strcmp(property->name, "AP") != 0)
            continue;
        if (memmem(property->value, property->size, "Headrace", 8))
            return true;
        from_fox |= memmem(property->value, property->size, "foxwq", 5) != NULL;
    }
    bool in_hundredths = fabsf(*komi) > (from_fox ? 49 : HR_GO_MAX_POINTS);
    if (in_hundredths)
        *komi /= 100;
    if (*komi == 2.75f || *komi == 3.25f || *komi == 3.75f || (in_hundredths && *komi == 3.5f))
        *komi *= 2;
    if (fabsf(*komi) > HR_GO_MAX_POINTS)
        return hr_sgf_refuse(reader, given.property, "is more than any board has points", err);
    return true;
}

// Where the earliest of the words, which are separated by spaces, stands in the text, or NULL.
static const char *find_any(const char *text, const char *words) {
    const char *first = NULL;
    while (*words) {
        size_t length = strcspn(words, " ");
        const char *found = memmem(text, strlen(text), words, length);
        if (found && (!first || found < first))
            first = found;
        words += length + (words[length] == ' ');
    }
    return first;
}

static hr_go_color first_named(const char *text) {
    if ((text[0] == 'b' || text[0] == 'w') && !isalpha((uint8_t)text[1]))
        return text[0] == 'b' ? HR_GO_BLACK : HR_GO_WHITE;
    const char *black = find_any(text, "black 黑 黒 흑"), *white = find_any(text, "white 白 백");
    if (black && (!white || black < white))
        return HR_GO_BLACK;
    return white ? HR_GO_WHITE : HR_GO_EMPTY;
}

// SGF's own forms, and the sentences that servers write. Any other leaves the game unfinished.
static void read_result(const hr_sgf_reader *reader, hr_go_record *record) {
    fact given = fact_of(reader, "RE");
    char *text = given.text;
    for (char *at = text; *at; at++)
        *at = (char)tolower((uint8_t)*at);
    record->winner = first_named(text);
    if (!record->winner) {
        if (strcmp(text, "0") == 0 || strcmp(text, "d") == 0 ||
            find_any(text, "draw jigo tie 和 持碁 ジゴ 무승부") == text)
            record->ending = HR_GO_BY_SCORE;
        return;
    }
    const char *won = find_any(text, "+ win won 胜 勝 승");
    const char *lost = find_any(text, "resigns resigned forfeits lost loses 负 負 패");
    if (lost && (!won || lost < won))
        record->winner = hr_go_other(record->winner);
    const char *plus = strchr(text, '+'), *digits = strpbrk(text, "0123456789");
    const char *how = plus ? plus + 1 + strspn(plus + 1, " ") : "";
    if (*how == 'r' || find_any(text, "resign 中盘 中盤 中押 불계"))
        record->ending = HR_GO_BY_RESIGNATION;
    else if (*how == 't' || find_any(text, "time 超时 超時 時間 시간"))
        record->ending = HR_GO_BY_TIME;
    else if (*how == 'f' || find_any(text, "forfeit 反則 犯规 반칙 기권"))
        record->ending = HR_GO_BY_FORFEIT;
    else
        record->ending = HR_GO_BY_SCORE;
    if (record->ending == HR_GO_BY_SCORE && digits)
        read_number(digits - (digits > text && digits[-1] == '.'), &record->margin);
}

bool hr_sgf_read_facts(hr_sgf_reader *reader, hr_go_record *record, hr_error *err) {
    fact game = fact_of(reader, "GM");
    if (*game.text && strcmp(game.text, "1") != 0)
        return hr_sgf_refuse(reader, game.property, "is another game than Go, which is GM[1]", err);
    if (!read_size(reader, &record->size, err) || !read_komi(reader, &record->komi, err))
        return false;
    long handicap = strtol(fact_of(reader, "HA").text, NULL, 10);
    record->handicap = handicap > 0 && handicap < HR_GO_MAX_POINTS ? (int)handicap : 0;
    hr_sgf_text_of(reader, hr_sgf_find(reader, "PB"), record->black, sizeof record->black);
    hr_sgf_text_of(reader, hr_sgf_find(reader, "PW"), record->white, sizeof record->white);
    read_result(reader, record);
    return true;
}
