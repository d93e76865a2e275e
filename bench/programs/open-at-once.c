/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Processes open the device all at once, as the ranks of a job do. */
#include "common/endpoint.h"
#include "common/program.h"
#include "common/team.h"

#define MAX_PROCESSES 1024

static void open_with_the_others(unsigned int rank)
{
	uint64_t start;

	team_barrier();
	start = monotonic_ns();
	/* No rank starts before the clock has. */
	team_barrier();
	endpoint_open();
	team_barrier();
	if (!rank)
		print_figure("elapsed", ns_since(start) / NSEC_PER_MSEC);
}

int main(int argc, char **argv)
{
	expect_arguments(argc, 1, "PROCESSES");
	team_run(parse_number(argv[1], 1, MAX_PROCESSES), open_with_the_others);
	return EXIT_SUCCESS;
}
