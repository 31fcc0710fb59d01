// WebSocket clients that never wait. libcurl finds the host and does TLS and proxies; wslay frames.
// A set and its sockets belong to one thread. Only hr_websockets_turn touches the network.
#ifndef HR_NET_WEBSOCKET_H
#define HR_NET_WEBSOCKET_H

#include "net/websocket_address.h"

enum { HR_WEBSOCKET_MESSAGE_MIB = 16 };

typedef struct hr_websockets hr_websockets;
typedef struct hr_websocket hr_websocket;

bool hr_websockets_open(hr_websockets **out, hr_error *err);
// Drops every socket. Accepts NULL.
void hr_websockets_close(hr_websockets *set);
// Connects, sends, receives and answers pings, waiting at most `seconds` for something to do.
void hr_websockets_turn(hr_websockets *set, double seconds);
// Ends the wait of the current turn, or else of the next. Safe from any thread.
void hr_websockets_wake(hr_websockets *set);

// NULL if memory ran out.
hr_websocket *hr_websocket_connect(hr_websockets *set, const hr_websocket_address *address);
// The set closes and frees it on its next turn.
void hr_websocket_drop(hr_websocket *socket);
// Whether the server has agreed to the WebSocket, even if that has ended since.
bool hr_websocket_was_accepted(const hr_websocket *socket);
// Why it has ended, or NULL. HR_BAD_INPUT means that another try will fare the same.
// Messages that came before the end can still be received.
const hr_error *hr_websocket_ending(const hr_websocket *socket);
// Queues a text message. A failure shows as the socket's ending.
void hr_websocket_send(hr_websocket *socket, const char *text, size_t size);
// Replaces *message by the next one, if there is any. Nothing is read while one waits.
bool hr_websocket_receive(hr_websocket *socket, hr_buf *message);

#endif
