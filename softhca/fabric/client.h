/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A member that sends to our QPs, or arbelctl, and what it asks of us. Under the device lock. */
#ifndef SOFTHCA_FABRIC_CLIENT_H
#define SOFTHCA_FABRIC_CLIENT_H

#include <sys/queue.h>

#include "softhca/layout/message.h"
#include "softhca/layout/segment.h"

struct client {
	int socket;
	uint32_t member; /* or 0, for arbelctl */
	struct ring_server *ring_server;
	bool lacks_ring; /* we have failed to map it */
	uint32_t lent_files[MAX_SHARED_FILES]; /* their serials */
	LIST_ENTRY(client) link;
};

static inline bool client_has_file(const struct client *client, uint32_t serial)
{
	return client->lent_files[serial % MAX_SHARED_FILES] == serial;
}

/* The socket stays the caller's. */
struct client *client_create(int socket, uint32_t member);
void client_destroy(struct client *client);

/* Returns 0, or an errno if the connection is of no more use. */
int client_answer_hello(struct client *client);

/*
 * Has peers unmap a shared file, and drops the lock to wait a little for them: until they have,
 * the program could not seal the file, nor would its memory be freed.
 */
void clients_recall_file(uint32_t serial);

#endif
