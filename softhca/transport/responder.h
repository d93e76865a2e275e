/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The receiving half of the card. It runs in whichever process has the fragment in hand. */
#ifndef SOFTHCA_TRANSPORT_RESPONDER_H
#define SOFTHCA_TRANSPORT_RESPONDER_H

#include "softhca/fabric/peer.h"

/*
 * Carries out one fragment on a QP of `peer`'s. `data` has the fragment's bytes,
 * or takes them for a read, or takes the old value for an atomic.
 */
enum resp_status respond(struct peer *peer, struct qp_context *qp, const struct request *request,
			 void *data);

/* The rest is for the wire, where a read is one request and many responses, and may be repeated. */

bool responder_is_open(const struct qp_context *qp);

/* Checks a whole read, and goes on to the next request. Only an empty one is then counted. */
enum resp_status respond_to_read(struct qp_context *qp, const struct request *read);
/* Gives a fragment of such a read. A key that has since gone does the QP no harm. */
enum resp_status respond_with_bytes(struct qp_context *qp, const struct request *read, void *data);

/* For a packet that has the right PSN and cannot be part of any request. */
enum resp_status respond_to_nonsense(struct qp_context *qp);

#endif
