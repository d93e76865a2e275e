/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Transfers that must behave alike whether the event is local or remote. */
#ifndef TESTS_SYNC_WORKERS_TRANSFERS_H
#define TESTS_SYNC_WORKERS_TRANSFERS_H

#include "tests/sync/workers/group.h"

#define MOVERS 3
#define WINDOW_SIZE (MOVERS * STORE_SIZE)

/* Has workers fetch their shares of the window, invert them and put them back. */
void invert_window(rdma_sync_t event);
/* For its owner: waits for their signals, and checks that it was this pattern. */
void expect_inverted(rdma_sync_t event, uint8_t *window, uint32_t seed);

/* Has a worker go out of the window's bounds, among transfers that do not. */
void overrun_window(rdma_sync_t event);

#endif
