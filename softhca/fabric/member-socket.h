/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The connection between this member and another. One serves both directions, so that a peer
 * costs one descriptor: over it we are the other's client, and it is ours.
 */
#ifndef SOFTHCA_FABRIC_MEMBER_SOCKET_H
#define SOFTHCA_FABRIC_MEMBER_SOCKET_H

#include "softhca/fabric/peer.h"

/* Starts to listen. Returns 0 or an errno. */
int member_sockets_open(void);
/* Once the agent has gone. */
void member_sockets_close(void);

/*
 * Under the lock of the table of peers. Gives a new peer its `fd` and `pid`, and says hello. The
 * peer closes the descriptor, after peer_lose(). Returns 0 or an errno.
 */
int member_socket_attach(struct peer *peer);

#endif
