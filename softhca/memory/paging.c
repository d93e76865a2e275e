/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#include "softhca/memory/paging.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "softhca/memory/hooks.h"
#include "softhca/memory/presence.h"
#include "softhca/profile.h"

#define RESIDENCY_BATCH 512

static atomic_uint regions;
/* Each side announces itself and then looks for the other. Only a change ever waits. */
static atomic_uint changes, pins;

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

void paging_hold(void)
{
	regions++;
}

/* The last one waits for the hooks, which read the table, as the segment may go next. */
void paging_release(uint64_t address, uint64_t length)
{
	presence_clear(address, length);
	if (--regions)
		return;
	for (uint64_t start = monotonic_ns(); changes;)
		lock_pause(monotonic_ns() - start);
}

void paging_forget(void)
{
	regions = 0;
	changes = 0;
	pins = 0;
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
	return presence_set(address, length, writable) ? length : 0;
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
				presence_set(at + i * page, page, false);
	}
}

bool paging_pin_mappings(void)
{
	pins++;
	if (!changes)
		return true;
	pins--;
	return false;
}

void paging_unpin_mappings(void)
{
	pins--;
}

bool paging_before_change(void *address, size_t length)
{
	if (!atomic_load_explicit(&regions, memory_order_relaxed))
		return false;
	changes++;
	while (pins)
		syscall(SYS_sched_yield);
	if (regions)
		presence_clear((uintptr_t)address, length);
	return true;
}

void paging_after_change(void)
{
	changes--;
}
