/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Scatter to CQE: copies data that arrived beside its CQE to the receive buffer. */
#ifndef UTIL_PAYLOAD_H
#define UTIL_PAYLOAD_H

#include <rdma/arbel-abi.h>
#include <stdbool.h>
#include <string.h>

#include "util/backoff.h"
#include "util/util.h"

/*
 * Returns once `copy` has put the entry's payload, if any, in its buffer. Only the CQ's own
 * process may call it. See struct arbel_wide_cqe.
 */
static ALWAYS_INLINE void payload_scatter(struct arbel_wide_cqe *ring, uint32_t entries,
					  uint32_t slot, __typeof__(memcpy) *copy)
{
	struct arbel_wide_cqe *entry = &ring[slot];
	unsigned int spins = 0;
	uint8_t state;

	/* The acquire pairs with the release below, in another thread. */
	while ((state = load_acquire(&entry->payload)) == ARBEL_PAYLOAD_PARKED ||
	       state == ARBEL_PAYLOAD_COPYING) {
		if (state == ARBEL_PAYLOAD_PARKED &&
		    __atomic_compare_exchange_n(&entry->payload, &state, ARBEL_PAYLOAD_COPYING,
						false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) {
			uint32_t length = min_u64(entry->payload_length, ARBEL_PAYLOAD_MAX);

			copy(u64_to_ptr(entry->address),
			     arbel_cqe_payload(ring, entries, slot, length), length);
			store_release(&entry->payload, ARBEL_PAYLOAD_NONE);
			return;
		}
		back_off(&spins);
	}
}

#endif
