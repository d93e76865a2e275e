/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The time and memory that a process's first on-demand registration takes. */
#include "common/buffer.h"
#include "common/endpoint.h"
#include "common/program.h"

#define ACCESS                                                                     \
	(IBV_ACCESS_ON_DEMAND | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | \
	 IBV_ACCESS_REMOTE_READ)

int main(int argc, char **argv)
{
	struct endpoint endpoint;
	double before, elapsed;
	struct ibv_mr *mr;
	uint64_t start;
	size_t size;
	void *region;

	expect_arguments(argc, 1, "BYTES");
	size = parse_number(argv[1], 1, SIZE_MAX);
	region = buffer_map(size);
	endpoint = endpoint_open();

	before = memory_kib();
	start = monotonic_ns();
	mr = CREATED(ibv_reg_mr(endpoint.pd, region, size, ACCESS));
	elapsed = ns_since(start);
	print_figure("memory", memory_kib() - before);
	print_figure("registration", elapsed / NSEC_PER_USEC);

	CHECK(ibv_dereg_mr(mr));
	endpoint_close(&endpoint);
	return EXIT_SUCCESS;
}
