// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Tells a script whether an rdma_cm server is ready, as /proc/net/tcp does for a
 * socket: a trial connection would use up its only accept. Exits as grep does.
 */
#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "softhca/cm/binding.h"
#include "softhca/fabric/fabric.h"

#define TROUBLE 2

struct fabric *fabric;

/* The first process to join empties the file and grows it again, so nobody listens yet. */
static void on_short_file(int number)
{
	_exit(EXIT_FAILURE);
}

/* False if no process has made it yet. */
static bool map_fabric(const char *path)
{
	int directory = open(path, O_PATH | O_DIRECTORY);
	int fd = directory < 0 ? -1 : openat(directory, FABRIC_FILE, O_RDONLY);

	if (fd < 0)
		return false;
	fabric = mmap(NULL, sizeof(*fabric), PROT_READ, MAP_SHARED, fd, 0);
	if (fabric == MAP_FAILED)
		err(TROUBLE, "%s/" FABRIC_FILE, path);
	return true;
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(TROUBLE, "usage: arbel-listening FABRIC");
	signal(SIGBUS, on_short_file);
	if (!map_fabric(argv[1]))
		return EXIT_FAILURE;
	for (unsigned int row = 0; row < BINDING_ROWS; row++) {
		for (unsigned int column = 0; column < BINDING_COLUMNS; column++) {
			const struct binding *binding = &fabric->bindings[row][column];

			if (member_is_alive(binding->owner) && binding->flags & BINDING_LISTENING)
				return EXIT_SUCCESS;
		}
	}
	return EXIT_FAILURE;
}
