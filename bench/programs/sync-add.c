// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A local add with no waiter, beside the instruction that it needs. Both use the old value.
 * They take turns in short slices, since whatever shares the core slows only the longer code.
 */
#include <math.h>
#include <rdma/rdma_sync.h>
#include <stdatomic.h>

#include "common/program.h"

#define SLICE 100000

static double time_bare_adds(uint64_t first)
{
	static _Atomic uint64_t counter;
	uint64_t start = monotonic_ns();

	for (uint64_t i = first; i < first + SLICE; i++)
		expect_value(atomic_fetch_add(&counter, 1), i);
	return ns_since(start) / SLICE;
}

static double time_event_adds(rdma_sync_t event, uint64_t first)
{
	uint64_t start = monotonic_ns(), previous;

	for (uint64_t i = first; i < first + SLICE; i++) {
		WORKS(rdma_sync_add(event, 1, &previous));
		expect_value(previous, i);
	}
	return ns_since(start) / SLICE;
}

int main(int argc, char **argv)
{
	double ours = INFINITY, bare = INFINITY;
	rdma_sync_t event;
	uint64_t slices;

	expect_arguments(argc, 1, "SLICES");
	slices = parse_number(argv[1], 1, UINT32_MAX);
	WORKS(rdma_sync_create(NULL, 0, &event));
	for (uint64_t i = 0; i < slices; i++) {
		ours = fmin(ours, time_event_adds(event, i * SLICE));
		bare = fmin(bare, time_bare_adds(i * SLICE));
	}
	print_figure("event", ours);
	print_figure("bare", bare);
	return EXIT_SUCCESS;
}
