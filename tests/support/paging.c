// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/support/paging.h"

#include <sys/uio.h>

/* The kernel fills a gap from one of its ends. */
#define MOAT (64 * KIB * MIB)

static int unmap_range(void *object)
{
	const struct iovec *range = object;

	return munmap(range->iov_base, range->iov_len) ? errno : 0;
}

uint8_t *isolated_pages(size_t size)
{
	struct iovec *range = own_zeroed(sizeof(*range));
	uint8_t *land = mmap(NULL, size + 2 * MOAT, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	assert_ptr_not_equal(land, MAP_FAILED);
	assert_ok(munmap(land, size + 2 * MOAT));
	*range = (struct iovec){ land + MOAT, size };
	map_afresh(range->iov_base, size);
	return own_with(range, unmap_range)->iov_base;
}

void map_afresh(void *start, size_t size)
{
	assert_ptr_equal(mmap(start, size, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0),
			 start);
}

size_t resident_pages(void *start, size_t size)
{
	unsigned char *flags = own_zeroed(size / PAGE);
	size_t count = 0;

	assert_ok(mincore(start, size, flags));
	for (size_t i = 0; i < size / PAGE; i++)
		count += flags[i] & 1;
	return count;
}

struct ibv_mr *demand_region(struct ibv_pd *pd, void *data, size_t size)
{
	return own(ibv_reg_mr(pd, data, size, ON_DEMAND));
}

void page_on_demand(struct endpoint *ep, bool implicit)
{
	ep->buffer = isolated_pages(ep->size);
	ep->mr = implicit ? implicit_region(ep->pd) : demand_region(ep->pd, ep->buffer, ep->size);
	ep->local.buffer = (uintptr_t)ep->buffer;
	ep->local.rkey = ep->mr->rkey;
}

struct arbeldv_paging_stats paging_stats(struct ibv_context *context)
{
	struct arbeldv_paging_stats stats;

	assert_ok(arbeldv_query_paging(context, &stats, sizeof(stats)));
	return stats;
}

struct arbeldv_eq *take_faults(struct ibv_context *context, uint32_t entries)
{
	struct arbeldv_eq *eq = make_eq(context, .entries = entries, .flags = ARBELDV_EQ_INTERRUPT);

	assert_ok(arbeldv_subscribe_eq(eq, FAULT_EVENTS));
	return eq;
}

struct arbeldv_page_fault next_fault_at(struct site site, struct arbeldv_eq *eq,
					struct arbeldv_event *event)
{
	struct arbeldv_page_fault fault;

	if (arbeldv_wait_eq(eq, PATIENCE_MS) || arbeldv_poll_eq(eq, 1, event) != 1)
		fail_at(site, "no page fault came");
	if (event->type != ARBELDV_EVENT_PAGE_FAULT)
		fail_at(site, "expected a page fault, got event %#x", event->type);
	arbeldv_update_eq_ci(eq);
	arbeldv_read_page_fault(&event->eqe, &fault);
	return fault;
}
