// An engine that speaks the Go Text Protocol, version 2.
#ifndef HR_GO_GTP_GTP_H
#define HR_GO_GTP_GTP_H

#include "go/thinker.h"

typedef struct {
    hr_go_thinker_options thinker;
    int visits;      // a move. 0 leaves it to the clock, or without one to a default
    double resign;   // below this win rate; 0 is never
    double lag;      // seconds that the controller's clock may add to a move
    bool pass_early; // trusts that dead stones are removed by agreement
} hr_gtp_options;

// Answers the commands of one descriptor on the other, until `quit` or the end of the input.
bool hr_gtp_serve(const hr_go_network *network, hr_gtp_options options, hr_team *team, int in,
                  int out, hr_error *err);

#endif
