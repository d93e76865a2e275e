/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the examples share: an address, failing, and starting processes. */
#ifndef EXAMPLES_SYNC_EXAMPLE_H
#define EXAMPLES_SYNC_EXAMPLE_H

#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATIENCE_NS INT64_C(20000000000)

#define CHECK(call)                                     \
	do {                                            \
		if ((call) < 0)                         \
			err(EXIT_FAILURE, "%s", #call); \
	} while (0)

/* The path of a name at the program's argument, which is the address of an RDMA device. */
static inline char *path_of(int argc, char **argv, const char *name)
{
	char *path;

	if (argc > 2 || (argc == 2 && argv[1][0] == '-'))
		errx(EXIT_FAILURE, "usage: %s [HOST:PORT]", argv[0]);
	CHECK(asprintf(&path, "%s/%s", argc == 2 ? argv[1] : "127.0.0.1:7471", name));
	return path;
}

/* Runs the function in `count` processes, which might as well be on as many hosts. */
static inline int run_processes(int count, void (*process)(int rank, const char *path), char *path)
{
	int result = EXIT_SUCCESS, status;

	for (int rank = 0; rank < count; rank++) {
		pid_t pid = fork();

		CHECK(pid);
		if (!pid) {
			process(rank, path);
			free(path);
			exit(EXIT_SUCCESS);
		}
	}
	while (wait(&status) > 0)
		if (status)
			result = EXIT_FAILURE;
	free(path);
	return result;
}

#endif
