/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Groups for tests. Assertions belong to the main thread, so a worker fails in their place. */
#ifndef TESTS_SYNC_WORKERS_GROUP_H
#define TESTS_SYNC_WORKERS_GROUP_H

#include <rdma/rdma_sync_worker.h>

#include "tests/sync/common.h"

#define STORE_SIZE 65536
#define BUFFER_SIZE 8192

#define ENTRY(name)                                          \
	static int name(const struct rdma_sync_worker *self, \
			const struct rdma_sync_completion *cause)

/* For an entry function, which otherwise fails with a status that no test expects. */
#define require(condition)                              \
	do {                                            \
		if (!(condition))                       \
			return unmet(HERE, #condition); \
	} while (0)
#define require_works(call) require((call) == 0)
#define require_fails(call, error) require((call) == -1 && errno == (error))

int unmet(struct site site, const char *condition);

typedef int entry_function(const struct rdma_sync_worker *self,
			   const struct rdma_sync_completion *cause);

/* Destroys the group when the test ends, unless the test has. */
rdma_sync_group_t own_group(rdma_sync_group_t group);
/* Each worker has a store and a buffer of the sizes above. */
rdma_sync_group_t new_group(int size, entry_function *entry, void *environment);
/* The same, with each worker activated once. */
rdma_sync_group_t start_group(int size, entry_function *entry, void *environment);
/* Starts one, and expects every worker to return. */
rdma_sync_group_t run_group(int size, entry_function *entry, void *environment);

struct rdma_sync_worker worker_of(rdma_sync_group_t group, int rank);
void expect_stop(rdma_sync_group_t group, int rank, enum rdma_sync_stop_reason reason, int status);
void expect_returns(rdma_sync_group_t group);
/* The worker does not stop for a while. */
void expect_running(rdma_sync_group_t group, int rank);

rdma_sync_t new_window(void *window, size_t size);

/* For any thread, with the tests' patience. A number that is not received is UINT64_MAX. */
int wait_for_count(rdma_sync_t event, uint64_t count);
int send_number(rdma_sync_group_t group, int rank, uint64_t number);
uint64_t receive_number(rdma_sync_group_t group, int rank);

#endif
