/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * How messages travel between members: in order and without loss, on one socket
 * for all the connections of two processes. Everything is under the device lock,
 * and nothing blocks.
 */
#ifndef SOFTHCA_CM_LINK_H
#define SOFTHCA_CM_LINK_H

#include "softhca/cm/protocol.h"

/* It lasts until connections_lose() has been told of it. */
struct link;

/* The link to whoever listens at `destination`. Returns 0, ECONNREFUSED for nobody, or an errno. */
int link_find(const struct cm_address *destination, struct link **link);

/* Keeps a duplicate of the socket that `member` has sent us. If it cannot, that link is lost. */
void link_adopt(uint32_t member, int fd);

/* What the socket has no room for waits its turn. If the link has broken, its loss will follow. */
void link_send(struct link *link, const struct cm_message *message);
bool link_has_backlog(const struct link *link);

/* Delivers what has arrived without waiting for the agent. */
void link_catch_up(struct link *link);

/* Tells no connection, so a forked child uses it too. */
void links_close(void);

#endif
