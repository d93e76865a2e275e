// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Processes in lockstep. In each round every one writes its share into the event's window,
 * and after a barrier reads all of them.
 */
#include <inttypes.h>
#include <rdma/rdma_sync.h>

#include "example.h"

#define PROCESSES 4
#define ROUNDS 100

/* Rounds take turns, so that a quick process does not overwrite what a slow one is reading. */
static uint64_t window[2][PROCESSES];

static uint64_t sum_of_shares(rdma_sync_t event, int rank, int round, uint64_t share)
{
	uint64_t shares[PROCESSES], row = round % 2 * sizeof(shares), sum = 0;

	CHECK(rdma_sync_write(event, row + rank * sizeof(share), &share, sizeof(share), 0));
	CHECK(rdma_sync_barrier(event, PROCESSES, PATIENCE_NS));
	CHECK(rdma_sync_read(event, row, shares, sizeof(shares), 0));
	for (int i = 0; i < PROCESSES; i++)
		sum += shares[i];
	return sum;
}

static void take_part(int rank, const char *path)
{
	struct rdma_sync_attr attr = { .window = window, .window_size = sizeof(window) };
	uint64_t total = 0;
	rdma_sync_t event;

	if (rank == 0) {
		CHECK(rdma_sync_create(&attr, sizeof(attr), &event));
		CHECK(rdma_sync_publish(event, path, NULL, 0, NULL));
	} else {
		CHECK(rdma_sync_lookup(path, NULL, 0, PATIENCE_NS, &event));
	}

	/* Between them, the processes add up the numbers from 1 to PROCESSES * ROUNDS. */
	for (int round = 0; round < ROUNDS; round++)
		total += sum_of_shares(event, rank, round, round * PROCESSES + rank + 1);
	printf("rank %d has the total %" PRIu64 "\n", rank, total);

	/* The owner's window has to outlast the others' last read. */
	CHECK(rdma_sync_barrier(event, PROCESSES, PATIENCE_NS));
	CHECK(rdma_sync_destroy(event));
}

int main(int argc, char **argv)
{
	return run_processes(PROCESSES, take_part, path_of(argc, argv, "barrier"));
}
