// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* ib_write_bw's messages down one TCP connection, timed until the last byte has been read. */
#include <sys/socket.h>
#include <unistd.h>

#include "common/link.h"
#include "common/team.h"

static char **holders;
static uint64_t size, iterations;
static void *buffer;

static void send_all(int fd)
{
	team_barrier();
	link_connect(fd, 0);
	for (uint64_t i = 0; i < iterations; i++)
		if ((uint64_t)WORKS(send(fd, buffer, size, 0)) != size)
			errx(EXIT_FAILURE, "a message was cut short");
	close(fd);
}

static void receive_all(int listener)
{
	uint64_t start, total = 0;
	ssize_t got;
	int fd;

	WORKS(listen(listener, 1));
	team_barrier();
	fd = WORKS(accept(listener, NULL, NULL));
	start = monotonic_ns();
	while ((got = WORKS(recv(fd, buffer, size, 0))))
		total += got;
	if (total != size * iterations)
		errx(EXIT_FAILURE, "the stream was cut short");
	print_figure("bandwidth", (double)total / GIB / (ns_since(start) / NSEC_PER_SEC));
}

static void stream(unsigned int rank)
{
	int fd = link_bind(holders[rank], rank, SOCK_STREAM);

	buffer = CREATED(calloc(1, size));
	if (rank == 0)
		receive_all(fd);
	else
		send_all(fd);
}

int main(int argc, char **argv)
{
	expect_arguments(argc, 4, "PID PID SIZE ITERATIONS");
	holders = argv + 1;
	size = parse_number(argv[3], 1, INT32_MAX);
	iterations = parse_number(argv[4], 1, UINT32_MAX);
	team_run(2, stream);
	return EXIT_SUCCESS;
}
