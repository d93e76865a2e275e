// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/cm/link.h"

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

/* Past this no connection is begun, and those that exist have only a few messages left to send. */
#define MAX_BACKLOG 32768
#define BATCH 16

struct parcel {
	struct cm_message message;
	STAILQ_ENTRY(parcel) next;
};

struct link {
	struct watch watch;
	uint32_t member;
	uint32_t backlog_length;
	STAILQ_HEAD(, parcel) backlog;
	LIST_ENTRY(link) entry;
};

static LIST_HEAD(, link) links = LIST_HEAD_INITIALIZER(links);

static void drop_first_parcel(struct link *link)
{
	struct parcel *parcel = STAILQ_FIRST(&link->backlog);

	STAILQ_REMOVE_HEAD(&link->backlog, next);
	link->backlog_length--;
	free(parcel);
}

static void destroy(struct link *link)
{
	agent_unwatch(&link->watch);
	close(link->watch.fd);
	while (link->backlog_length)
		drop_first_parcel(link);
	LIST_REMOVE(link, entry);
	free(link);
}

/* Both ends then read what was sent so far, and the end of the file. */
static void sever(struct link *link)
{
	shutdown(link->watch.fd, SHUT_RDWR);
}

/* False if it must be tried again. */
static bool transmit(struct link *link, const struct cm_message *message)
{
	int error = message_send(link->watch.fd, message, sizeof(*message), NULL, 0);

	if (error && error != EAGAIN)
		sever(link);
	return error != EAGAIN;
}

void link_send(struct link *link, const struct cm_message *message)
{
	struct parcel *parcel;

	if (!link->backlog_length && transmit(link, message))
		return;
	parcel = malloc(sizeof(*parcel));
	if (!parcel) {
		sever(link);
		return;
	}
	parcel->message = *message;
	STAILQ_INSERT_TAIL(&link->backlog, parcel, next);
	if (!link->backlog_length++)
		agent_watch_for_room(&link->watch, true);
}

bool link_has_backlog(const struct link *link)
{
	return link->backlog_length;
}

static void send_backlog(struct link *link)
{
	while (link->backlog_length && transmit(link, &STAILQ_FIRST(&link->backlog)->message)) {
		drop_first_parcel(link);
		if (!link->backlog_length)
			agent_watch_for_room(&link->watch, false);
	}
}

/* Returns whether there may be more. */
static bool receive(struct link *link)
{
	struct cm_message message;
	ssize_t size = recv(link->watch.fd, &message, sizeof(message), 0);

	if (size == sizeof(message)) {
		connections_receive(link, &message);
		return true;
	}
	/* A peer that left something unread causes a reset, which overtakes its last messages. */
	if (size < 0 && (errno == EAGAIN || errno == ECONNRESET))
		return errno == ECONNRESET;
	connections_lose(link);
	destroy(link);
	return false;
}

static void serve(struct watch *watch)
{
	struct link *link = container_of(watch, struct link, watch);

	send_backlog(link);
	for (int i = 0; i < BATCH && receive(link); i++)
		;
}

void link_catch_up(struct link *link)
{
	while (receive(link))
		;
}

/* Closes `fd` if it fails. */
static struct link *create(uint32_t member, int fd)
{
	struct link *link = calloc(1, sizeof(*link));

	if (!link) {
		close(fd);
		return NULL;
	}
	link->watch = (struct watch){ fd, serve };
	link->member = member;
	STAILQ_INIT(&link->backlog);
	LIST_INSERT_HEAD(&links, link, entry);
	if (!agent_watch(&link->watch))
		return link;
	destroy(link);
	return NULL;
}

void link_adopt(uint32_t member, int fd)
{
	fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (fd >= 0)
		create(member, fd);
}

/* Gives `fd` away, over the connection that the QPs are about to need anyway. */
static int hand_over(uint32_t member, int fd)
{
	const struct message message = { .type = MESSAGE_CM_LINK, .value = member_self };
	struct peer *peer;
	int error = EHOSTUNREACH;

	if (member == member_self)
		return create(member, fd) ? 0 : ENOMEM;
	peer = peer_get(member);
	if (peer) {
		error = message_send(peer->watch.fd, &message, sizeof(message), &fd, 1);
		peer_put(peer);
	}
	close(fd);
	if (error && !member_is_alive(member))
		return ECONNREFUSED;
	return error == EAGAIN ? ENOBUFS : error;
}

static int open_link(uint32_t member, struct link **link)
{
	int ends[2], error;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends))
		return errno;
	error = hand_over(member, ends[1]);
	if (error) {
		close(ends[0]);
		return error;
	}
	*link = create(member, ends[0]);
	return *link ? 0 : ENOMEM;
}

int link_find(const struct cm_address *destination, struct link **link)
{
	uint32_t handle, member = binding_find_listener(destination, &handle);

	if (!member)
		return ECONNREFUSED;
	LIST_FOREACH((*link), &links, entry)
		if ((*link)->member == member)
			return (*link)->backlog_length < MAX_BACKLOG ? 0 : ENOBUFS;
	return open_link(member, link);
}

void links_close(void)
{
	for (struct link *link = LIST_FIRST(&links), *next; link; link = next) {
		next = LIST_NEXT(link, entry);
		destroy(link);
	}
}
