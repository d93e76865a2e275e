/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The request rings that the device has mapped in this process. It needs no cmocka. */
#ifndef TESTS_SUPPORT_FIND_RING_H
#define TESTS_SUPPORT_FIND_RING_H

#include <stddef.h>

#define RING_FILE "/memfd:arbel-rings"

struct request_ring;

/* Stores up to `room` of them, at either end, and returns how many there are. */
size_t find_rings(struct request_ring **rings, size_t room);

#endif
