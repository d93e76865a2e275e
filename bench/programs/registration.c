/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The time to register and deregister memory, beside the time to fault it in. */
#include "common/buffer.h"
#include "common/endpoint.h"
#include "common/program.h"
#include "common/team.h"

static size_t size;

static void print_per_mib(const char *name, uint64_t start)
{
	print_figure(name, ns_since(start) / NSEC_PER_USEC / ((double)size / MIB));
}

static void time_region(const struct endpoint *endpoint, void *buffer, const char *register_name,
			const char *deregister_name)
{
	uint64_t start = monotonic_ns();
	struct ibv_mr *mr = endpoint_register(endpoint, buffer, size);

	print_per_mib(register_name, start);
	start = monotonic_ns();
	CHECK(ibv_dereg_mr(mr));
	print_per_mib(deregister_name, start);
}

static void measure(unsigned int rank)
{
	struct endpoint endpoint = endpoint_open();
	void *touched = buffer_map(size);
	uint64_t start = monotonic_ns();

	pattern_fill(touched, size, 0);
	print_per_mib("first_touch", start);
	time_region(&endpoint, touched, "reg_touched", "dereg_touched");
	pattern_verify(touched, size, 0);

	time_region(&endpoint, buffer_map(size), "reg_untouched", "dereg_untouched");
	endpoint_close(&endpoint);
}

int main(int argc, char **argv)
{
	expect_arguments(argc, 1, "BYTES");
	size = parse_number(argv[1], 1, SIZE_MAX / 2);
	team_run(1, measure);
	return EXIT_SUCCESS;
}
