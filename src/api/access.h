// Who may use the routes.
#ifndef HR_API_ACCESS_H
#define HR_API_ACCESS_H

#include "api/problem.h"
#include "net/server.h"

// With a key, a request must bear it. With NULL it must be addressed to loopback and come from no
// other origin, since any web page can make a browser post to a local port.
bool hr_api_admit(const hr_exchange *exchange, const char *key, hr_api_problem *problem);

#endif
