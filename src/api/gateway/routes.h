// What agents can ask of a hub. Everything here runs under its lock.
#ifndef HR_API_GATEWAY_ROUTES_H
#define HR_API_GATEWAY_ROUTES_H

#include "api/gateway/hub.h"

hr_server_handlers hr_gateway_routes(hr_gateway_hub *hub);
// Gives those who wait for an episode the oldest on offer, or word that there is none. Whether
// there is now something to send.
bool hr_gateway_answer_askers(hr_gateway_hub *hub);

#endif
