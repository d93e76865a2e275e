/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Work that whoever was acting as the card had to leave for the owner's agent:
 * a lock was busy, a descriptor was out of reach, or someone died. All such work is recorded in its
 * context first, so serving it twice is safe.
 */
#ifndef SOFTHCA_FABRIC_DEFERRED_H
#define SOFTHCA_FABRIC_DEFERRED_H

#include "softhca/fabric/peer.h"

void deferred_add(struct peer *peer, enum deferred_kind kind, uint32_t index);

/* These are for this process's objects, under the device lock. */
void deferred_add_all(void);
void deferred_add_later(enum deferred_kind kind, uint32_t index);
void deferred_serve(void);

#endif
