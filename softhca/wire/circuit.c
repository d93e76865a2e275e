// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/wire/circuit.h"

#include <errno.h>
#include <stdlib.h>

#include "softhca/base/check.h"
#include "softhca/base/config.h"
#include "softhca/port/netdev.h"
#include "softhca/transport/path.h"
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
	struct circuit *circuit =
		calloc(1, sizeof(*circuit) + qp->requester.queue.depth * sizeof(struct flight));

	if (!circuit)
		return ENOMEM;
	circuit->qp = qp;
	receiver_init(&circuit->receiver);
	qp->requester.circuit = circuit;
	have_polls_read_the_wire(qp);
	return 0;
}

static int aim(struct circuit *circuit, struct ib_uverbs_qp_dest *path)
{
	const struct envelope envelope = path_envelope(0, path);
	struct qp *qp = circuit->qp;

	if (qp->type == TRANSPORT_RC &&
	    congestion_join(&circuit->share, &qp->requester, &envelope.destination))
		return ENOMEM;
	circuit->envelope = envelope;
	path->hop_limit = netdev_hop_limit(port_interface(), &envelope.destination);
	return 0;
}

int circuit_route(struct qp *qp, struct ib_uverbs_qp_dest *path)
{
	bool is_remote = path_is_remote(path), was_remote = qp->requester.circuit;
	int error;

	if (qp->type == TRANSPORT_UD && config_get()->netdev) {
		have_polls_read_the_wire(qp);
		socket_want_whole_envelopes();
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
	error = aim(qp->requester.circuit, path);
	if (error && !was_remote)
		circuit_free(qp);
	return error;
}

void circuit_free(struct qp *qp)
{
	struct circuit *circuit = qp->requester.circuit;

	if (!circuit)
		return;
	receiver_pay(true);
	timer_cancel(&circuit->receiver.timer);
	congestion_leave(&circuit->share);
	free(circuit);
	qp->requester.circuit = NULL;
}
