/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * One end of a connection: a PD, a CQ, a QP and a registered buffer.
 *
 * endpoint_pair() and endpoint_loopback() do everything. To change an attribute,
 * take the steps one by one and edit `attr` before connecting:
 *
 *	ep = endpoint_fork(OPTIONS(.type = IBV_QPT_UC));
 *	ep->attr.path_mtu = IBV_MTU_256;
 *	endpoint_connect(ep);
 */
#ifndef TESTS_SUPPORT_ENDPOINT_H
#define TESTS_SUPPORT_ENDPOINT_H

#include <infiniband/verbs.h>
#include <stdbool.h>

#include "tests/support/buffer.h"
#include "tests/support/peer.h"

#define DEFAULT_BUFFER_SIZE (16 * PAGE)
#define DEFAULT_DEPTH 64
#define DEFAULT_SGES 4
#define DEFAULT_INLINE 64
#define DEFAULT_QKEY 0x11223344
#define GRH_SIZE 40

/* Zero picks the default, as does a NULL pointer in place of the whole structure. */
struct endpoint_options {
	enum ibv_qp_type type; /* RC */
	enum buffer_kind kind;
	size_t size; /* of the buffer */
	struct ibv_qp_cap cap; /* field by field */
	int cqe; /* room for both queues */
	bool signal_all;
	bool channel; /* give the CQ a completion channel */
	bool by_gid; /* address the other end by GID, not LID */
	uint8_t gid_index;
	uint64_t send_ops; /* IBV_QP_EX_WITH_*: makes an extended QP */

	/* Used in place of new objects. With no PD, the endpoint opens the device itself. */
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_cq *recv_cq; /* the same as cq */
	struct ibv_srq *srq;
};

#define OPTIONS(...) (&(const struct endpoint_options){ __VA_ARGS__ })

/* What the other end needs to know. */
struct address {
	union ibv_gid gid;
	uint16_t lid;
	uint32_t qpn, psn;
	uint32_t rkey;
	uint64_t buffer;
};

struct endpoint {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *cq, *recv_cq;
	struct ibv_qp *qp;
	struct ibv_qp_cap cap; /* as granted */
	struct ibv_ah *ah; /* UD, once connected */

	uint8_t *buffer; /* starts BLANK */
	size_t size;
	struct ibv_mr *mr; /* with every right */

	struct address local, remote;
	struct peer *peer; /* NULL if the other end is in this process */
	struct ibv_qp_attr attr; /* for every transition; by default RNR retries never end */
};

/* Forks, and returns each process its end, connected and ready to send. */
struct endpoint *endpoint_pair(const struct endpoint_options *options);

/* Both ends in this process, each on a context of its own unless the options name a PD. */
void endpoint_loopback(const struct endpoint_options *options, struct endpoint **a,
		       struct endpoint **b);

/* Opens an endpoint, meets the one that the peer opens likewise, and connects. */
struct endpoint *endpoint_to(struct peer *peer, const struct endpoint_options *options);

/* Leaves the QP in RESET. */
struct endpoint *endpoint_open(const struct endpoint_options *given);

/* Records the other end's address, in `remote` and in `attr`. */
void endpoint_aim(struct endpoint *ep, const struct address *remote);

/* Swaps addresses with the peer, which makes the same call. */
void endpoint_meet(struct endpoint *ep, struct peer *peer);

/* Forks, opens and meets: endpoint_pair() without the connecting. */
struct endpoint *endpoint_fork(const struct endpoint_options *options);

/* Takes the QP to RTS, then waits for the peer, if there is one, to do the same. */
void endpoint_connect(struct endpoint *ep);

/* Takes the QP along RESET, INIT, RTR, RTS, from where it is to `state`. */
void endpoint_advance(struct endpoint *ep, enum ibv_qp_state state);

/* One transition with `attr` and these attributes besides the state. Returns the verb's result. */
int endpoint_modify(struct endpoint *ep, enum ibv_qp_state state, int mask);

/* What the step from the previous state to INIT, RTR or RTS requires, besides the state. */
int required_attributes(enum ibv_qp_type type, enum ibv_qp_state state);

#endif
