/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Which pages of a member's address space the device counts as present, for its
 * on-demand regions: a radix tree in the segment, with a bit for reading and one for
 * writing. The bits only decide when a fault is raised. Safety never rests on them,
 * since the C library can unmap a page without our knowing.
 */
#ifndef SOFTHCA_MEMORY_ODP_MAP_H
#define SOFTHCA_MEMORY_ODP_MAP_H

#include "softhca/fabric/peer.h"

/* How many bytes from `address` are present, up to `length`. */
uint64_t odp_map_extent(struct peer *peer, uint64_t address, uint64_t length, bool writable);

/* Under the device lock. False if there is no memory for the table, or no such address. */
bool odp_map_set(uint64_t address, uint64_t length, bool writable);

/* Needs no lock. Returns whether any was present. */
bool odp_map_clear(uint64_t address, uint64_t length);

#endif
