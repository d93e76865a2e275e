/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The least of io_uring, by bare calls as liburing makes them, so that no preload hears of it. */
#ifndef TESTS_SUPPORT_URING_H
#define TESTS_SUPPORT_URING_H

#include <stdbool.h>
#include <stddef.h>

/* The process has one ring, for good. False if the kernel or a container refuses it. */
bool uring_open(void);

/* One fixed buffer at a time, which the kernel pins. */
bool uring_pin(void *data, size_t size);
void uring_unpin(void);

/* Reads the start of a file into the fixed buffer. Returns the count, or a negative errno. */
int uring_read_fixed(int fd, void *data, size_t size);

#endif
