// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* ib_write_lat's pingpong with nothing but process_vm_writev(): each side spins on its memory. */
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/program.h"
#include "common/team.h"

static uint64_t iterations;
static pid_t *pids;
/* Private, and at the same address in both processes. */
static uint64_t incoming;

static void await(uint64_t number)
{
	while (load_acquire(&incoming) != number)
		;
}

static void exchange(unsigned int rank, uint64_t number)
{
	struct iovec from = { &number, sizeof(number) }, to = { &incoming, sizeof(incoming) };

	if (rank == 1)
		await(number);
	WORKS(process_vm_writev(pids[!rank], &from, 1, &to, 1, 0));
	if (rank == 0)
		await(number);
}

static void pingpong(unsigned int rank)
{
	uint64_t start;

	/* Yama would keep a sibling out. Without Yama the call fails, and is not needed. */
	prctl(PR_SET_PTRACER, getppid(), 0, 0, 0);
	pids[rank] = getpid();
	team_barrier();

	/* The first exchange waits for the peer to wake. */
	exchange(rank, UINT64_MAX);
	start = monotonic_ns();
	for (uint64_t i = 1; i <= iterations; i++)
		exchange(rank, i);
	if (rank == 0)
		print_figure("latency", ns_since(start) / NSEC_PER_USEC / (2.0 * iterations));
	team_barrier();
}

int main(int argc, char **argv)
{
	expect_arguments(argc, 1, "ITERATIONS");
	iterations = parse_number(argv[1], 1, UINT32_MAX);
	pids = team_share(2 * sizeof(*pids));
	team_run(2, pingpong);
	return EXIT_SUCCESS;
}
