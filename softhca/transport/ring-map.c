// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/transport/ring-map.h"

#include <sys/mman.h>

#include "softhca/base/sparse.h"

/* Entries are taken and given with one atomic operation each, so a fork finds no lock held. */
static void *_Atomic vacant[MAX_RING_ENDS];
static atomic_uint bound;

static void *take_vacant(void)
{
	void *address = NULL;

	for (unsigned int i = 0; i < bound && !address; i++)
		address = vacant[i] ? atomic_exchange(&vacant[i], NULL) : NULL;
	return address;
}

static void add_vacant(void *address)
{
	for (unsigned int i = 0; i < MAX_RING_ENDS; i++) {
		unsigned int seen = bound;
		void *none = NULL;

		if (!atomic_compare_exchange_strong(&vacant[i], &none, address))
			continue;
		while (seen <= i && !atomic_compare_exchange_weak(&bound, &seen, i + 1))
			;
		return;
	}
}

struct request_ring *ring_map(int fd, uint32_t area)
{
	void *ring = sparse_map(fd, area * RING_AREA_SIZE, RING_AREA_SIZE);
	void *address = ring ? take_vacant() : NULL;

	if (!address)
		return ring;
	if (mremap(ring, RING_AREA_SIZE, RING_AREA_SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, address) ==
	    address)
		return address;
	add_vacant(address);
	return ring;
}

/* If zeros cannot be mapped there, the file is only held for longer. */
void ring_unmap(struct request_ring *ring)
{
	(void)mmap(ring, RING_AREA_SIZE, PROT_READ,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0);
	add_vacant(ring);
}

void ring_maps_close(void)
{
	for (void *address; (address = take_vacant());)
		munmap(address, RING_AREA_SIZE);
}
