// Who a request is from.
#ifndef HR_NET_ACCESS_H
#define HR_NET_ACCESS_H

#include "net/server.h"

// Whether it has `Authorization: Bearer KEY`.
bool hr_exchange_bears(const hr_exchange *exchange, const char *key);
// The name of a header that shows another host or origin than loopback, or NULL. A server without
// a key must refuse those, since any web page can make a browser ask a local port.
const char *hr_exchange_foreign_header(const hr_exchange *exchange);

#endif
