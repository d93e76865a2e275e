// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/ring/probe.h"

#include "softhca/layout/request-ring.h"
#include "tests/support/chance.h"
#include "tests/support/find-ring.h"

const size_t ring_slots = RING_SLOTS, ring_data_size = RING_DATA_SIZE;

static struct request_ring *ring;

void ring_attach(void)
{
	assert_int_equal(find_rings(&ring, 1), 1);
}

bool ring_owner_polls(void)
{
	return ring->slot_watcher == WATCHER_POLL;
}

bool ring_client_polls(void)
{
	return ring->answer_watcher == WATCHER_POLL;
}

static bool is_filled(uint32_t index)
{
	return (ring->slots[index % RING_SLOTS].stamp & RING_STAMP) == ring_stamp(index);
}

static uint32_t data_bytes(uint32_t index)
{
	const struct ring_slot *slot = &ring->slots[index % RING_SLOTS];

	return load_relaxed(&slot->flags) & SLOT_INLINE ? 0 : load_relaxed(&slot->span);
}

size_t ring_backlog(void)
{
	uint32_t first = ring->claimed, count = 0;

	while (count < RING_SLOTS && is_filled(first + count))
		count++;
	return count;
}

bool ring_is_full(void)
{
	uint32_t first = ring->claimed, count = ring_backlog();
	size_t bytes = 0;

	for (uint32_t i = 0; i < count; i++)
		bytes += data_bytes(first + i);
	return count == RING_SLOTS || bytes == RING_DATA_SIZE;
}

struct tally tally_start(void)
{
	return (struct tally){ .next = ring->claimed };
}

struct tally *tally_update(struct tally *tally)
{
	uint32_t claimed = ring->claimed;

	if ((int32_t)(claimed - tally->next) > (int32_t)RING_SLOTS)
		tally->next = claimed - RING_SLOTS;
	for (; (int32_t)(claimed - tally->next) > 0; tally->next++) {
		uint8_t answer = ring->answers[tally->next % RING_SLOTS] ^ ring_stamp(tally->next);

		if (answer & RING_STAMP)
			break;
		tally->done += answer == RESP_DONE;
		tally->done_bytes += answer == RESP_DONE ? data_bytes(tally->next) : 0;
		tally->withdrawn += answer == RESP_WITHDRAWN;
		tally->not_ready += answer >= RESP_RNR;
		tally->refused += resp_is_refusal(answer);
		tally->ignored += answer == RESP_SILENCE;
	}
	return tally;
}

void ring_scribble(unsigned int odds)
{
	for (size_t i = pick(odds); i < offsetof(struct request_ring, data);
	     i += 1 + pick(2 * odds))
		((volatile uint8_t *)ring)[i] = one_in(2) ? pick(4) : pick(256);
	if (one_in(2))
		ring->claimed = 2 * pick(INT32_MAX);
	if (one_in(2))
		ring->slot_watcher = pick(WATCHER_AGENT + 2);
}

void ring_flood(void)
{
	uint32_t first = ring->claimed;

	for (uint32_t i = 0; i < RING_SLOTS; i++)
		ring->slots[(first + i) % RING_SLOTS].stamp = ring_stamp(first + i);
}
