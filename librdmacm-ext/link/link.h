/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * One end of an RC connection, which serves one event. The importer's end posts atomics, RDMA
 * READs and RDMA WRITEs; the exporter's end queues the importer's waits on the event. A message is
 * an RDMA WRITE with immediate into the peer's inbox, so a receive needs no buffer, and a link can
 * be attached to a program's own QP.
 *
 * A link's lock guards all of it. Unless a function says otherwise, its caller holds that lock.
 */
#ifndef LIBRDMACM_EXT_LINK_LINK_H
#define LIBRDMACM_EXT_LINK_LINK_H

#include <infiniband/verbs.h>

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

/* A link's registered memory. Peers access only `info` and `inbox`, which are in wire order. */
struct mailbox {
	struct export_info info; /* on a program's QP, in place of a conn_rep */
	struct message inbox[INBOX_SLOTS], outbox[INBOX_SLOTS];
	uint64_t results[MAX_SEND_DEPTH]; /* of atomics, by WR number */
	uint64_t ticket; /* the exporter's last, read before a set */
	char staging[STAGING_SIZE]; /* a bounce buffer for short copies with no MR */
};

struct link;

/* Calls up to the importer, exporter or loopback that owns a link. Unused ones are NULL. */
struct link_role {
	/* Returns 0, or the error with which the link is to end. */
	int (*receive)(struct link *link, const struct message *message);
	/* The peer has added to the counter. */
	void (*notify)(struct link *link);
	/* An operation has read or updated the counter. */
	void (*observe)(struct link *link, const struct operation *operation);
	/* True to probe the connection, as a waiter needs to learn of the peer's death. */
	bool (*tick)(struct link *link);
	/* The process is exiting: start to close. */
	void (*exit)(struct link *link, int status);
	void (*end)(struct link *link);
	bool awaits_close; /* it ends on the peer's MESSAGE_CLOSE, not its own */
	int failure_status; /* once the connection has failed */
};

struct send_queue {
	uint64_t posted, completed; /* work requests */
	uint64_t signalled, awaited, last_posted_add; /* the last WR of each kind, from 1 */
	uint64_t unfenced_read; /* nothing leaves the backlog until it has completed */
	uint64_t abandoned_poll; /* it timed out; no poll is posted until it has completed */
	uint32_t depth;
	bool cq_is_armed;
	bool notify_due;
	bool failed; /* a WR has, so later completions are ignored */
	bool out_of_memory; /* for a message, so the link must end */
	uint32_t credits_due;
	uint64_t messages, message_limit; /* sent, and allowed by the peer's credits */
	STAILQ_HEAD(, operation) backlog;
	struct operation *barrier; /* nothing more leaves the backlog until this finishes */

	struct operation *staging_user; /* of mailbox->staging */
	struct operation *finishing[MAX_SEND_DEPTH]; /* by WR number: what its CQE ends */
};

struct link {
	struct object object;
	struct lock lock;
	struct waitq waitq; /* woken by every operation, and by each step of opening and closing */

	/* link_create() clears the members below. */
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
	struct link_addr peer;
	struct export_info info;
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
		struct exporter {
			struct export *export; /* with `entry`, under the service lock too */
			LIST_ENTRY(link) entry;
			struct tree proxies;
			bool export_has_mailbox;
			struct task reap;
		} exporter;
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

/* This and link_lock() return the link locked, or NULL. */
struct link *link_create(const struct link_role *role);
/* Locks the next live link. `*handle` is 0 before the first and after the last. */
struct link *link_lock_next(uint64_t *handle);

static inline struct link *link_lock(uint64_t handle)
{
	return pool_lock(POOL_LINK, sizeof(struct link), offsetof(struct link, lock), handle);
}

static inline void link_unlock(struct link *link)
{
	lock_drop(&link->lock);
}

/* Both give the link a domain, a mailbox and a QP. If they fail, the caller ends the link. */
int link_create_qp(struct link *link, struct ibv_context *context, struct ibv_pd *pd);
int link_attach(struct link *link, const struct rdma_sync_link_attr *attr, unsigned int access);

struct link_addr link_local_addr(const struct link *link);
void mailbox_destroy(struct ibv_mr *mr);

/* Fails new operations with `status`, finishes the others, and then sends `close_msg`. */
void link_close(struct link *link, int status, const struct message *close_msg);
/* Waits for a closing link to end, dropping the lock. The link may have been freed by then. */
void link_drain(struct link *link);
/* Fails the remaining operations, disconnects, and releases the verbs objects. */
void link_end(struct link *link, int status);
/* link_end() after a failure, but first receives any MESSAGE_CLOSE that gives the cause. */
void link_fail(struct link *link, int status);
/* Unlocks and frees a link that has ended. */
void link_free(struct link *link);

/* The tick and exit of struct service_ops. The caller holds no lock. */
void links_tick(void);
void links_close_all(int exit_status);

#endif
