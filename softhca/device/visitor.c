// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/device/visitor.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "softhca/cm/trunk.h"
#include "softhca/debug/inject.h"
#include "softhca/device/attention.h"
#include "softhca/device/eq.h"
#include "softhca/device/poller.h"
#include "softhca/device/responder.h"
#include "softhca/fabric/message.h"
#include "softhca/memory/shared-file.h"
#include "softhca/sparse.h"
#include "softhca/wire/relay.h"

#define RECALL_PATIENCE (200 * NSEC_PER_MSEC)

struct visitor {
	int socket;
	char *bounce;
	uint32_t lent_files[MAX_SHARED_FILES]; /* their serials */
	LIST_ENTRY(visitor) link;
};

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

static enum answer carry_out(const struct request *request, void *data)
{
	uint32_t index;

	if (fabric_find_number(NUMBERS_QP, request->dest_qpn, &index) != member_self ||
	    index >= MAX_QPS || request->span > BOUNCE_SLOT_SIZE ||
	    (uint64_t)request->offset + request->span > request->length)
		return ANSWER_SILENCE;
	return respond(&self, &self.map.tables->qps[index], request, data);
}

static int serve_request(struct visitor *visitor, struct message *message, int bounce_fd)
{
	visitor->bounce =
		visitor->bounce ?: sparse_map(bounce_fd, message->area * BOUNCE_SIZE, BOUNCE_SIZE);
	if (!visitor->bounce)
		return errno;
	poller_wake();
	message->type = MESSAGE_ANSWER;
	message->value = carry_out(&message->request,
				   visitor->bounce + (size_t)(message->index % BOUNCE_SLOTS) *
							     BOUNCE_SLOT_SIZE);
	return message_send(visitor->socket, message, sizeof(*message), NULL, 0);
}

/* Sent only while the socket has room to spare for answers, which must not be lost. */
static void lend_interrupt(struct visitor *visitor, struct message *message)
{
	const struct eq *eq = object_at(OBJECT_EQ, message->index);

	if (!eq || eq->shared->serial != message->value || eq->fd < 0 ||
	    !message_has_room(visitor->socket))
		return;
	message->type = MESSAGE_INTERRUPT;
	message_send(visitor->socket, message, sizeof(*message), &eq->fd, 1);
}

static void lend_file(struct visitor *visitor, struct message *message)
{
	int fd;

	message->type = MESSAGE_FILE;
	if (shared_file_lookup(message->value, &fd) && message_has_room(visitor->socket) &&
	    !message_send(visitor->socket, message, sizeof(*message), &fd, fd >= 0))
		visitor->lent_files[message->value % MAX_SHARED_FILES] = message->value;
}

static bool has_file(const struct visitor *visitor, uint32_t serial)
{
	return visitor->lent_files[serial % MAX_SHARED_FILES] == serial;
}

static bool is_file_lent(uint32_t serial)
{
	const struct visitor *visitor;

	LIST_FOREACH(visitor, &visitors, link)
		if (has_file(visitor, serial))
			return true;
	return false;
}

void visitors_recall_file(uint32_t serial)
{
	const struct message message = { .type = MESSAGE_RECALL_FILE, .value = serial };
	uint64_t deadline = monotonic_ns() + RECALL_PATIENCE;
	struct visitor *visitor;

	LIST_FOREACH(visitor, &visitors, link)
		if (has_file(visitor, serial) && message_has_room(visitor->socket))
			message_send(visitor->socket, &message, sizeof(message), NULL, 0);
	while (is_file_lent(serial) && !agent_is_calling() && device_wait(deadline))
		;
}

static int take_fault(struct visitor *visitor, struct message *message)
{
	message->type = MESSAGE_ANSWER;
	message->value = inject_add(&message->fault);
	return message_send(visitor->socket, message, sizeof(*message), NULL, 0);
}

static void lend_memory(struct visitor *visitor, struct message *message)
{
	message->type = MESSAGE_MEMORY;
	if (self.memory_fd >= 0 && message_has_room(visitor->socket))
		message_send(visitor->socket, message, sizeof(*message), &self.memory_fd, 1);
}

int visitor_receive(struct visitor *visitor, struct message *message, int fd)
{
	switch (message->type) {
	case MESSAGE_REQUEST:
		return serve_request(visitor, message, fd);
	case MESSAGE_FAULT:
		return take_fault(visitor, message);
	case MESSAGE_WANT_INTERRUPT:
		lend_interrupt(visitor, message);
		break;
	case MESSAGE_WANT_MEMORY:
		lend_memory(visitor, message);
		break;
	case MESSAGE_WANT_FILE:
		lend_file(visitor, message);
		break;
	case MESSAGE_FILE_UNMAPPED:
		if (has_file(visitor, message->value))
			visitor->lent_files[message->value % MAX_SHARED_FILES] = 0;
		break;
	case MESSAGE_ALERT:
		attention_to_everything();
		break;
	case MESSAGE_CM_TRUNK:
		trunk_adopt(message->value, fd);
		break;
	case MESSAGE_RELAY:
		relay_adopt(fd);
		break;
	}
	return 0;
}

int visitor_welcome(struct visitor *visitor)
{
	const int files[MESSAGE_MAX_FDS] = { self.map.fd, self.memory_fd };
	struct message message = { .type = MESSAGE_WELCOME, .value = self.memory_fd < 0 ? 1 : 2 };

	return message_send(visitor->socket, &message, sizeof(message), files, message.value);
}
