// The steps of reading SGF: bytes to text, text to properties, and properties to a record.
#ifndef HR_GO_SGF_SGF_H
#define HR_GO_SGF_SGF_H

#include "go/record.h"

// One value of a property, as the file spells it. A list gives several in a row.
typedef struct {
    char name[4]; // its capitals; one of three letters stands for any longer name
    size_t node;
    const char *start; // of the name, or for a list's later values of the bracket
    const char *value;
    size_t size;
} hr_sgf_property;

struct hr_sgf_reader {
    const char *text, *end;
    const char *game; // the bracket that opens the next one, or `end`
    hr_buf decoded;   // holds the text of a file in UTF-16
    bool is_utf8;
    // No value from the first on has a proper end. Without this, each would search the whole text.
    const char *unclosed, *last_resort;
    const char *counted; // lines are counted up to here, so that many faults take one sweep
    size_t line, column;
    hr_sgf_property *properties; // of the main line of the last game
    size_t count, capacity;
};

// Sets the text and `is_utf8`.
bool hr_sgf_decode(hr_sgf_reader *reader, const char *bytes, size_t size, hr_error *err);
// Puts the line and column of `place` before the error, and returns false.
bool hr_sgf_fault_at(hr_sgf_reader *reader, const char *place, hr_error *err);
// The property as one line of UTF-8, cut to fit. "" for NULL.
void hr_sgf_text_of(const hr_sgf_reader *reader, const hr_sgf_property *property, char *out,
                    size_t room);

// Moves `game` to the first that starts at `from` or later.
void hr_sgf_seek(hr_sgf_reader *reader, const char *from);
// Checks the syntax of the next game, lists its main line, and seeks the game after it.
bool hr_sgf_scan(hr_sgf_reader *reader, hr_error *err);
// The first of that name, or NULL.
const hr_sgf_property *hr_sgf_find(const hr_sgf_reader *reader, const char *name);

// Fills in all of the record but its stones and turns.
bool hr_sgf_read_facts(hr_sgf_reader *reader, hr_go_record *record, hr_error *err);
// As hr_sgf_fault_at, for a property whose value `problem` describes.
bool hr_sgf_refuse(hr_sgf_reader *reader, const hr_sgf_property *property, const char *problem,
                   hr_error *err);

#endif
