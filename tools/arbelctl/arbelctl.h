/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The commands, each of which returns the exit status, and what they have in common. */
#ifndef ARBELCTL_ARBELCTL_H
#define ARBELCTL_ARBELCTL_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define EXIT_USAGE 2

struct options {
	const char *fabric, *netdev; /* or NULL */
	pid_t pid; /* the one process to act on, or 0 */
	bool json;
	uint64_t watch; /* nanoseconds between reports, or 0 for just one */
	char **operands; /* NULL ends them */
};

int stat_command(const struct options *options);
int fault_command(const struct options *options);
int doctor_command(const struct options *options);
/* The doctor's second half, which it starts under arbel-run. */
int trial_command(const struct options *options);

/* Checks the settings as arbel-run does, or reports the cause. */
bool choose_fabric(const struct options *options);

/* Reports the cause if stdout could not be written. */
bool flush_output(void);

/* Ends the process if an allocation has failed. */
void *must_have(void *allocation);

#endif
