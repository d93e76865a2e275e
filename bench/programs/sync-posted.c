// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The cost of an update to an event that has many posted waits, each for its own threshold. */
#include <rdma/rdma_sync.h>

#include "common/program.h"

/* Updates between two looks at the clock. The waits that they meet are then posted again. */
#define BATCH 20
/* Thresholds lie this far apart, which leaves room for updates that meet none. */
#define STEP (UINT64_C(1) << 32)

static rdma_sync_t event;
static rdma_sync_async_t async;

static void post_wait(uint64_t number)
{
	struct rdma_sync_request request = {
		.user_data = number,
		.when = { event, RDMA_SYNC_GE, number * STEP, RDMA_SYNC_ALL_BITS },
	};

	WORKS(rdma_sync_post(async, &request, sizeof(request), NULL));
}

/* So that neither the index nor the memory is laid out in the order in which they are met. */
static void post_shuffled(uint64_t waits)
{
	uint64_t *numbers = CREATED(calloc(waits, sizeof(*numbers)));
	unsigned short seed[3] = { 1, 2, 3 };

	for (uint64_t i = 0; i < waits; i++) {
		uint64_t other = nrand48(seed) % (i + 1);

		numbers[i] = numbers[other];
		numbers[other] = i + 1;
	}
	for (uint64_t i = 0; i < waits; i++)
		post_wait(numbers[i]);
	free(numbers);
}

static double time_adds(uint64_t count, uint64_t amount)
{
	uint64_t start = monotonic_ns();

	while (count--)
		WORKS(rdma_sync_add(event, amount, NULL));
	return ns_since(start);
}

static double time_meeting_adds(uint64_t waits, uint64_t updates)
{
	struct rdma_sync_completion completions[BATCH + 1];
	uint64_t met = 0;
	double ns = 0;

	while (met < updates) {
		ns += time_adds(BATCH, STEP);
		expect_value(rdma_sync_poll(async, completions, ARRAY_SIZE(completions), 0), BATCH);
		for (int i = 0; i < BATCH; i++) {
			expect_value(completions[i].status, 0);
			expect_value(completions[i].user_data, ++met);
			post_wait(met + waits);
		}
	}
	return ns / (double)met;
}

int main(int argc, char **argv)
{
	uint64_t waits, updates;

	expect_arguments(argc, 2, "WAITS UPDATES");
	waits = parse_number(argv[1], BATCH, INT32_MAX);
	updates = parse_number(argv[2], 1, INT32_MAX - BATCH);
	WORKS(rdma_sync_create(NULL, 0, &event));
	WORKS(rdma_sync_create_async(NULL, 0, &async));
	post_shuffled(waits);
	print_figure("meets_none", time_adds(updates, 1) / (double)updates);
	print_figure("meets_one", time_meeting_adds(waits, updates));
	return EXIT_SUCCESS;
}
