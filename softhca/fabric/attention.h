/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Work that whoever was acting as the card had to leave for the owner's agent:
 * a lock was busy, a descriptor was out of reach, or someone died. Every such
 * piece of work is recorded in its context first, so serving it twice is safe.
 */
#ifndef SOFTHCA_FABRIC_ATTENTION_H
#define SOFTHCA_FABRIC_ATTENTION_H

#include "softhca/fabric/peer.h"

void attention_request(struct peer *peer, enum attention_kind kind, uint32_t index);

/* These are for this process's objects, under the device lock. */
void attention_to_everything(void);
void attention_later(enum attention_kind kind, uint32_t index);
void attention_serve(void);

#endif
