/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A blob or a name, and the keys and guests that it has given rise to. Under the service lock. */
#ifndef LIBRDMACM_EXT_EXPORT_EXPORT_H
#define LIBRDMACM_EXT_EXPORT_EXPORT_H

#include "librdmacm-ext/export/binding.h"
#include "librdmacm-ext/link/link.h"

struct export
{
	struct object object;
	struct binding *binding;
	LIST_ENTRY(export) entry;
	uint64_t token;
	bool read_only;
	bool stuck; /* a stopped peer may still reach the event */
	char name[RDMA_SYNC_NAME_MAX + 1];
	char device[IBV_SYSFS_NAME_MAX];
	struct listener *listener;
	struct tree_node node; /* in the listener */
	LIST_HEAD(, link) guests;
	struct keys *keys;

	/*
	 * On a program's QP: the guest's mailbox, which lasts as long as the event. Reading a dead
	 * key would ruin the QP, so this is how an importer learns that the blob is revoked.
	 */
	struct ibv_mr *mailbox;
	struct domain *mailbox_domain;
};

static inline const char *export_device(const struct export *export)
{
	return *export->device ? export->device : NULL;
}

/* Fills in the grant of a guest whose QP is connected, and whose lock the caller holds too. */
int export_grant(struct export *export, struct link *link);

/* Drains and frees all the exports of a retired event. The caller holds no lock. */
int exports_destroy(struct binding *binding);

#endif
