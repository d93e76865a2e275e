// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/cm/trunk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

#include "softhca/cm/binding.h"
#include "softhca/cm/connection.h"
#include "softhca/device/peer.h"
#include "softhca/device/protocol.h"
#include "softhca/fabric/fabric.h"
#include "softhca/fabric/message.h"
#include "softhca/shim/private.h"

/* Past this no connection is begun, and those that exist have only a few messages left to send. */
#define MAX_BACKLOG 32768

struct parcel {
	struct cm_message message;
	STAILQ_ENTRY(parcel) next;
};

struct trunk {
	struct watch watch;
	uint32_t member;
	uint32_t backlog_length;
	STAILQ_HEAD(, parcel) backlog;
	LIST_ENTRY(trunk) entry;
};

static LIST_HEAD(, trunk) trunks = LIST_HEAD_INITIALIZER(trunks);

static void drop_first_parcel(struct trunk *trunk)
{
	struct parcel *parcel = STAILQ_FIRST(&trunk->backlog);

	STAILQ_REMOVE_HEAD(&trunk->backlog, next);
	trunk->backlog_length--;
	free(parcel);
}

static void destroy(struct trunk *trunk)
{
	agent_unwatch(&trunk->watch);
	close(trunk->watch.fd);
	while (trunk->backlog_length)
		drop_first_parcel(trunk);
	LIST_REMOVE(trunk, entry);
	free(trunk);
}

/* Both ends then read what was sent so far, and the end of the file. */
static void sever(struct trunk *trunk)
{
	shutdown(trunk->watch.fd, SHUT_RDWR);
}

/* False if it must be tried again. */
static bool transmit(struct trunk *trunk, const struct cm_message *message)
{
	int error = message_send(trunk->watch.fd, message, sizeof(*message), NULL, 0);

	if (error && error != EAGAIN)
		sever(trunk);
	return error != EAGAIN;
}

void trunk_send(struct trunk *trunk, const struct cm_message *message)
{
	struct parcel *parcel;

	if (!trunk->backlog_length && transmit(trunk, message))
		return;
	parcel = malloc(sizeof(*parcel));
	if (!parcel) {
		sever(trunk);
		return;
	}
	parcel->message = *message;
	STAILQ_INSERT_TAIL(&trunk->backlog, parcel, next);
	if (!trunk->backlog_length++)
		agent_watch_for_room(&trunk->watch, true);
}

bool trunk_has_backlog(const struct trunk *trunk)
{
	return trunk->backlog_length;
}

static void send_backlog(struct trunk *trunk)
{
	while (trunk->backlog_length && transmit(trunk, &STAILQ_FIRST(&trunk->backlog)->message)) {
		drop_first_parcel(trunk);
		if (!trunk->backlog_length)
			agent_watch_for_room(&trunk->watch, false);
	}
}

/* Returns whether there may be more. */
static bool receive(struct trunk *trunk)
{
	struct cm_message message;
	ssize_t size = recv(trunk->watch.fd, &message, sizeof(message), 0);

	if (size == sizeof(message)) {
		connections_receive(trunk, &message);
		return true;
	}
	/* A peer that left something unread causes a reset, which overtakes its last messages. */
	if (size < 0 && (errno == EAGAIN || errno == ECONNRESET))
		return errno == ECONNRESET;
	connections_lose(trunk);
	destroy(trunk);
	return false;
}

static void serve(struct watch *watch)
{
	struct trunk *trunk = container_of(watch, struct trunk, watch);

	send_backlog(trunk);
	/* Mostly there is just one, and the agent comes back for any more. */
	receive(trunk);
}

void trunk_catch_up(struct trunk *trunk)
{
	while (receive(trunk))
		;
}

/* Closes `fd` if it fails. */
static struct trunk *create(uint32_t member, int fd)
{
	struct trunk *trunk = calloc(1, sizeof(*trunk));

	if (!trunk) {
		close(fd);
		return NULL;
	}
	trunk->watch = (struct watch){ private_fd(fd), serve };
	trunk->member = member;
	STAILQ_INIT(&trunk->backlog);
	LIST_INSERT_HEAD(&trunks, trunk, entry);
	if (!agent_watch(&trunk->watch))
		return trunk;
	destroy(trunk);
	return NULL;
}

void trunk_adopt(uint32_t member, int fd)
{
	fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (fd >= 0)
		create(member, fd);
}

/* Gives `fd` away, over the connection that the QPs are about to need anyway. */
static int hand_over(uint32_t member, int fd)
{
	int error;

	if (member == member_self)
		return create(member, fd) ? 0 : ENOMEM;
	error = peer_hand_over(member, MESSAGE_CM_TRUNK, fd);
	if (error && !member_is_alive(member))
		return ECONNREFUSED;
	return error == EAGAIN ? ENOBUFS : error;
}

static int open_trunk(uint32_t member, struct trunk **trunk)
{
	int ends[2], error;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends))
		return errno;
	error = hand_over(member, ends[1]);
	if (error) {
		close(ends[0]);
		return error;
	}
	*trunk = create(member, ends[0]);
	return *trunk ? 0 : ENOMEM;
}

int trunk_find(const struct cm_address *destination, struct trunk **trunk)
{
	uint32_t handle, member = binding_find_listener(destination, &handle);

	if (!member)
		return ECONNREFUSED;
	LIST_FOREACH((*trunk), &trunks, entry)
		if ((*trunk)->member == member)
			return (*trunk)->backlog_length < MAX_BACKLOG ? 0 : ENOBUFS;
	return open_trunk(member, trunk);
}

void trunks_close(void)
{
	for (struct trunk *trunk = LIST_FIRST(&trunks), *next; trunk; trunk = next) {
		next = LIST_NEXT(trunk, entry);
		destroy(trunk);
	}
}
