/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What the tests of sync events share. They run on whichever device has the address in
 * $RDMA_SYNC_TEST_HOST, which is 127.0.0.1 unless it is set.
 */
#ifndef TESTS_SYNC_COMMON_H
#define TESTS_SYNC_COMMON_H

#include <rdma/rdma_sync.h>

#include "tests/support/harness.h"

#define PATIENCE_NS ((int64_t)(PATIENCE_MS * NSEC_PER_MSEC))
#define QUIET_NS ((int64_t)(QUIET_MS * NSEC_PER_MSEC))

/* For calls that fail with -1 and errno. */
#define assert_fails(call, error)               \
	do {                                    \
		errno = 0;                      \
		assert_int_equal(call, -1);     \
		assert_int_equal(errno, error); \
	} while (0)

/* A failure shows the errno. */
#define assert_works(call) assert_int_equal((call) ? errno : 0, 0)

const char *test_host(void);
/* "host:port/name", with a port that is this program's and its children's. Lasts for the test. */
const char *test_path(const char *name);

/* Destroys the event when the test ends, unless the test has. */
rdma_sync_t own_event(rdma_sync_t event);
rdma_sync_t new_event(void);
uint64_t value_of(rdma_sync_t event);
struct rdma_sync_info info_of(rdma_sync_t event);

#endif
