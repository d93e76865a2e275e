// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/device/visitor.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "softhca/cm/trunk.h"
#include "softhca/debug/inject.h"
#include "softhca/device/attention.h"
#include "softhca/device/eq.h"
#include "softhca/device/poller.h"
#include "softhca/device/responder.h"
#include "softhca/device/timer.h"
#include "softhca/fabric/message.h"
#include "softhca/memory/shared-file.h"
#include "softhca/sparse.h"
#include "softhca/wire/relay.h"

#define ACCEPT_RETRY (50 * NSEC_PER_MSEC)
#define RECALL_PATIENCE (200 * NSEC_PER_MSEC)

struct visitor {
	struct watch watch;
	char *bounce;
	uint32_t lent_files[MAX_SHARED_FILES]; /* their serials */
	LIST_ENTRY(visitor) link;
};

static struct watch listener = { .fd = -1 };
static struct timer listen_again;
static LIST_HEAD(, visitor) visitors = LIST_HEAD_INITIALIZER(visitors);

static void dismiss(struct visitor *visitor)
{
	agent_unwatch(&visitor->watch);
	close(visitor->watch.fd);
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
	visitor->bounce = visitor->bounce ?: sparse_map(bounce_fd, 0, BOUNCE_SIZE);
	if (!visitor->bounce)
		return errno;
	poller_wake();
	message->type = MESSAGE_ANSWER;
	message->value = carry_out(&message->request,
				   visitor->bounce + (size_t)(message->index % BOUNCE_SLOTS) *
							     BOUNCE_SLOT_SIZE);
	return message_send(visitor->watch.fd, message, sizeof(*message), NULL, 0);
}

/* Sent only while the socket has room to spare for answers, which must not be lost. */
static void lend_interrupt(struct visitor *visitor, struct message *message)
{
	const struct eq *eq = object_at(OBJECT_EQ, message->index);

	if (!eq || eq->shared->serial != message->value || eq->fd < 0 ||
	    !message_has_room(visitor->watch.fd))
		return;
	message->type = MESSAGE_INTERRUPT;
	message_send(visitor->watch.fd, message, sizeof(*message), &eq->fd, 1);
}

static void lend_file(struct visitor *visitor, struct message *message)
{
	int fd;

	message->type = MESSAGE_FILE;
	if (shared_file_lookup(message->value, &fd) && message_has_room(visitor->watch.fd) &&
	    !message_send(visitor->watch.fd, message, sizeof(*message), &fd, fd >= 0))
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
		if (has_file(visitor, serial) && message_has_room(visitor->watch.fd))
			message_send(visitor->watch.fd, &message, sizeof(message), NULL, 0);
	while (is_file_lent(serial) && !agent_is_calling() && device_wait(deadline))
		;
}

static int take_fault(struct visitor *visitor, struct message *message)
{
	message->type = MESSAGE_ANSWER;
	message->value = inject_add(&message->fault);
	return message_send(visitor->watch.fd, message, sizeof(*message), NULL, 0);
}

static void receive(struct watch *watch)
{
	struct visitor *visitor = container_of(watch, struct visitor, watch);
	int fds[MESSAGE_MAX_FDS];
	struct message message;
	int error = message_receive(watch->fd, &message, sizeof(message), fds);

	if (!error) {
		if (message.type == MESSAGE_REQUEST)
			error = serve_request(visitor, &message, fds[0]);
		else if (message.type == MESSAGE_WANT_INTERRUPT)
			lend_interrupt(visitor, &message);
		else if (message.type == MESSAGE_WANT_FILE)
			lend_file(visitor, &message);
		else if (message.type == MESSAGE_FILE_UNMAPPED && has_file(visitor, message.value))
			visitor->lent_files[message.value % MAX_SHARED_FILES] = 0;
		else if (message.type == MESSAGE_FAULT)
			error = take_fault(visitor, &message);
		else if (message.type == MESSAGE_ALERT)
			attention_to_everything();
		else if (message.type == MESSAGE_CM_TRUNK)
			trunk_adopt(message.value, fds[0]);
		else if (message.type == MESSAGE_RELAY)
			relay_adopt(fds[0]);
		message_close_fds(fds);
		attention_serve();
	} else if (error == EAGAIN) {
		return;
	}
	if (error) {
		dismiss(visitor);
		/* It may have died anywhere in our segment. */
		attention_to_everything();
	}
}

static void admit(int fd)
{
	const int files[MESSAGE_MAX_FDS] = { self.map.fd, self.memory_fd };
	struct message message = { .type = MESSAGE_WELCOME, .value = self.memory_fd < 0 ? 1 : 2 };
	struct visitor *visitor = calloc(1, sizeof(*visitor));

	if (!visitor) {
		close(fd);
		return;
	}
	visitor->watch = (struct watch){ fd, receive };
	LIST_INSERT_HEAD(&visitors, visitor, link);
	if (agent_watch(&visitor->watch) ||
	    message_send(fd, &message, sizeof(message), files, message.value))
		dismiss(visitor);
}

static void accept_visitor(struct watch *watch)
{
	int fd = message_accept(watch->fd);

	if (fd >= 0) {
		admit(fd);
	} else if (errno != EAGAIN && errno != EACCES) {
		/* Out of descriptors: the listener stays readable, and we must not spin on it. */
		agent_unwatch(watch);
		timer_start(&listen_again, monotonic_ns() + ACCEPT_RETRY);
	}
}

static void resume_listening(struct timer *timer)
{
	if (agent_watch(&listener))
		timer_start(timer, monotonic_ns() + ACCEPT_RETRY);
}

int visitors_open(void)
{
	listen_again = (struct timer){ .expired = resume_listening };
	listener = (struct watch){ message_listen(), accept_visitor };
	return listener.fd < 0 ? errno : agent_watch(&listener);
}

void visitors_close(void)
{
	for (struct visitor *visitor = LIST_FIRST(&visitors), *next; visitor; visitor = next) {
		next = LIST_NEXT(visitor, link);
		dismiss(visitor);
	}
	if (listener.fd >= 0)
		close(listener.fd);
	listener.fd = -1;
}
