/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * How messages travel. Between members they go in order and without loss, on one socket
 * for all the connections of two processes. Between hosts they are MADs: see mad.h.
 * Everything is under the device lock, and nothing blocks.
 */
#ifndef SOFTHCA_CM_TRUNK_H
#define SOFTHCA_CM_TRUNK_H

#include "softhca/cm/protocol.h"

/* A value, which nobody owns. */
struct trunk {
	enum {
		TRUNK_NONE,
		TRUNK_LOCAL,
		TRUNK_REMOTE,
	} kind;
	struct trunk_socket *socket; /* if local; it lasts until connections_lose() is told */
	struct in6_addr here, there;
};

static inline bool trunk_is_remote(const struct trunk *trunk)
{
	return trunk->kind == TRUNK_REMOTE;
}

/* A socket's addresses are only for show: see mad_capture(). */
static inline bool trunks_are_same(const struct trunk *a, const struct trunk *b)
{
	if (a->kind != b->kind || a->socket != b->socket)
		return false;
	return !trunk_is_remote(a) ||
	       (IN6_ARE_ADDR_EQUAL(&a->here, &b->here) && IN6_ARE_ADDR_EQUAL(&a->there, &b->there));
}

/* The trunk to whoever would hear the request. Returns 0 or an errno: ECONNREFUSED for nobody. */
int trunk_find(const struct cm_message *request, struct trunk *trunk);

/* Keeps a duplicate of the socket that `member` has sent us. If it cannot, that trunk is lost. */
void trunk_adopt(uint32_t member, int fd);

/* What a socket has no room for waits its turn. If it has broken, its loss will follow. */
void trunk_send(const struct trunk *trunk, const struct cm_message *message);

/* These two are for a local trunk. */
bool trunk_has_backlog(const struct trunk *trunk);
/* Delivers what has arrived without waiting for the agent. */
void trunk_catch_up(const struct trunk *trunk);

/* Tells no connection, so a forked child uses it too. */
void trunks_close(void);

#endif
