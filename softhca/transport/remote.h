/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the transport asks of wire/, for a QP whose peer is on another host. See base/hooks.h. */
#ifndef SOFTHCA_TRANSPORT_REMOTE_H
#define SOFTHCA_TRANSPORT_REMOTE_H

#include "softhca/transport/requester.h"

struct remote_ops {
	/* If `path` leads to another host, gives the held QP a struct wire_qp. Returns 0 or an
	 * errno. */
	int (*route)(struct qp *qp, struct ib_uverbs_qp_dest *path);
	void (*reset)(struct qp *qp);

	/* Under the requester lock; see wire/sender.h. */
	void (*start)(struct wire_qp *wire_qp);
	enum progress (*step)(struct wire_qp *wire_qp, struct requester_run *run);
	void (*settle)(struct wire_qp *wire_qp);
	bool (*is_busy)(const struct wire_qp *wire_qp);

	/* Sends one packet, or loses it. */
	void (*send_datagram)(const struct ip_info *ip_info, const struct packet *packet);
};

extern const struct remote_ops remote_ops;

#endif
