// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* rdma_sync_lat's pingpong with nothing but an eventfd for each process to sleep on. */
#include <sys/eventfd.h>

#include "common/program.h"
#include "common/team.h"

static uint64_t iterations;
static int descriptors[2];

static void exchange(unsigned int rank)
{
	eventfd_t count;

	if (rank == 0)
		WORKS(eventfd_write(descriptors[1], 1));
	WORKS(eventfd_read(descriptors[rank], &count));
	expect_value(count, 1);
	if (rank == 1)
		WORKS(eventfd_write(descriptors[0], 1));
}

static void pingpong(unsigned int rank)
{
	uint64_t start;

	/* The first exchange waits for the peer to start. */
	exchange(rank);
	start = monotonic_ns();
	for (uint64_t i = 0; i < iterations; i++)
		exchange(rank);
	if (rank == 0)
		print_figure("latency", ns_since(start) / NSEC_PER_USEC / (2.0 * iterations));
}

int main(int argc, char **argv)
{
	expect_arguments(argc, 1, "ITERATIONS");
	iterations = parse_number(argv[1], 1, UINT32_MAX);
	for (size_t i = 0; i < ARRAY_SIZE(descriptors); i++)
		WORKS(descriptors[i] = eventfd(0, 0));
	team_run(2, pingpong);
	return EXIT_SUCCESS;
}
