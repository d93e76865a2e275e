// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * All share one exported counter, in which each client has two fields. It moves the first to a
 * new value, by adds that carry into no other, and waits until the owner has made the second
 * the same. So an add that is lost or done twice shows, and so does a wake-up that is lost.
 */
#include <inttypes.h>

#include "tests/random/chaos/supervisor.h"
#include "tests/support/chance.h"
#include "tests/sync/common.h"

#define FIELD_BITS 10
#define FIELD_VALUES (UINT64_C(1) << FIELD_BITS)
/* The first client retires after the others, and sets this as it goes. */
#define CLOSING (UINT64_C(1) << 63)
#define SLICE PAGE /* of the window, for each rank */
#define MOST_UPDATES 24
#define CYCLES_PER_IMPORT 16

enum field {
	FIELD_CALL,
	FIELD_ECHO,
	FIELDS,
};

static struct {
	/* They differ only while an update is under way, which a kill may or may not undo. */
	struct ledger {
		_Atomic uint64_t intended, confirmed;
	} ledgers[RANKS];
	_Atomic uint64_t updates, waits, imports;
} * shared;

static const char *path;

static uint64_t in_field(uint64_t value, int rank, enum field field)
{
	return value << ((rank - FIRST_CLIENT) * FIELDS + field) * FIELD_BITS;
}

static uint64_t mask_of(int rank, enum field field)
{
	return in_field(FIELD_VALUES - 1, rank, field);
}

static uint64_t field_of(uint64_t counter, int rank, enum field field)
{
	return (counter & mask_of(rank, field)) / in_field(1, rank, field);
}

static unsigned int pick_manner(void)
{
	return one_in(4) ? 0 : RDMA_SYNC_NO_SPIN;
}

static void check_ledger(uint64_t counter, int rank)
{
	const struct ledger *ledger = &shared->ledgers[rank];
	uint64_t call = field_of(counter, rank, FIELD_CALL);

	if (call != ledger->confirmed && call != ledger->intended)
		fail_at(HERE, "rank %d has %" PRIu64 ", not %" PRIu64 " or %" PRIu64, rank, call,
			ledger->confirmed, ledger->intended);
}

/* Returns the counter when some client's call differs from its echo, or at closing. */
static uint64_t await_call(rdma_sync_t event, const uint64_t echoes[RANKS])
{
	struct rdma_sync_cond conds[RANKS] = { { event, RDMA_SYNC_NE | pick_manner(), 0,
						 CLOSING } };
	uint64_t counter;

	for (int rank = FIRST_CLIENT; rank < RANKS; rank++)
		conds[rank] = (struct rdma_sync_cond){ event, conds[0].how,
						       in_field(echoes[rank], rank, FIELD_CALL),
						       mask_of(rank, FIELD_CALL) };
	assert_works(rdma_sync_wait_any(conds, RANKS, PATIENCE_NS, NULL, &counter));
	return counter;
}

static void serve(void)
{
	struct rdma_sync_attr attr = { .window = buffer_alloc(BUFFER_PAGES, RANKS * SLICE),
				       .window_size = RANKS * SLICE };
	uint64_t echoes[RANKS] = { 0 }, counter;
	rdma_sync_t event;

	assert_works(rdma_sync_create(&attr, sizeof(attr), &event));
	assert_works(rdma_sync_publish(event, path, NULL, 0, NULL));
	job->ranks[SERVER].ready = true;
	while (!((counter = await_call(event, echoes)) & CLOSING)) {
		for (int rank = FIRST_CLIENT; rank < RANKS; rank++) {
			uint64_t call = field_of(counter, rank, FIELD_CALL), previous;

			if (call == echoes[rank])
				continue;
			assert_works(rdma_sync_add(
				event, in_field(call - echoes[rank], rank, FIELD_ECHO), &previous));
			assert_int_equal(field_of(previous, rank, FIELD_ECHO), echoes[rank]);
			echoes[rank] = call;
		}
		job->ranks[SERVER].cycles++;
	}
	for (int rank = FIRST_CLIENT; rank < RANKS; rank++)
		check_ledger(counter, rank);
	wait_until(job->ranks[SERVER].retire);
	assert_works(rdma_sync_destroy(event));
}

static rdma_sync_t import(int rank)
{
	struct ledger *ledger = &shared->ledgers[rank];
	rdma_sync_t event;
	uint64_t counter;

	assert_works(rdma_sync_lookup(path, NULL, 0, RDMA_SYNC_FOREVER, &event));
	counter = value_of(event);
	check_ledger(counter, rank);
	ledger->confirmed = field_of(counter, rank, FIELD_CALL);
	ledger->intended = ledger->confirmed;
	shared->imports++;
	return event;
}

static void write_and_read_back(rdma_sync_t event, int rank, uint64_t signal)
{
	static uint8_t copy[LONGEST_MESSAGE];
	const uint8_t *bytes = noise_at(pick(UINT32_MAX));
	size_t length = 1 + pick(SLICE);

	assert_works(rdma_sync_write(event, rank * SLICE, bytes, length, signal));
	assert_works(rdma_sync_read(event, rank * SLICE, copy, length, 0));
	assert_memory_equal(copy, bytes, length);
}

static void update(rdma_sync_t event, int rank)
{
	struct ledger *ledger = &shared->ledgers[rank];
	uint64_t old = ledger->confirmed, new = (old + 1 + pick(FIELD_VALUES - 1)) % FIELD_VALUES;
	uint64_t amount = in_field(new - old, rank, FIELD_CALL), previous;

	ledger->intended = new;
	if (one_in(32)) {
		write_and_read_back(event, rank, amount);
	} else if (one_in(4)) {
		assert_works(rdma_sync_post_add(event, amount));
		assert_works(rdma_sync_flush(event));
	} else {
		assert_works(rdma_sync_add(event, amount, &previous));
		assert_int_equal(field_of(previous, rank, FIELD_CALL), old);
	}
	ledger->confirmed = new;
	shared->updates++;
}

static void await_echo(rdma_sync_t event, int rank)
{
	uint64_t call = shared->ledgers[rank].confirmed, counter;

	assert_works(rdma_sync_wait(event, RDMA_SYNC_EQ | pick_manner(),
				    in_field(call, rank, FIELD_ECHO), mask_of(rank, FIELD_ECHO),
				    RDMA_SYNC_FOREVER, &counter));
	assert_int_equal(field_of(counter, rank, FIELD_CALL), call);
	shared->waits++;
}

static void run(int rank)
{
	struct rank *place = &job->ranks[rank];
	rdma_sync_t event;

	if (rank == SERVER) {
		serve();
		return;
	}
	event = import(rank);
	place->ready = true;
	while (!place->retire) {
		for (uint32_t updates = 1 + pick(MOST_UPDATES); updates; updates--)
			update(event, rank);
		await_echo(event, rank);
		place->cycles++;
		if (one_in(CYCLES_PER_IMPORT)) {
			assert_works(rdma_sync_destroy(event));
			event = import(rank);
		}
	}
	if (rank == FIRST_CLIENT)
		add(event, CLOSING);
	assert_works(rdma_sync_destroy(event));
}

TEST(every_update_counts_once_whatever_befalls_the_other_clients)
{
	shared = shared_zeroed(sizeof(*shared));
	path = test_path("chaos");
	supervise(&(struct scenario){ .first_stopped = FIRST_CLIENT,
				      .first_killed = FIRST_VICTIM,
				      .kills = 40,
				      .stops = 40,
				      .run = run });
	print_message("%" PRIu64 " updates, %" PRIu64 " waits, %" PRIu64 " imports\n",
		      shared->updates, shared->waits, shared->imports);
}
