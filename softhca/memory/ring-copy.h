/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Long copies to and from a request ring, whose lines another CPU has just used. */
#ifndef SOFTHCA_MEMORY_RING_COPY_H
#define SOFTHCA_MEMORY_RING_COPY_H

#include <stdbool.h>
#include <stdint.h>

/* For shorter copies, memcpy() is as good. */
#define RING_COPY_LEAST 2048u

/* All zero to begin with. One thread at a time may use it. */
struct copy_timing {
	bool bypasses;
	bool is_trial; /* of the method that was slower */
	uint64_t copied; /* by this method, since it was chosen */
	uint64_t timed_bytes, timed_ns, last_time;
	uint64_t other_cost; /* of the other method, in ns for each MiB */
};

/*
 * Between cores that share a cache, ordinary stores are fastest. Between others, each must first
 * take its line back, and stores that bypass the cache are several times faster. Threads move, and
 * so do the CPUs of a virtual machine, so the two are timed against each other every so often.
 */
void copy_to_ring(struct copy_timing *timing, void *to, const void *from, uint32_t length);

/* libc would use a string instruction, which reads another core's cache at half the speed. */
void copy_from_ring(void *to, const void *from, uint32_t length);

#endif
