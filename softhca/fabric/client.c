// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/fabric/client.h"

#include <stdlib.h>

#include "softhca/base/hooks.h"
#include "softhca/fabric/message.h"
#include "softhca/fabric/peer.h"

#define RECALL_TIMEOUT (200 * NSEC_PER_MSEC)

static LIST_HEAD(, client) clients = LIST_HEAD_INITIALIZER(clients);

struct client *client_create(int socket, uint32_t member)
{
	struct client *client = calloc(1, sizeof(*client));

	if (client) {
		client->socket = socket;
		client->member = member;
		LIST_INSERT_HEAD(&clients, client, link);
	}
	return client;
}

void client_destroy(struct client *client)
{
	device_handlers.client_freed(client);
	LIST_REMOVE(client, link);
	free(client);
}

static bool is_file_lent(uint32_t serial)
{
	const struct client *client;

	LIST_FOREACH(client, &clients, link)
		if (client_has_file(client, serial))
			return true;
	return false;
}

void clients_recall_file(uint32_t serial)
{
	const struct message message = { .type = MESSAGE_RECALL_FILE, .value = serial };
	uint64_t deadline = monotonic_ns() + RECALL_TIMEOUT;
	struct client *client;

	LIST_FOREACH(client, &clients, link)
		if (client_has_file(client, serial) && message_has_room(client->socket))
			message_send(client->socket, &message, sizeof(message), NULL, 0);
	while (is_file_lent(serial) && !agent_is_calling() && device_wait(deadline))
		;
}

int client_answer_hello(struct client *client)
{
	const int files[MESSAGE_MAX_FDS] = { self.map.fd, self.memory_fd };
	struct message message = { .type = MESSAGE_HELLO_REPLY,
				   .value = self.memory_fd < 0 ? 1 : 2 };

	return message_send(client->socket, &message, sizeof(message), files, message.value);
}
