/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Shared receive queues: a list of WQEs, linked by the provider and followed by the card. */
#ifndef SOFTHCA_QUEUE_SRQ_H
#define SOFTHCA_QUEUE_SRQ_H

#include "softhca/base/object.h"
#include "softhca/fabric/peer.h"
#include "softhca/queue/ring.h"

struct srq {
	struct object object;
	struct srq_context *shared;
	struct object *pd;
	struct qp *xrc_qp; /* of an XRC SRQ; see transport/responder-xrc.h */
	struct ring ring;
	/* For --check. */
	uint32_t asked_wrs;
	uint64_t wr_ids;
};

/* Under the device lock. The first returns 0 or an errno. */
int srq_set_limit(struct srq *srq, uint32_t limit);
bool srq_serve(struct object *object);

/* Gives the oldest WQE to a QP whose responder lock is held. RESP_RNR if there is none. */
enum resp_status srq_take(struct peer *peer, struct srq_context *srq, struct qp_context *qp);

/* Finishes the last taker's step, if it was cut short. False if the lock is busy. */
bool srq_settle(struct peer *peer, struct srq_context *srq);

#endif
