// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/wire/intake.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>

#include "softhca/base/timer.h"
#include "softhca/wire/arrival.h"
#include "softhca/wire/receiver.h"
#include "softhca/wire/station.h"

/* Small enough for what the kernel has copied to be still in the cache when we read it. */
#define BATCH 4
#define BATCHES_PER_TURN 8
#define STREAM 4 /* datagrams in a row */
#define BUFFER_SIZE (UINT16_MAX + 1)

/* More empty polls than a program makes between two sleeps. */
#define STREAK_FOR_LEASE 16
#define LEASE NSEC_PER_MSEC
#define ABSENCE (100 * NSEC_PER_USEC)
#define LONGEST_PENALTY NSEC_PER_SEC

static struct {
	struct watch watch;
	uint8_t *buffers;
	uint32_t epoch; /* of the filter, when the socket was last empty */
	unsigned int busy_polls; /* since one found it so */

	/* Relaxed, like `streak`: they are hints, and the timer bounds what a stale one costs. */
	bool is_leased;
	uint64_t last_active;
	unsigned int streak;
	uint64_t next_lease, penalty;
	struct timer timer;
} intake;

/* Returns how many datagrams there were. */
static unsigned int take_batch(unsigned int most)
{
	struct envelope envelopes[BATCH];
	struct datagram datagrams[BATCH];
	uint32_t epoch = station_epoch();
	unsigned int count;

	for (size_t i = 0; i < BATCH; i++)
		datagrams[i].bytes = intake.buffers + i * BUFFER_SIZE;
	count = socket_receive(envelopes, datagrams, most);
	for (unsigned int i = 0; i < count; i++)
		arrival_take(&envelopes[i], &datagrams[i], intake.epoch);
	if (count < most)
		intake.epoch = epoch;
	return count;
}

/* Returns whether there was anything. */
static bool drain(void)
{
	unsigned int count = BATCH, total = 0;

	for (int i = 0; i < BATCHES_PER_TURN && count == BATCH; i++) {
		total += count = take_batch(BATCH);
		receiver_pay(true);
	}
	return total;
}

static void serve(struct watch *watch)
{
	drain();
}

static void begin_lease(uint64_t now)
{
	agent_unwatch(&intake.watch);
	store_relaxed(&intake.is_leased, true);
	timer_start(&intake.timer, now + LEASE);
}

/* If the agent cannot have the socket back, the timer goes on reading it. */
static void end_lease(void)
{
	receiver_pay(true);
	store_relaxed(&intake.streak, 0);
	if (intake.is_leased && !agent_watch(&intake.watch))
		store_relaxed(&intake.is_leased, false);
}

static void review_lease(struct timer *timer)
{
	uint64_t now = monotonic_ns(), last_active = load_relaxed(&intake.last_active);
	bool had_packets;

	if (!intake.is_leased)
		return;
	had_packets = drain();
	if (now < last_active + ABSENCE) {
		intake.penalty /= 2;
	} else {
		if (had_packets && last_active) {
			intake.next_lease = now + intake.penalty;
			intake.penalty = min_u64(4 * intake.penalty + LEASE, LONGEST_PENALTY);
		}
		end_lease();
	}
	if (intake.is_leased)
		timer_start(timer, now + LEASE);
}

void intake_poll(const struct cq *cq)
{
	uint32_t producer = load_relaxed(&cq->shared->producer);
	bool has_completed = false;
	int saved_errno = errno;
	uint64_t now;

	/* The holder may be an agent that waits for this core, and nothing arrives until it has it.
	 */
	if (!device_trylock()) {
		if (agent_is_working())
			sched_yield();
		return;
	}
	receiver_pay(true);
	for (int i = 0; i < BATCHES_PER_TURN && !has_completed; i++) {
		/* To ask for more than has come takes time, while the program waits. */
		unsigned int count = take_batch(intake.busy_polls < STREAM ? 1 : BATCH);

		intake.busy_polls = count ? intake.busy_polls + 1 : 0;
		if (!count)
			break;
		has_completed = producer != load_relaxed(&cq->shared->producer);
		receiver_pay(!has_completed || !intake.is_leased);
	}
	now = monotonic_ns();
	intake_note_activity(now);
	if (!intake.is_leased && now >= intake.next_lease &&
	    __atomic_add_fetch(&intake.streak, 1, __ATOMIC_RELAXED) >= STREAK_FOR_LEASE)
		begin_lease(now);
	device_unlock();
	errno = saved_errno;
}

void intake_note_activity(uint64_t now)
{
	if (!agent_is_calling())
		store_relaxed(&intake.last_active, now);
}

void intake_end_lease(void)
{
	if (!intake.buffers)
		return;
	store_relaxed(&intake.streak, 0);
	if (!load_relaxed(&intake.is_leased))
		return;
	if (device_trylock()) {
		end_lease();
		device_unlock();
	} else {
		store_relaxed(&intake.last_active, 0);
		timer_start(&intake.timer, 0);
	}
}

int intake_open(void)
{
	intake.buffers = calloc(BATCH, BUFFER_SIZE);
	intake.watch = (struct watch){ socket_fd(), serve };
	intake.timer.expired = review_lease;
	return intake.buffers ? agent_watch(&intake.watch) : ENOMEM;
}

void intake_close(void)
{
	free(intake.buffers);
	intake = (typeof(intake)){};
}
