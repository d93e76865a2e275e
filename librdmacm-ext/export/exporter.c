// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "librdmacm-ext/export/exporter.h"

#include <stdlib.h>

#include "librdmacm-ext/event/waiter.h"
#include "librdmacm-ext/link/qp.h"
#include "librdmacm-ext/link/queue.h"
#include "librdmacm-ext/service/service.h"

/* The status of a guest that one side or the other has closed on purpose. */
#define ORDERLY ESHUTDOWN

/* Waits in our lot for a waiter of the importer's. */
struct proxy {
	struct tree_node node; /* keyed by the importer's ticket */
	struct waiter waiter;
	struct task reply;
	struct link *link;
	bool abandoned; /* under the link's lock: it has left the tree, and its task is to free it
			 */
};

static void reply(struct task *task)
{
	struct proxy *proxy = container_of(task, struct proxy, reply);
	const struct condition *condition = &proxy->waiter.condition;
	struct link *link = proxy->link;

	lock_take(&link->lock);
	if (!proxy->abandoned) {
		tree_remove(&link->guest.proxies, &proxy->node);
		queue_message(link,
			      &(struct message){ .type = MESSAGE_WOKEN,
						 .status = wire_status(proxy->waiter.status),
						 .value = proxy->waiter.value,
						 .wait = { proxy->node.key.word[0], condition->how,
							   condition->operand, condition->mask } });
		link_attend(link);
	}
	link_unlock(link);
	free(proxy);
}

static void wake(struct waiter *waiter)
{
	defer_task(&container_of(waiter, struct proxy, waiter)->reply);
}

static int start_proxy(struct link *link, const struct message *message)
{
	const struct rdma_sync_cond cond = { link->event, message->wait.how, message->wait.operand,
					     message->wait.mask };
	struct proxy *proxy = malloc(sizeof(*proxy));
	int error;

	if (!proxy)
		return ENOMEM;
	*proxy = (struct proxy){ .waiter = { .event = link->event, .internal = true, .wake = wake },
				 .reply.run = reply,
				 .link = link };
	error = condition_parse(&proxy->waiter.condition, &cond) ? EPROTO : 0;
	/* If the event is being destroyed, our farewell will answer. */
	if (error || event_join(&proxy->waiter, true))
		free(proxy);
	else
		tree_insert_at(&link->guest.proxies, &proxy->node, message->wait.ticket);
	return error;
}

static void stop_proxy(struct link *link, struct tree_node *node)
{
	struct proxy *proxy = container_of(node, struct proxy, node);

	tree_remove(&link->guest.proxies, node);
	proxy->abandoned = true;
	if (event_leave(&proxy->waiter))
		free(proxy);
}

/* Even while it is being destroyed: the event outwaits its guests. */
static struct event *lock_event(const struct link *link)
{
	struct event *event = event_slot(link->event);

	lock_take(&event->lock);
	return event;
}

static void welcome(struct link *link, struct return_address from)
{
	struct event *event = lock_event(link);

	link->peer = from;
	link->open = true;
	event->binding->peers++;
	lock_drop(&event->lock);
	service_expect_tick();
}

static void take_set(struct link *link, const struct message *message)
{
	struct event *event = lock_event(link);

	event->updater_died = false;
	event_offer(event, message->set.ticket, message->set.previous, message->value);
	lock_drop(&event->lock);
}

static int receive(struct link *link, const struct message *message)
{
	struct tree_node *node;

	if (link->open == (message->type == MESSAGE_HELLO))
		return EPROTO;
	switch (message->type) {
	case MESSAGE_HELLO:
		welcome(link, message->from);
		return 0;
	case MESSAGE_WAIT:
		return start_proxy(link, message);
	case MESSAGE_CANCEL:
		node = tree_find(&link->guest.proxies, message->wait.ticket);
		if (node)
			stop_proxy(link, node);
		return 0;
	case MESSAGE_SET:
		if (link->grant.flags & GRANT_READ_ONLY)
			return EPROTO;
		take_set(link, message);
		return 0;
	case MESSAGE_CLOSE:
		link_close(link, message->status ? ECONNRESET : ORDERLY,
			   &(struct message){ .type = MESSAGE_CLOSE });
		return 0;
	default:
		return EPROTO;
	}
}

static void notice(struct link *link)
{
	struct event *event = lock_event(link);

	event_sample(event);
	lock_drop(&event->lock);
}

static bool tick(struct link *link)
{
	struct event *event = lock_event(link);
	bool is_needed = !arms_retry(event) || event->lot.wary;

	lock_drop(&event->lock);
	return is_needed;
}

static void leave(struct link *link, int exit_status)
{
	struct event *event = lock_event(link);
	/* A counter of the program's may have been on the stack of main(). */
	const struct message farewell = {
		.type = event->owns_counter ? MESSAGE_CLOSE_AT : MESSAGE_CLOSE,
		.status = wire_status(exit_status ? EOWNERDEAD : EIDRM),
		.value = event->owns_counter ? event_read(event) : 0,
	};

	lock_drop(&event->lock);
	link_close(link, ORDERLY, &farewell);
}

static void unlist(struct link *link)
{
	if (!link->guest.export)
		return;
	link->guest.export->stuck |= link->stuck;
	link->guest.export = NULL;
	LIST_REMOVE(link, guest.entry);
}

static void reap(struct task *task)
{
	struct link *link = container_of(task, struct link, guest.reap);

	lock_take(&service_lock);
	lock_take(&link->lock);
	unlist(link);
	link_free(link);
	lock_drop(&service_lock);
}

/* The peer may have gone between an add and its notice. */
static void count_out(struct link *link)
{
	struct event *event = lock_event(link);

	event->binding->peers--;
	event_sample(event);
	if (link->status != ORDERLY && link->status != ECONNREFUSED &&
	    !(link->grant.flags & GRANT_READ_ONLY)) {
		event->updater_died = true;
		lot_fail(&event->lot, RDMA_SYNC_FAIL_ON_DEATH, ECONNRESET);
	}
	lock_drop(&event->lock);
}

static void mark_revoked(struct link *link)
{
	link->mailbox->grant.status = htobe64(wire_status(EKEYREVOKED));
}

static void end(struct link *link)
{
	while (link->guest.proxies.first)
		stop_proxy(link, link->guest.proxies.first);
	if (link->open)
		count_out(link);
	if (link->guest.export_has_mailbox) {
		mark_revoked(link);
		link->mr = NULL;
	}
	link->guest.reap.run = reap;
	defer_task(&link->guest.reap);
}

static const struct link_role guest_role = {
	.receive = receive,
	.notice = notice,
	.tick = tick,
	.exit = leave,
	.end = end,
	.loss = ECONNRESET,
	.awaits_farewell = true,
};

static struct link *create(struct export *export)
{
	struct link *link = link_create(&guest_role);

	if (link) {
		link->event = export->binding->event->object.name;
		link->guest.export = export;
		LIST_INSERT_HEAD(&export->guests, link, guest.entry);
	}
	return link;
}

static int finish_creating(struct link *link, int error)
{
	if (error) {
		link->id = NULL;
		link_end(link, ORDERLY);
		unlist(link);
	}
	link_unlock(link);
	return error;
}

int guest_accept(struct export *export, const struct caller *caller)
{
	struct link *link = create(export);
	int error;

	if (!link)
		return ENOMEM;
	link->id = caller->id;
	error = link_create_qp(link, caller->id->verbs, NULL) ?: qp_connect(link);
	error = error ?: export_grant(export, link);
	if (!error) {
		/* First, so that an importer who has its handle is already counted. */
		welcome(link, caller->petition.from);
		error = connection_accept(link, caller, export->name);
	}
	return finish_creating(link, error);
}

int guest_attach(struct export *export, const struct rdma_sync_link_attr *attr,
		 struct place *mailbox)
{
	unsigned int access = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
			      (export->read_only ? 0 : IBV_ACCESS_REMOTE_ATOMIC);
	struct link *link = create(export);
	int error;

	if (!link)
		return ENOMEM;
	error = link_attach(link, attr, access) ?: export_grant(export, link);
	if (!error) {
		wire_copy(&link->mailbox->grant, &link->grant, sizeof(link->grant));
		*mailbox = link->grant.from.mailbox;
		link->guest.export_has_mailbox = true;
		export->mailbox = link->mr;
		export->mailbox_domain = domain_hold(link->domain);
	}
	return finish_creating(link, error);
}

static void dismiss(struct link *link, const struct message *farewell)
{
	if (link->attached)
		mark_revoked(link);
	/* An import writes its greeting before it returns, passed to us yet or not. */
	if (!link->open && !load_acquire(&link->mailbox->inbox[0].sequence)) {
		link_end(link, ORDERLY);
		return;
	}
	link->deadline = monotonic_ns() + DRAIN_NS;
	link_close(link, ORDERLY, farewell);
	link_attend(link);
}

void guests_dismiss(struct export *export, const struct message *farewell)
{
	struct link *link;

	LIST_FOREACH(link, &export->guests, guest.entry) {
		lock_take(&link->lock);
		if (!link->ended)
			dismiss(link, farewell);
		link_unlock(link);
	}
}

void guests_drain(struct export *export)
{
	for (struct link *link; (link = LIST_FIRST(&export->guests));) {
		lock_take(&link->lock);
		if (link->ended) {
			unlist(link);
			link_unlock(link);
			continue;
		}
		lock_drop(&service_lock);
		link_drain(link);
		link_unlock(link);
		lock_take(&service_lock);
	}
}
