// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/fabric/visitor.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "softhca/fabric/message.h"
#include "softhca/fabric/peer.h"

#define RECALL_TIMEOUT (200 * NSEC_PER_MSEC)

static LIST_HEAD(, visitor) visitors = LIST_HEAD_INITIALIZER(visitors);

struct visitor *visitor_create(int socket)
{
	struct visitor *visitor = calloc(1, sizeof(*visitor));

	if (visitor) {
		visitor->socket = socket;
		LIST_INSERT_HEAD(&visitors, visitor, link);
	}
	return visitor;
}

void visitor_destroy(struct visitor *visitor)
{
	if (visitor->bounce)
		munmap(visitor->bounce, BOUNCE_SIZE);
	LIST_REMOVE(visitor, link);
	free(visitor);
}

static bool is_file_lent(uint32_t serial)
{
	const struct visitor *visitor;

	LIST_FOREACH(visitor, &visitors, link)
		if (visitor_has_file(visitor, serial))
			return true;
	return false;
}

void visitors_recall_file(uint32_t serial)
{
	const struct message message = { .type = MESSAGE_RECALL_FILE, .value = serial };
	uint64_t deadline = monotonic_ns() + RECALL_TIMEOUT;
	struct visitor *visitor;

	LIST_FOREACH(visitor, &visitors, link)
		if (visitor_has_file(visitor, serial) && message_has_room(visitor->socket))
			message_send(visitor->socket, &message, sizeof(message), NULL, 0);
	while (is_file_lent(serial) && !agent_is_calling() && device_wait(deadline))
		;
}

int visitor_welcome(struct visitor *visitor)
{
	const int files[MESSAGE_MAX_FDS] = { self.map.fd, self.memory_fd };
	struct message message = { .type = MESSAGE_WELCOME, .value = self.memory_fd < 0 ? 1 : 2 };

	return message_send(visitor->socket, &message, sizeof(message), files, message.value);
}
