// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/wire/qp.h"

#include <errno.h>
#include <stdlib.h>

#include "softhca/base/check.h"
#include "softhca/base/config.h"
#include "softhca/port/netdev.h"
#include "softhca/transport/av.h"
#include "softhca/wire/socket.h"

static void have_polls_read_the_wire(const struct qp *qp)
{
	if (qp->requester.cq)
		ring_want_call(&qp->requester.cq->ring, CALL_FOR_WIRE, true);
	if (qp->recv_cq)
		ring_want_call(&qp->recv_cq->ring, CALL_FOR_WIRE, true);
}

static int create(struct qp *qp)
{
	struct wire_qp *wire_qp = calloc(1, sizeof(*wire_qp) + qp->requester.queue.depth *
								       sizeof(struct inflight_wqe));

	if (!wire_qp)
		return ENOMEM;
	wire_qp->qp = qp;
	receiver_init(&wire_qp->receiver);
	qp->requester.wire_qp = wire_qp;
	have_polls_read_the_wire(qp);
	return 0;
}

static int aim(struct wire_qp *wire_qp, struct ib_uverbs_qp_dest *path)
{
	const struct ip_info ip_info = path_ip_info(0, path);
	struct qp *qp = wire_qp->qp;

	if (qp->type == IBV_QPT_RC &&
	    congestion_join(&wire_qp->share, &qp->requester, &ip_info.destination))
		return ENOMEM;
	wire_qp->ip_info = ip_info;
	path->hop_limit = netdev_hop_limit(port_interface(), &ip_info.destination);
	return 0;
}

int wire_qp_route(struct qp *qp, struct ib_uverbs_qp_dest *path)
{
	bool is_remote = path_is_remote(path), was_remote = qp->requester.wire_qp;
	int error;

	if (qp->type == IBV_QPT_UD && config_get()->netdev) {
		have_polls_read_the_wire(qp);
		socket_want_whole_ip_info();
	}
	if (!memcmp(path, &qp->attributes.dest, sizeof(*path)))
		return 0;
	if (qp->attributes.dest.port_num && is_remote != was_remote)
		return refuse(EINVAL, "a connection cannot move between this host and another");
	if (!is_remote)
		return 0;
	if (!(BIT(qp->type) & ON_CONNECTED))
		return refuse(EOPNOTSUPP, "XRC does not reach other hosts");
	error = was_remote ? 0 : create(qp);
	if (error)
		return error;
	error = aim(qp->requester.wire_qp, path);
	if (error && !was_remote)
		wire_qp_free(qp);
	return error;
}

void wire_qp_free(struct qp *qp)
{
	struct wire_qp *wire_qp = qp->requester.wire_qp;

	if (!wire_qp)
		return;
	receiver_flush_ack(true);
	timer_cancel(&wire_qp->receiver.timer);
	congestion_leave(&wire_qp->share);
	free(wire_qp);
	qp->requester.wire_qp = NULL;
}
