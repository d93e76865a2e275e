/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Mappings of request rings. Polls peek into them with no lock, so an address that has held a ring
 * stays readable until the device closes, and is used again for the next.
 */
#ifndef SOFTHCA_TRANSPORT_RING_MAP_H
#define SOFTHCA_TRANSPORT_RING_MAP_H

#include "softhca/layout/request-ring.h"

/* NULL, with errno set, if it cannot be mapped. */
struct request_ring *ring_map(int fd, uint32_t area);
void ring_unmap(struct request_ring *ring);

/* Once every ring is unmapped. */
void ring_maps_close(void);

#endif
