// A game as a list of moves, and its SGF form.
#ifndef HR_GO_RECORD_H
#define HR_GO_RECORD_H

#include "base/buf.h"
#include "go/board.h"

enum { HR_GO_MAX_TURNS = 10000 };

typedef struct {
    uint16_t move;
    uint8_t color;
} hr_go_turn;

typedef enum {
    HR_GO_UNFINISHED,
    HR_GO_BY_SCORE,
    HR_GO_BY_RESIGNATION,
    HR_GO_BY_TIME,
    HR_GO_BY_FORFEIT
} hr_go_ending;

// Start from {0} and set the size. It owns `turns`.
typedef struct {
    int size, handicap;
    float komi;
    uint8_t stones[HR_GO_MAX_POINTS]; // before the first move
    hr_go_color first;                // to move there; HR_GO_EMPTY is Black
    hr_go_turn *turns;
    size_t count, capacity;
    hr_go_color next; // to move after the last turn, where a file says so; adding a turn clears it
    hr_go_ending ending;
    hr_go_color winner; // HR_GO_EMPTY for a draw
    float margin;       // by score; 0 if it is not known
    char black[64], white[64];
} hr_go_record;

bool hr_go_record_add(hr_go_record *record, hr_go_color color, int move, hr_error *err);
// By Black's lead; HR_GO_EMPTY for a draw.
hr_go_color hr_go_leader(float lead);
// Ends the game by score, with Black's lead.
void hr_go_record_score(hr_go_record *record, float lead);
void hr_go_record_free(hr_go_record *record);
// The position after the first `count` turns, with the colour of the next one to move. A turn may
// repeat a position, as other rules allow.
bool hr_go_record_replay(const hr_go_record *record, size_t count, hr_go_board *board,
                         hr_error *err);

// The main line of the first game. Errors give the line and column of the fault. Free the record
// even after a failure.
bool hr_sgf_parse(hr_go_record *record, const char *bytes, size_t size, hr_error *err);
// The same, with the file's name in errors.
bool hr_sgf_load(hr_go_record *record, const char *path, hr_error *err);
void hr_sgf_append(hr_buf *out, const hr_go_record *record);
// Of a finished game, such as B+3.5, W+R or 0.
void hr_sgf_append_result(hr_buf *out, const hr_go_record *record);

// Every game of a collection, in order.
typedef struct hr_sgf_reader hr_sgf_reader;

// The bytes must outlive it. Refuses a text that has no game.
bool hr_sgf_reader_open(hr_sgf_reader **out, const char *bytes, size_t size, hr_error *err);
// Accepts NULL.
void hr_sgf_reader_close(hr_sgf_reader *reader);
bool hr_sgf_reader_has_more(const hr_sgf_reader *reader);
// As hr_sgf_parse. After a broken game it goes on with the next.
bool hr_sgf_reader_next(hr_sgf_reader *reader, hr_go_record *record, hr_error *err);

// GTP's names for moves: "D4" and "pass".
typedef struct {
    char text[8];
} hr_go_vertex;

hr_go_vertex hr_go_vertex_of(int size, int move);
// In either case of letters. HR_GO_NO_MOVE for any other text, or a point off the board.
int hr_go_vertex_parse(int size, const char *text);

#endif
