// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* ib_send_lat's pingpong of 8 bytes, on connected UDP sockets that never sleep. */
#include <sys/socket.h>

#include "common/link.h"
#include "common/team.h"

static char **holders;
static uint64_t iterations;

static void await(int fd, uint64_t expected)
{
	uint64_t number;
	ssize_t size;

	do
		size = recv(fd, &number, sizeof(number), MSG_DONTWAIT);
	while (size < 0 && errno == EAGAIN);
	if (WORKS(size) != sizeof(number) || number != expected)
		errx(EXIT_FAILURE, "a wrong message arrived");
}

static void exchange(int fd, unsigned int rank, uint64_t number)
{
	if (rank == 1)
		await(fd, number);
	WORKS(send(fd, &number, sizeof(number), 0));
	if (rank == 0)
		await(fd, number);
}

static void pingpong(unsigned int rank)
{
	int fd = link_bind(holders[rank], rank, SOCK_DGRAM);
	uint64_t start;

	link_connect(fd, !rank);
	team_barrier();
	/* The first exchange waits for the peer to wake. */
	exchange(fd, rank, 0);
	start = monotonic_ns();
	for (uint64_t i = 1; i <= iterations; i++)
		exchange(fd, rank, i);
	if (rank == 0)
		print_figure("latency", ns_since(start) / NSEC_PER_USEC / (2.0 * iterations));
}

int main(int argc, char **argv)
{
	expect_arguments(argc, 3, "PID PID ITERATIONS");
	holders = argv + 1;
	iterations = parse_number(argv[3], 1, UINT32_MAX);
	team_run(2, pingpong);
	return EXIT_SUCCESS;
}
