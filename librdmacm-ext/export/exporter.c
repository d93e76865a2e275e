// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "librdmacm-ext/export/exporter.h"

#include <stdlib.h>

#include "librdmacm-ext/link/queue.h"
#include "librdmacm-ext/service/service.h"

/* The status of a link that either end has closed on purpose. */
#define ORDERLY ESHUTDOWN

/* A local waiter that stands for one of the importer's. */
struct proxy {
	struct tree_node node; /* keyed by the importer's ticket */
	struct waiter waiter;
	struct task reply;
	struct link *link;
	bool abandoned; /* under the link's lock: out of the tree, for `reply` to free */
};

static void reply(struct task *task)
{
	struct proxy *proxy = container_of(task, struct proxy, reply);
	const struct condition *condition = &proxy->waiter.condition;
	struct link *link = proxy->link;

	lock_take(&link->lock);
	if (!proxy->abandoned) {
		tree_remove(&link->exporter.proxies, &proxy->node);
		queue_message(link,
			      &(struct message){ .type = MESSAGE_WOKEN,
						 .status = wire_status(proxy->waiter.status),
						 .value = proxy->waiter.value,
						 .wait = { proxy->node.key.word[0], condition->how,
							   condition->operand, condition->mask } });
		queue_poll_and_arm(link);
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
	/* If the event is being destroyed, our MESSAGE_CLOSE_AT ends the wait. */
	if (error || event_join(&proxy->waiter, true))
		free(proxy);
	else
		tree_insert_at(&link->exporter.proxies, &proxy->node, message->wait.ticket);
	return error;
}

static void stop_proxy(struct link *link, struct tree_node *node)
{
	struct proxy *proxy = container_of(node, struct proxy, node);

	tree_remove(&link->exporter.proxies, node);
	proxy->abandoned = true;
	if (event_leave(&proxy->waiter))
		free(proxy);
}

/* Works while the event is being destroyed, which waits for its exporters to end. */
static struct event *lock_event(const struct link *link)
{
	struct event *event = event_slot(link->event);

	lock_take(&event->lock);
	return event;
}

static void open_link(struct link *link, struct link_addr from)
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
		open_link(link, message->from);
		return 0;
	case MESSAGE_WAIT:
		return start_proxy(link, message);
	case MESSAGE_CANCEL:
		node = tree_find(&link->exporter.proxies, message->wait.ticket);
		if (node)
			stop_proxy(link, node);
		return 0;
	case MESSAGE_SET:
		if (link->info.flags & EXPORT_READ_ONLY)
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

static void notify(struct link *link)
{
	struct event *event = lock_event(link);

	event_sample(event);
	lock_drop(&event->lock);
}

static bool tick(struct link *link)
{
	struct event *event = lock_event(link);
	bool is_needed = !arms_retry(event) || event->lot.fail_on_death;

	lock_drop(&event->lock);
	return is_needed;
}

static void leave(struct link *link, int exit_status)
{
	struct event *event = lock_event(link);
	/* A counter of the program's may have been on the stack of main(). */
	const struct message close_msg = {
		.type = event->owns_counter ? MESSAGE_CLOSE_AT : MESSAGE_CLOSE,
		.status = wire_status(exit_status ? EOWNERDEAD : EIDRM),
		.value = event->owns_counter ? event_read(event) : 0,
	};

	lock_drop(&event->lock);
	link_close(link, ORDERLY, &close_msg);
}

static void unlist(struct link *link)
{
	if (!link->exporter.export)
		return;
	link->exporter.export->stuck |= link->stuck;
	link->exporter.export = NULL;
	LIST_REMOVE(link, exporter.entry);
}

static void reap(struct task *task)
{
	struct link *link = container_of(task, struct link, exporter.reap);

	lock_take(&service_lock);
	lock_take(&link->lock);
	unlist(link);
	link_free(link);
	lock_drop(&service_lock);
}

/* The peer may have gone between an add and its notification. */
static void remove_peer(struct link *link)
{
	struct event *event = lock_event(link);

	event->binding->peers--;
	event_sample(event);
	if (link->status != ORDERLY && link->status != ECONNREFUSED &&
	    !(link->info.flags & EXPORT_READ_ONLY)) {
		event->updater_died = true;
		lot_fail(&event->lot, RDMA_SYNC_FAIL_ON_DEATH, ECONNRESET);
	}
	lock_drop(&event->lock);
}

static void mark_revoked(struct link *link)
{
	link->mailbox->info.status = htobe64(wire_status(EKEYREVOKED));
}

static void end(struct link *link)
{
	while (link->exporter.proxies.first)
		stop_proxy(link, link->exporter.proxies.first);
	if (link->open)
		remove_peer(link);
	if (link->exporter.export_has_mailbox) {
		mark_revoked(link);
		link->mr = NULL;
	}
	link->exporter.reap.run = reap;
	defer_task(&link->exporter.reap);
}

static const struct link_role exporter_role = {
	.receive = receive,
	.notify = notify,
	.tick = tick,
	.exit = leave,
	.end = end,
	.failure_status = ECONNRESET,
	.awaits_close = true,
};

static struct link *create(struct export *export)
{
	struct link *link = link_create(&exporter_role);

	if (link) {
		link->event = export->binding->event->object.name;
		link->exporter.export = export;
		LIST_INSERT_HEAD(&export->exporters, link, exporter.entry);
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

int exporter_accept(struct export *export, const struct pending_conn *pending)
{
	struct link *link = create(export);
	int error;

	if (!link)
		return ENOMEM;
	link->id = pending->id;
	error = link_create_qp(link, pending->id->verbs, NULL) ?: qp_connect(link);
	error = error ?: export_fill_info(export, link);
	if (!error) {
		/* First, so that an importer who has its handle is already counted. */
		open_link(link, pending->conn_req.from);
		error = connection_accept(link, pending, export->name);
	}
	return finish_creating(link, error);
}

int exporter_attach(struct export *export, const struct rdma_sync_link_attr *attr,
		    struct remote_addr *mailbox)
{
	unsigned int access = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
			      (export->read_only ? 0 : IBV_ACCESS_REMOTE_ATOMIC);
	struct link *link = create(export);
	int error;

	if (!link)
		return ENOMEM;
	error = link_attach(link, attr, access) ?: export_fill_info(export, link);
	if (!error) {
		wire_copy(&link->mailbox->info, &link->info, sizeof(link->info));
		*mailbox = link->info.from.mailbox;
		link->exporter.export_has_mailbox = true;
		export->mailbox = link->mr;
		export->mailbox_domain = domain_hold(link->domain);
	}
	return finish_creating(link, error);
}

static void close_link(struct link *link, const struct message *close_msg)
{
	if (link->attached)
		mark_revoked(link);
	/*
	 * An import writes MESSAGE_HELLO before it returns; the program may not have polled it
	 * yet.
	 */
	if (!link->open && !load_acquire(&link->mailbox->inbox[0].sequence)) {
		link_end(link, ORDERLY);
		return;
	}
	link->deadline = monotonic_ns() + DRAIN_NS;
	link_close(link, ORDERLY, close_msg);
	queue_poll_and_arm(link);
}

void exporters_close(struct export *export, const struct message *close_msg)
{
	struct link *link;

	LIST_FOREACH(link, &export->exporters, exporter.entry) {
		lock_take(&link->lock);
		if (!link->ended)
			close_link(link, close_msg);
		link_unlock(link);
	}
}

void exporters_drain(struct export *export)
{
	for (struct link *link; (link = LIST_FIRST(&export->exporters));) {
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
