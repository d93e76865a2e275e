// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Three processes in a row: one counts, one squares, one adds up. Between each two is a ring,
 * the window of an event, whose counter says in its low half how many blocks have been put in,
 * and in its high half how many have been taken out. The middle process owns both rings, and
 * uses them with the same calls as its neighbours do.
 */
#include <inttypes.h>
#include <rdma/rdma_sync.h>
#include <stdbool.h>

#include "example.h"

#define BLOCKS 200
#define BLOCK_NUMBERS 500
#define SLOTS 8

#define ONE_PUT UINT64_C(1)
#define ONE_TAKEN (UINT64_C(1) << 32)
#define PUT_MASK (ONE_TAKEN - 1)
#define TAKEN_MASK (~PUT_MASK)

enum stage {
	COUNTER,
	SQUARER,
	ADDER,
	STAGES
};

struct block {
	uint64_t numbers[BLOCK_NUMBERS];
};

static void await_more(rdma_sync_t ring, uint64_t than, uint64_t mask)
{
	CHECK(rdma_sync_wait(ring, RDMA_SYNC_GT | RDMA_SYNC_FAIL_ON_DEATH, than, mask, PATIENCE_NS,
			     NULL));
}

/* The block is there by the time that the signal wakes the next stage. */
static void put(rdma_sync_t ring, uint64_t index, const struct block *block)
{
	if (index >= SLOTS)
		await_more(ring, (index - SLOTS) * ONE_TAKEN, TAKEN_MASK);
	CHECK(rdma_sync_write(ring, index % SLOTS * sizeof(*block), block, sizeof(*block),
			      ONE_PUT));
}

static void take(rdma_sync_t ring, uint64_t index, struct block *block)
{
	await_more(ring, index, PUT_MASK);
	CHECK(rdma_sync_read(ring, index % SLOTS * sizeof(*block), block, sizeof(*block),
			     ONE_TAKEN));
}

/* The ring that follows a stage. */
static rdma_sync_t open_ring(const char *prefix, enum stage after, bool is_owner)
{
	static struct block rings[STAGES - 1][SLOTS];
	struct rdma_sync_attr attr = { .window = rings[after], .window_size = sizeof(*rings) };
	rdma_sync_t ring;
	char *path;

	CHECK(asprintf(&path, "%s%d", prefix, after));
	if (is_owner) {
		CHECK(rdma_sync_create(&attr, sizeof(attr), &ring));
		CHECK(rdma_sync_publish(ring, path, NULL, 0, NULL));
	} else {
		CHECK(rdma_sync_lookup(path, NULL, 0, PATIENCE_NS, &ring));
	}
	free(path);
	return ring;
}

static void count(struct block *block, uint64_t index)
{
	for (int i = 0; i < BLOCK_NUMBERS; i++)
		block->numbers[i] = index * BLOCK_NUMBERS + i + 1;
}

static void square(struct block *block)
{
	for (int i = 0; i < BLOCK_NUMBERS; i++)
		block->numbers[i] *= block->numbers[i];
}

static uint64_t add_up(const struct block *block)
{
	uint64_t sum = 0;

	for (int i = 0; i < BLOCK_NUMBERS; i++)
		sum += block->numbers[i];
	return sum;
}

static void run_stage(int stage, const char *prefix)
{
	rdma_sync_t input = stage == COUNTER ? 0 : open_ring(prefix, stage - 1, stage == SQUARER);
	rdma_sync_t output = stage == ADDER ? 0 : open_ring(prefix, stage, stage == SQUARER);
	struct block block;
	uint64_t sum = 0;

	CHECK(rdma_sync_register(&block, sizeof(block)));
	for (uint64_t index = 0; index < BLOCKS; index++) {
		if (input)
			take(input, index, &block);
		else
			count(&block, index);
		if (stage == SQUARER)
			square(&block);
		if (output)
			put(output, index, &block);
		else
			sum += add_up(&block);
	}
	CHECK(rdma_sync_deregister(&block));
	if (stage == SQUARER)
		await_more(output, (BLOCKS - 1) * ONE_TAKEN, TAKEN_MASK);

	if (input)
		CHECK(rdma_sync_destroy(input));
	if (output)
		CHECK(rdma_sync_destroy(output));
	else
		printf("the squares up to %d add up to %" PRIu64 "\n", BLOCKS * BLOCK_NUMBERS, sum);
}

int main(int argc, char **argv)
{
	return run_processes(STAGES, run_stage, path_of(argc, argv, "ring"));
}
