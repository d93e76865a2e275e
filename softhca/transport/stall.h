/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A request that cannot get on: how long it waits, and when it fails. The agent's
 * timer is what guarantees another try. A program that is polling tries sooner,
 * for it would otherwise sit out a whole RNR delay each time its receiver lagged.
 */
#ifndef SOFTHCA_TRANSPORT_STALL_H
#define SOFTHCA_TRANSPORT_STALL_H

#include "softhca/queue/cq.h"
#include "softhca/transport/requester.h"

/* Under the requester lock. Returns 0 if it now waits, or the syndrome to fail with. */
uint8_t stall(struct requester *requester, enum answer answer);

/* The same, for a wait on something of our own, which has no limit. */
void stall_locally(struct requester *requester);

/* For the gate. A poll may try again sooner. */
void stall_until(struct requester *requester, uint64_t deadline);

/* How long a peer that may only be slow is waited for. */
uint64_t stall_patience(const struct requester *requester);

/* The request has got on, or is over. */
void stall_end(struct requester *requester);

/* Whether a doorbell is to try again a requester that is waiting. */
bool stall_may_retry(struct requester *requester);

/* For a poll that has found nothing: tries again the requesters that complete on this CQ. */
void stall_nudge(struct cq *cq);

/* Under the device lock, before the requester is freed. */
void stall_forget(struct requester *requester);

#endif
