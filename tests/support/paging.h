/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* On-demand regions, their memory and their faults. */
#ifndef TESTS_SUPPORT_PAGING_H
#define TESTS_SUPPORT_PAGING_H

#include <sys/mman.h>

#include "tests/support/dv.h"

#define ON_DEMAND (ACCESS_ALL | IBV_ACCESS_ON_DEMAND)
#define FAULT_EVENTS ARBELDV_EVENT_MASK(ARBELDV_EVENT_PAGE_FAULT)

/* Untouched pages far from any other mapping, so that a hole made in them stays a hole. */
uint8_t *isolated_pages(size_t size);

/* Fresh anonymous pages, in place of whatever is there. */
void map_afresh(void *start, size_t size);

/* How many of the pages the kernel has in memory. */
size_t resident_pages(void *start, size_t size);

/* With every right. */
struct ibv_mr *demand_region(struct ibv_pd *pd, void *data, size_t size);
#define implicit_region(pd) demand_region(pd, NULL, SIZE_MAX)

/* Gives the endpoint a new buffer, on demand. Call it before its address is passed on. */
void page_on_demand(struct endpoint *ep, bool implicit);

struct arbeldv_paging_stats paging_stats(struct ibv_context *context);
#define faults_so_far(context) (paging_stats(context).faults)

/* An EQ that is subscribed to the context's faults. */
struct arbeldv_eq *take_faults(struct ibv_context *context, uint32_t entries);

/* The next event, which must be a fault. Its entry is given back to the device. */
#define next_fault(eq) next_fault_at(HERE, eq, &(struct arbeldv_event){ 0 })
struct arbeldv_page_fault next_fault_at(struct site site, struct arbeldv_eq *eq,
					struct arbeldv_event *event);

#define resume_fully(context, fault) \
	assert_ok(arbeldv_resume_page_fault(context, &(fault), (fault).prefetch_len))

#endif
