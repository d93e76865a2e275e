/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The owner's end of a client's request ring: it runs the responder. Under the device lock. */
#ifndef SOFTHCA_TRANSPORT_RING_SERVER_H
#define SOFTHCA_TRANSPORT_RING_SERVER_H

#include "softhca/fabric/client.h"

/* For a MESSAGE_RING, the first of which has the client's file. */
void ring_server_wake(struct client *client, const struct message *message, int fd);
/* Carries out what a client that has gone has left, as a card would have sent it. */
void ring_server_drain(struct client *client);
void ring_server_close(struct client *client);

#endif
