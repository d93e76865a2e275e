/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * How messages travel between members: in order and without loss, on one socket
 * for all the connections of two processes. Everything is under the device lock,
 * and nothing blocks.
 */
#ifndef SOFTHCA_CM_TRUNK_H
#define SOFTHCA_CM_TRUNK_H

#include "softhca/cm/protocol.h"

/* It lasts until connections_lose() has been told of it. */
struct trunk;

/* The trunk to whoever listens at `destination`. Returns 0 or an errno: ECONNREFUSED for nobody. */
int trunk_find(const struct cm_address *destination, struct trunk **trunk);

/* Keeps a duplicate of the socket that `member` has sent us. If it cannot, that trunk is lost. */
void trunk_adopt(uint32_t member, int fd);

/* What the socket has no room for waits its turn. If the trunk has broken, its loss will follow. */
void trunk_send(struct trunk *trunk, const struct cm_message *message);
bool trunk_has_backlog(const struct trunk *trunk);

/* Delivers what has arrived without waiting for the agent. */
void trunk_catch_up(struct trunk *trunk);

/* Tells no connection, so a forked child uses it too. */
void trunks_close(void);

#endif
