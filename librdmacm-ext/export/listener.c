// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "librdmacm-ext/export/listener.h"

#include <stdlib.h>

#include "librdmacm-ext/export/exporter.h"
#include "librdmacm-ext/service/service.h"

struct listener {
	LIST_ENTRY(listener) entry;
	union address address; /* as the program gave it */
	struct rdma_cm_id *id;
	struct tree exports; /* by token */
};

static LIST_HEAD(, listener) listeners;

static struct export *find_export(const struct pending_conn *pending)
{
	struct tree_node *node = NULL;
	struct listener *listener;

	LIST_FOREACH(listener, &listeners, entry)
		if (listener->id == pending->listener)
			node = tree_find(&listener->exports, pending->conn_req.token);
	return node ? container_of(node, struct export, node) : NULL;
}

static void admit(const struct pending_conn *pending)
{
	struct export *export;
	int error;

	lock_take(&service_lock);
	export = find_export(pending);
	if (pending->conn_req.version != WIRE_VERSION)
		error = EPROTONOSUPPORT;
	else if (!export)
		error = ENOENT;
	else
		error = device_check(pending->id->verbs, export_device(export)) ?:
				exporter_accept(export, pending);
	if (error) {
		connection_refuse(pending, error);
		rdma_destroy_id(pending->id);
	}
	lock_drop(&service_lock);
}

/* rdma_cm gives EADDRNOTAVAIL for a port in use too, if either holder is a wildcard. */
static int cause_of(int error, union address address)
{
	struct rdma_cm_id *id;

	if (error != EADDRNOTAVAIL || !address_port(&address))
		return error;
	*(address.any.sa_family == AF_INET ? &address.ipv4.sin_port : &address.ipv6.sin6_port) = 0;
	if (connection_listen(&address, admit, &id))
		return error;
	rdma_destroy_id(id);
	return EADDRINUSE;
}

static int find_or_create(const union address *address, struct listener **result)
{
	struct listener *listener;
	int error;

	LIST_FOREACH(*result, &listeners, entry)
		if (!memcmp(&(*result)->address.ipv6, &address->ipv6, sizeof(address->ipv6)))
			return 0;
	listener = calloc(1, sizeof(*listener));
	if (!listener)
		return ENOMEM;
	listener->address = *address;
	error = connection_listen(&listener->address, admit, &listener->id);
	if (error) {
		free(listener);
		return cause_of(error, *address);
	}
	LIST_INSERT_HEAD(&listeners, listener, entry);
	*result = listener;
	return 0;
}

/* A port that we chose stays open, to tell the holders of its blobs that they are revoked. */
static void close_if_unused(struct listener *listener)
{
	if (listener->exports.first || !address_port(&listener->address))
		return;
	LIST_REMOVE(listener, entry);
	rdma_destroy_id(listener->id);
	free(listener);
}

int listener_add(struct export *export, union address *address)
{
	struct listener *listener;
	int error = find_or_create(address, &listener);

	if (error || !listener)
		return error;
	/* On a wildcard, each request brings its own device. */
	if (listener->id->verbs)
		error = device_check(listener->id->verbs, export_device(export));
	if (!error && tree_find(&listener->exports, export->token))
		error = EEXIST;
	if (error) {
		close_if_unused(listener);
		return error;
	}
	tree_insert_at(&listener->exports, &export->node, export->token);
	export->listener = listener;
	*(address->any.sa_family == AF_INET ? &address->ipv4.sin_port : &address->ipv6.sin6_port) =
		rdma_get_src_port(listener->id);
	return 0;
}

void listener_remove(struct export *export)
{
	tree_remove(&export->listener->exports, &export->node);
	close_if_unused(export->listener);
	export->listener = NULL;
}

AT_FORK_CHILD(forget_listeners)
{
	LIST_INIT(&listeners);
}
