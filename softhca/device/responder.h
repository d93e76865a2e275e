/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The receiving half of the card. It runs in whichever process has the fragment in hand. */
#ifndef SOFTHCA_DEVICE_RESPONDER_H
#define SOFTHCA_DEVICE_RESPONDER_H

#include "softhca/device/peer.h"

/*
 * Carries out one fragment on a QP of `peer`'s. `data` has the fragment's bytes,
 * or takes them for a read, or takes the old value for an atomic.
 */
enum answer respond(struct peer *peer, struct qp_context *qp, const struct request *request,
		    void *data);

#endif
