/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A receiver that is polling has a core to spare, so it is offered half of a long
 * send to copy for itself. The sender takes back an offer that nobody has taken.
 * It cannot take back one that was, as the receiver may be stopped and wake later:
 * the receive then stays incomplete until it has finished.
 */
#ifndef SOFTHCA_TRANSPORT_SPLIT_COPY_H
#define SOFTHCA_TRANSPORT_SPLIT_COPY_H

#include "softhca/fabric/peer.h"

/* Below this, one core is done before a second has started. */
#define SPLIT_LEAST (UINT32_C(128) << 10)

struct cq;

/*
 * Under the responder lock. Copies `data`, which lies in our own region
 * `key`, to `address` of the peer, which is `mapped` here. RESP_DONE or BUSY.
 */
enum resp_status split_copy_send(struct peer *peer, struct qp_context *qp, uint64_t address,
				 char *mapped, uint32_t key, char *data, uint32_t length);

/* For a poll that has found nothing. */
void split_copy_receive(struct cq *cq);

#endif
