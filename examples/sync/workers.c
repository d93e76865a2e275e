// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Workers that add up an array in another process. A posted wait activates them when the array
 * is ready. Each fetches its share block by block, one on its way while it works on the other,
 * and sends the sum to the owner of the group.
 */
#include <errno.h>
#include <inttypes.h>
#include <rdma/rdma_sync_worker.h>
#include <string.h>

#include "example.h"

#define WORKERS 4
#define BLOCKS_EACH 16
#define BLOCK_NUMBERS 4096
#define NUMBERS (WORKERS * BLOCKS_EACH * BLOCK_NUMBERS)

/* The counter is 1 once the array is ready, and goes up by 1 for each block that is fetched. */
#define READY 1
#define ALL_FETCHED (READY + WORKERS * BLOCKS_EACH)

struct block {
	uint32_t numbers[BLOCK_NUMBERS];
};

static void hold_array(const char *path)
{
	static uint32_t numbers[NUMBERS];
	struct rdma_sync_attr attr = { .window = numbers, .window_size = sizeof(numbers) };
	rdma_sync_t array;

	CHECK(rdma_sync_create(&attr, sizeof(attr), &array));
	CHECK(rdma_sync_publish(array, path, NULL, 0, NULL));
	for (uint32_t i = 0; i < NUMBERS; i++)
		numbers[i] = i + 1;
	CHECK(rdma_sync_add(array, READY, NULL));
	CHECK(rdma_sync_wait(array, RDMA_SYNC_GE | RDMA_SYNC_FAIL_ON_DEATH, ALL_FETCHED,
			     RDMA_SYNC_ALL_BITS, PATIENCE_NS, NULL));
	CHECK(rdma_sync_destroy(array));
}

/* The store holds two blocks, and each has a tag. */
static int fetch(const struct rdma_sync_worker *self, unsigned int index)
{
	const rdma_sync_t *array = self->environment;
	struct block *store = self->store;

	return rdma_sync_start_read(self, index % 2, *array,
				    (self->rank * BLOCKS_EACH + index) * sizeof(*store),
				    &store[index % 2], sizeof(*store), 1);
}

static int add_up_share(const struct rdma_sync_worker *self,
			const struct rdma_sync_completion *cause)
{
	const struct block *store = self->store;
	uint64_t sum = 0;

	errno = cause->status;
	if (errno || fetch(self, 0))
		return -1;
	for (unsigned int index = 0; index < BLOCKS_EACH; index++) {
		if (index + 1 < BLOCKS_EACH && fetch(self, index + 1))
			return -1;
		if (rdma_sync_wait_tags(self, 1u << index % 2, PATIENCE_NS))
			return -1;
		for (int i = 0; i < BLOCK_NUMBERS; i++)
			sum += store[index % 2].numbers[i];
	}
	if (rdma_sync_send(self->group, RDMA_SYNC_OWNER, &sum, sizeof(sum), PATIENCE_NS))
		return -1;
	return RDMA_SYNC_FINISH;
}

static rdma_sync_group_t start_workers(rdma_sync_t *array)
{
	struct rdma_sync_request when_ready = {
		.when = { *array, RDMA_SYNC_GE, READY, RDMA_SYNC_ALL_BITS },
	};
	struct rdma_sync_worker_attr attrs[WORKERS];
	struct rdma_sync_worker worker;
	rdma_sync_group_t group;

	for (int rank = 0; rank < WORKERS; rank++)
		attrs[rank] = (struct rdma_sync_worker_attr){
			.entry = add_up_share,
			.environment = array,
			.store_size = 2 * sizeof(struct block),
		};
	CHECK(rdma_sync_create_group(attrs, sizeof(*attrs), WORKERS, &group));
	for (int rank = 0; rank < WORKERS; rank++) {
		CHECK(rdma_sync_query_worker(group, rank, &worker, sizeof(worker)));
		CHECK(rdma_sync_post(worker.async, &when_ready, sizeof(when_ready), NULL));
	}
	return group;
}

static void add_up_array(const char *path)
{
	rdma_sync_group_t group;
	uint64_t total = 0, sum;
	struct rdma_sync_stop stop;
	rdma_sync_t array;

	CHECK(rdma_sync_lookup(path, NULL, 0, PATIENCE_NS, &array));
	group = start_workers(&array);
	for (int rank = 0; rank < WORKERS; rank++) {
		CHECK(rdma_sync_join(group, rank, PATIENCE_NS, &stop, sizeof(stop)));
		if (stop.reason != RDMA_SYNC_RETURNED)
			errx(EXIT_FAILURE, "worker %d: %s", rank, strerror(stop.status));
		CHECK(rdma_sync_receive(group, rank, &sum, sizeof(sum), 0, NULL, NULL));
		total += sum;
	}
	printf("the numbers up to %d add up to %" PRIu64 "\n", NUMBERS, total);
	CHECK(rdma_sync_destroy_group(group));
	CHECK(rdma_sync_destroy(array));
}

static void take_part(int rank, const char *path)
{
	if (rank == 0)
		hold_array(path);
	else
		add_up_array(path);
}

int main(int argc, char **argv)
{
	return run_processes(2, take_part, path_of(argc, argv, "array"));
}
