/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What the agent does with the messages of other members. Each returns 0, or an errno if the
 * connection is of no more use.
 */
#ifndef SOFTHCA_HCA_MESSAGES_H
#define SOFTHCA_HCA_MESSAGES_H

#include "softhca/fabric/client.h"
#include "softhca/fabric/peer.h"

/* It closes or keeps the descriptors. */
int peer_message(struct peer *peer, const struct message *message, const int *fds);
/* `fd` stays the caller's. */
int client_message(struct client *client, struct message *message, int fd);

#endif
