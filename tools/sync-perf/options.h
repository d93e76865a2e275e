/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The command line that both tools take. A bad one ends the process. */
#ifndef SYNC_PERF_OPTIONS_H
#define SYNC_PERF_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

/* As in perftest. */
#define MAX_ITERATIONS 100000000
#define MESSAGE_SIZE 8

struct tool {
	const char *name;
	const char *purpose;
	unsigned int default_iterations;
};

struct options {
	const struct tool *tool;
	const char *server; /* NULL in the server itself */
	const char *source;
	const char *device;
	uint64_t iterations;
	unsigned int port;
	unsigned int timeout_s;
	bool sleeps;
	bool json;
};

struct options parse_options(const struct tool *tool, int argc, char **argv);

#endif
