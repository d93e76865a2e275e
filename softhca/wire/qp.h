/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What an RC or UC QP has besides, while its peer is on another host. */
#ifndef SOFTHCA_WIRE_QP_H
#define SOFTHCA_WIRE_QP_H

#include "softhca/verbs/qp.h"
#include "softhca/wire/congestion.h"
#include "softhca/wire/receiver.h"
#include "softhca/wire/response.h"
#include "softhca/wire/sender.h"

/*
 * A long read is asked for in parts of this many packets, since nothing else would hold its
 * responder back. Only the last part sets AckReq, which a read does not need, so that our own
 * responder can count them as one.
 */
#define READ_PART 32

struct wire_qp {
	struct qp *qp;
	struct ip_info ip_info; /* of what we send */
	struct receiver receiver; /* under the device lock */
	struct sender sender; /* under the requester lock */
	struct share share; /* of RC; under the requester lock */
	struct inflight_wqe inflights[]; /* one for each slot of the send queue */
};

/*
 * The QP is held. If `path` leads to another host, gives the QP one of these, and the path the
 * route's hop limit. Returns 0 or an errno.
 */
int wire_qp_route(struct qp *qp, struct ib_uverbs_qp_dest *path);
void wire_qp_free(struct qp *qp);

#endif
