/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * One end of an RC connection, which serves one event. The importer's end posts the atomics
 * and the copies; the owner's end, a guest, holds the importer's waits. Each end writes
 * messages into the other's inbox, with an immediate, so a receive needs no buffer and
 * a link can share a program's own QP.
 *
 * A link's lock guards all of it. Unless a function says otherwise, its caller holds that.
 */
#ifndef LIBRDMACM_EXT_LINK_LINK_H
#define LIBRDMACM_EXT_LINK_LINK_H

#include <infiniband/verbs.h>

#include "librdmacm-ext/event/lot.h"
#include "librdmacm-ext/event/operation.h"
#include "librdmacm-ext/link/protocol.h"
#include "librdmacm-ext/service/domain.h"

#define MAX_SEND_DEPTH 128
#define RECEIVE_DEPTH 128
#define INBOX_SLOTS 32
#define STAGING_SIZE 8192
/* How long a peer may keep a closing link waiting without any progress. */
#define DRAIN_NS (2 * NSEC_PER_SEC)

/* A wr_id is RDMA_SYNC_WR_ID_PREFIX, the low half of the link's handle, and a sequence number. */
#define WR_ID_PREFIX_SHIFT 48
#define WR_ID_LINK_SHIFT 16

/* A link's registered memory. Peers use the first two members, which are in wire order. */
struct mailbox {
	struct grant grant; /* on a program's QP */
	struct message inbox[INBOX_SLOTS], outbox[INBOX_SLOTS];
	uint64_t results[MAX_SEND_DEPTH];
	uint64_t ticket;
	char staging[STAGING_SIZE];
};

struct link;

/* What sets importers, guests and loopback links apart. A role omits what never reaches it. */
struct link_role {
	/* Returns 0, or the error with which the link is to end. */
	int (*receive)(struct link *link, const struct message *message);
	void (*notice)(struct link *link);
	/* An operation has read or updated the counter. */
	void (*observe)(struct link *link, const struct operation *operation);
	/* True if someone needs to hear of the peer's death. */
	bool (*tick)(struct link *link);
	void (*exit)(struct link *link, int status);
	void (*end)(struct link *link);
	bool awaits_farewell; /* it is the peer's that ends the link, not its own */
	int loss; /* the status once the connection has failed */
};

struct send_queue {
	uint64_t posted, completed; /* work requests */
	uint64_t signalled, awaited, last_posted_add; /* the last such, counted from 1 */
	uint64_t unfenced_read; /* nothing leaves the backlog until it has completed */
	uint64_t unanswered; /* a look was given up: no other is sent until this has completed */
	uint32_t depth;
	bool cq_is_armed;
	bool owes_notice;
	bool failed; /* a request has, so no later completion is believed */
	bool starved; /* of memory for a message, so the link must end */
	uint32_t owed_credits;
	uint64_t messages, message_limit;
	STAILQ_HEAD(, operation) backlog;
	struct operation *holder; /* nothing more leaves the backlog until this finishes */

	struct operation *stager; /* has the staging area */
	struct operation *finishing[MAX_SEND_DEPTH];
};

struct link {
	struct object object;
	struct lock lock;
	struct room room; /* woken by every operation, and by each step of opening and closing */

	/* link_create() clears the rest. */
	const struct link_role *role;
	int status; /* once it is closing or has ended: why operations fail */
	int cause; /* once it has ended: why those that had begun failed */
	uint64_t deadline; /* of its drain; set beforehand if several are to run at once */
	bool is_imported; /* the program may use the handle */
	bool open, ended, sent_close, got_close;
	bool stuck; /* the device could not destroy the QP, so the peer may still use it */
	bool attached; /* the QP is the program's */
	rdma_sync_t event; /* the program's handle for what it serves */
	struct domain *domain;
	struct rdma_cm_id *id;
	struct ibv_qp *qp;
	struct ibv_cq *send_cq, *receive_cq;
	struct ibv_mr *mr; /* of the mailbox */
	struct mailbox *mailbox;
	struct return_address peer;
	struct grant grant;
	uint64_t received; /* messages */
	uint64_t last_seen; /* in the counter */
	struct send_queue queue;
	struct hook *hook;

	union {
		struct importer {
			struct lot lot;
			bool read_only, has_last_value;
			uint64_t last_value;
			const char *name, *device; /* the caller's, while it connects */
		} importer;
		struct guest {
			struct export *export; /* with the entry, under the service lock too */
			LIST_ENTRY(link) entry;
			struct tree proxies;
			bool export_has_mailbox;
			struct task reap;
		} guest;
		struct {
			rdma_sync_t event;
			struct ibv_mr *mr; /* of its counter */
		} loopback;
	};
};

static inline int link_attr_copy_in(struct rdma_sync_link_attr *copy,
				    const struct rdma_sync_link_attr *attr, size_t size)
{
	int error = api_copy_in(copy, sizeof(*copy), attr, size);

	return error || copy->flags & ~RDMA_SYNC_READ_ONLY ? EINVAL : 0;
}

/* Each returns the link locked, or NULL. */
struct link *link_create(const struct link_role *role);

static inline struct link *link_lock(uint64_t handle)
{
	return pool_lock(POOL_LINK, sizeof(struct link), offsetof(struct link, lock), handle);
}

static inline void link_unlock(struct link *link)
{
	lock_drop(&link->lock);
}

/* Each gives the link a domain, a mailbox and a QP. If it fails, the caller ends the link. */
int link_create_qp(struct link *link, struct ibv_context *context, struct ibv_pd *pd);
int link_attach(struct link *link, const struct rdma_sync_link_attr *attr, unsigned int access);

struct return_address link_return_address(const struct link *link);
void mailbox_destroy(struct ibv_mr *mr);

/* Refuses new operations with `status`, finishes the others, and then says this to the peer. */
void link_close(struct link *link, int status, const struct message *farewell);
/* Waits, without the lock, for a closing link to end. It may have been freed by then. */
void link_drain(struct link *link);
/* Fails what is left, and gives up the connection. */
void link_end(struct link *link, int status);
/* After a failure that the peer may have announced first. */
void link_lose(struct link *link, int status);
/* Unlocks and frees a link that has ended. */
void link_free(struct link *link);

/* The callers of these hold no lock. */
void links_tick(void);
void links_close_all(int exit_status);

#endif
