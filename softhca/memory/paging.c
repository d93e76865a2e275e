/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#include "softhca/memory/paging.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "softhca/base/profile.h"
#include "softhca/memory/odp-map.h"

#define RESIDENCY_BATCH 512

bool paging_probe(uint64_t address, uint64_t length, bool writable)
{
	uint64_t start = ALIGN_DOWN(address, getpagesize());
	int saved_errno = errno;
	long result = syscall(SYS_madvise, start, address + length - start,
			      writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ);

	errno = saved_errno;
	return !result;
}

bool paging_is_offered(void)
{
	return !profile_is_card() && paging_probe(0, 0, true);
}

/* A hole further on must not fail the pages before it. */
uint64_t paging_bring_in(uint64_t address, uint64_t length, bool writable)
{
	uint64_t first_page = getpagesize() - address % getpagesize();

	length = min_u64(length, PAGING_STEP);
	while (!paging_probe(address, length, writable)) {
		if (length <= first_page)
			return 0;
		length = max_u64(length / 2, first_page);
	}
	return odp_map_set(address, length, writable) ? length : 0;
}

void paging_note_resident(uint64_t address, uint64_t length)
{
	uint64_t page = getpagesize(), end = address + length;
	unsigned char resident[RESIDENCY_BATCH];

	for (uint64_t at = ALIGN_DOWN(address, page); at < end; at += RESIDENCY_BATCH * page) {
		uint64_t size = min_u64(end - at, RESIDENCY_BATCH * page);

		if (mincore(u64_to_ptr(at), size, resident))
			continue;
		for (uint64_t i = 0; i * page < size; i++)
			if (resident[i] & 1)
				odp_map_set(at + i * page, page, false);
	}
}
