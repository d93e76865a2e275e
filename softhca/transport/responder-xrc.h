/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * XRC's responder. A target (an XRC_RECV QP) may outlive any one process, so it lies
 * in the fabric's file, and has only the connection: state, rights and PSN. Behind each
 * XRC SRQ is a hidden QP, whose number is the SRQ's. A request is addressed to that QP,
 * and carried out on it as any RC request, once its target has admitted it.
 *
 * Senders share the hidden QP, so one that is in the middle of a send has a claim on it.
 * The claim lapses, since the sender may be gone; it then starts its message again.
 *
 * Lock order: the target's, then the hidden QP's responder lock.
 */
#ifndef SOFTHCA_TRANSPORT_RESPONDER_XRC_H
#define SOFTHCA_TRANSPORT_RESPONDER_XRC_H

#include "softhca/fabric/peer.h"

/* Above every block of numbers. The index is in the low bits, and a generation above it. */
#define XRC_FIRST_NUMBER 0x800000u

/* The entry that the number would have, or NULL. */
struct xrc_target *xrc_target_at(uint32_t number);

/* Under its lock: whether it has that number and a holder. */
bool xrc_target_lives(struct xrc_target *target, uint32_t number);

/* As respond(). With no `qp`, the request names an SRQ that nobody has. */
enum resp_status xrc_respond(struct peer *peer, struct qp_context *qp,
			     const struct request *request, void *data);

#endif
