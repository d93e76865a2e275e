/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A queue pair, as its owner sees it. Peers see its struct qp_context. */
#ifndef SOFTHCA_DEVICE_QP_H
#define SOFTHCA_DEVICE_QP_H

#include <rdma/ib_user_verbs.h>

#include "softhca/device/cq.h"
#include "softhca/device/requester.h"
#include "softhca/device/srq.h"
#include "softhca/device/xrc-domain.h"

#define MAX_WRS 16384u
/* As many as rxe has: perftest asks each end for the depth that the other reports. */
#define MAX_RD_ATOMIC 128u

struct qp_capabilities {
	uint32_t send_wrs, recv_wrs, send_sges, recv_sges, inline_bytes;
};

/* What a handle knows of its XRC target. The counts are those that it has raised events for. */
struct xrc_hold {
	struct xrc_target *shared;
	uint32_t number;
	uint32_t establishments, failures;
};

/* An XRC target's handle has no PD or CQ, and the QP behind an XRC SRQ no send CQ. */
struct qp {
	struct object object;
	struct requester requester;
	struct qp_context *shared;
	struct ring ring;
	struct object *pd;
	struct cq *recv_cq;
	struct srq *srq;
	struct xrcd *xrcd;
	struct xrc_hold target;
	enum transport type;
	struct qp_capabilities capabilities;
	struct attachment *attachments; /* to multicast groups */
	/* For --check. */
	struct qp_capabilities asked;
	uint64_t wr_ids;
	_Atomic bool flush_explained;
	uint64_t recheck_at; /* see flush_receives() */
	/* As last set; the state and the PSNs are kept where they are used. */
	struct ib_uverbs_modify_qp attributes;
};

struct qp_init {
	struct object *pd;
	struct cq *send_cq, *recv_cq;
	struct srq *srq;
	struct xrcd *xrcd;
	enum transport transport;
	bool signal_all;
	struct qp_capabilities capabilities; /* as the program asked for them */
	struct ring ring; /* see ring_open() */
};

/* Under the device lock. These return 0 or an errno. */
int qp_create(struct context *context, const struct qp_init *init, struct qp **result);
/* A handle on the XRC target that has this number or, for 0, on a new one. */
int qp_hold_target(struct xrcd *xrcd, uint32_t number, struct qp **result);
/* The hidden QP of an XRC SRQ, which no handle leads to. */
int qp_create_behind(struct srq *srq, struct xrcd *xrcd, struct cq *cq, struct qp **result);
/* Nothing lands through the QP once this succeeds. EBUSY if a peer cannot be cut off. */
int qp_destroy(struct object *object);
bool qp_serve(struct object *object);

/* Takes the requester's and the responder's locks. False if the latter stays busy. */
bool qp_hold(struct qp *qp);
void qp_release(struct qp *qp);

/* Forgets all work and all attributes. The QP is held. EBUSY as above. */
int qp_reset(struct qp *qp);

/* Flushes what has been posted to a QP in the error state. Needs no lock. */
void qp_flush_receives(struct qp *qp);

#endif
