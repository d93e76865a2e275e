// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/wire/congestion.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "softhca/wire/socket.h"

#define INITIAL_WINDOW 32
/* Enough that a packet behind a lost one usually tells of it. */
#define LEAST_WINDOW 16
#define GREATEST_WINDOW 256
/* After a timeout the peer may only be slow, and should not come back to a heap of copies. */
#define PROBE_WINDOW 4
/* Worth waiting for, since a turn costs a system call and an acknowledgement whatever its size. */
#define FULL_TURN 16

/* Each timeout that is set wakes the agent, so it is short only while packets are being lost. */
#define CALM_TIMEOUT (8 * NSEC_PER_MSEC)
#define LOSSY_TIMEOUT (50 * NSEC_PER_USEC)
#define LOSS_MEMORY (100 * NSEC_PER_MSEC)
#define LONGEST_TIMEOUT (256 * NSEC_PER_MSEC)
#define MAX_DOUBLINGS 12

struct congestion {
	struct in6_addr destination;
	LIST_ENTRY(congestion) link; /* under the device lock */

	pthread_mutex_t mutex; /* for the rest */
	uint32_t users;
	uint32_t window, threshold;
	uint32_t credit; /* towards the next packet, once past the threshold */
	uint32_t charged; /* the sum over the shares */
	TAILQ_HEAD(, share) queue;
	bool is_held; /* congestion_run_queue() is to come */

	uint32_t answers, reductions;
	bool is_silent; /* a QP has timed out, and none has been answered since that one sent */
	uint64_t round_trip, deviation;
	uint64_t last_loss;
	unsigned int doublings; /* that a QP has needed since the last measurement */
};

static LIST_HEAD(, congestion) congestions = LIST_HEAD_INITIALIZER(congestions);

static struct congestion *find_or_create(const struct in6_addr *destination)
{
	struct congestion *congestion;

	LIST_FOREACH(congestion, &congestions, link)
		if (IN6_ARE_ADDR_EQUAL(&congestion->destination, destination))
			return congestion;
	congestion = malloc(sizeof(*congestion));
	if (!congestion)
		return NULL;
	*congestion = (struct congestion){ .destination = *destination,
					   .mutex = PTHREAD_MUTEX_INITIALIZER,
					   .window = INITIAL_WINDOW,
					   .threshold = GREATEST_WINDOW };
	TAILQ_INIT(&congestion->queue);
	LIST_INSERT_HEAD(&congestions, congestion, link);
	return congestion;
}

int congestion_join(struct share *share, struct requester *requester,
		    const struct in6_addr *destination)
{
	struct congestion *congestion = find_or_create(destination);

	if (!congestion)
		return ENOMEM;
	pthread_mutex_lock(&congestion->mutex);
	congestion->users++;
	pthread_mutex_unlock(&congestion->mutex);
	congestion_leave(share);
	*share = (struct share){ .congestion = congestion,
				 .requester = requester,
				 .limit = GREATEST_WINDOW };
	return 0;
}

void congestion_leave(struct share *share)
{
	struct congestion *congestion = share->congestion;
	uint32_t users;

	if (!congestion)
		return;
	congestion_settle(share, 0);
	share->congestion = NULL;
	pthread_mutex_lock(&congestion->mutex);
	users = --congestion->users;
	pthread_mutex_unlock(&congestion->mutex);
	if (users)
		return;
	LIST_REMOVE(congestion, link);
	free(congestion);
}

void congestion_forget(void)
{
	for (struct congestion *congestion = LIST_FIRST(&congestions), *next; congestion;
	     congestion = next) {
		next = LIST_NEXT(congestion, link);
		free(congestion);
	}
	LIST_INIT(&congestions);
}

static bool is_lossy(const struct congestion *congestion, uint64_t now)
{
	return congestion->round_trip && congestion->last_loss &&
	       now < congestion->last_loss + LOSS_MEMORY;
}

/* The peer does not say how large its socket is, so ours stands for it. */
static void grow(struct congestion *congestion, uint32_t packets, uint32_t mtu)
{
	uint32_t greatest = min_u64(max_u64(socket_capacity(mtu), LEAST_WINDOW), GREATEST_WINDOW);

	if (congestion->window < congestion->threshold) {
		congestion->window = min_u64(congestion->window + packets, congestion->threshold);
	} else if ((congestion->credit += packets) >= congestion->window) {
		congestion->credit = 0;
		congestion->window++;
	}
	congestion->window = min_u64(congestion->window, greatest);
}

/* Once for all the QPs whose packets were in flight together. */
static void reduce(struct share *share, uint32_t window)
{
	struct congestion *congestion = share->congestion;

	if (share->reductions != congestion->reductions)
		return;
	congestion->reductions++;
	congestion->window = congestion->threshold = max_u64(window, LEAST_WINDOW);
}

static void note_answer(struct share *share)
{
	share->answers = ++share->congestion->answers;
	share->congestion->is_silent = false;
	share->is_probing = false;
}

/*
 * A packet that was sent twice cannot be timed, so a slow path keeps its doublings until one
 * is. A QP that is alone on a lossy path has only been unlucky.
 */
static void hand_over_doublings(struct share *share)
{
	struct congestion *congestion = share->congestion;

	if (congestion->users > 1 || !is_lossy(congestion, monotonic_ns()))
		congestion->doublings = max_u64(congestion->doublings, share->doublings);
	else
		congestion->doublings = 0;
	share->doublings = 0;
}

/* Takes the lock, and applies the acknowledgements that have come since it was last taken. */
static struct congestion *lock_window(struct share *share)
{
	struct congestion *congestion = share->congestion;

	pthread_mutex_lock(&congestion->mutex);
	if (!share->acked)
		return congestion;
	note_answer(share);
	if (share->doublings)
		hand_over_doublings(share);
	if (!TAILQ_EMPTY(&congestion->queue))
		grow(congestion, share->acked, mtu_bytes(share->requester->base.mtu));
	share->limit = min_u64(share->limit + share->acked, GREATEST_WINDOW);
	share->acked = 0;
	return congestion;
}

/*
 * In a silence each QP gets one packet, even if that asks for a read. So a long queue soon learns
 * which of its peers are there, and floods none that is only slow.
 */
static void charge(struct share *share, uint32_t in_flight)
{
	struct congestion *congestion = share->congestion;

	congestion->charged -= share->charge;
	share->charge = share->is_probing ? 0 : congestion->is_silent ? !!in_flight : in_flight;
	congestion->charged += share->charge;
}

static uint32_t room_of(const struct congestion *congestion)
{
	uint32_t window = congestion->is_silent ? LEAST_WINDOW : congestion->window;

	return window - min_u64(congestion->charged, window);
}

static bool has_room(const struct congestion *congestion, uint32_t packets)
{
	return !congestion->charged || room_of(congestion) >= (congestion->is_silent ? 1 : packets);
}

/* The first in the queue, if its turn has come. */
static struct share *next_to_run(const struct congestion *congestion)
{
	struct share *first = TAILQ_FIRST(&congestion->queue);

	return first && has_room(congestion, first->awaited) ? first : NULL;
}

static uint32_t own_limit(const struct share *share)
{
	const struct congestion *congestion = share->congestion;

	if (share->is_probing)
		return PROBE_WINDOW / congestion->users ?: 1;
	return congestion->is_silent ? 1 : share->limit;
}

static uint32_t claim(struct share *share, uint32_t in_flight, uint32_t packets, bool indivisible)
{
	struct congestion *congestion = share->congestion;
	const struct share *first = TAILQ_FIRST(&congestion->queue);
	uint32_t limit = own_limit(share), least = packets;

	if (in_flight && in_flight + (indivisible ? packets : 1) > limit)
		return 0;
	if (!indivisible) {
		packets = min_u64(packets, limit - in_flight);
		least = min_u64(packets, min_u64(FULL_TURN, congestion->window / 2));
	}
	if (share->is_probing)
		return packets;
	if ((first && first != share) || !has_room(congestion, least)) {
		share->wanted = least;
		return 0;
	}
	share->has_claimed = true;
	share->answers = congestion->answers;
	share->reductions = congestion->reductions;
	return indivisible ? packets : min_u64(packets, room_of(congestion));
}

uint32_t congestion_claim(struct share *share, uint32_t in_flight, uint32_t packets,
			  bool indivisible)
{
	struct congestion *congestion = lock_window(share);

	share->wanted = 0;
	charge(share, in_flight);
	packets = claim(share, in_flight, packets, indivisible);
	charge(share, in_flight + packets);
	pthread_mutex_unlock(&congestion->mutex);
	return packets;
}

void congestion_settle(struct share *share, uint32_t in_flight)
{
	struct congestion *congestion = lock_window(share);
	struct share *next;

	charge(share, in_flight);
	if (share->awaited && (share->has_claimed || !share->wanted)) {
		TAILQ_REMOVE(&congestion->queue, share, link);
		share->awaited = 0;
	}
	if (share->wanted && !share->awaited)
		TAILQ_INSERT_TAIL(&congestion->queue, share, link);
	share->awaited = share->wanted;
	share->wanted = 0;
	share->has_claimed = false;
	next = next_to_run(congestion);
	if (next && !congestion->is_held)
		timer_start(&next->requester->timer, 0);
	pthread_mutex_unlock(&congestion->mutex);
}

void congestion_hold_queue(struct congestion *congestion)
{
	pthread_mutex_lock(&congestion->mutex);
	congestion->is_held = true;
	pthread_mutex_unlock(&congestion->mutex);
}

/* Each QP takes room or leaves the queue, and the device lock keeps it alive. */
void congestion_run_queue(struct congestion *congestion)
{
	for (;;) {
		struct share *next;

		pthread_mutex_lock(&congestion->mutex);
		next = next_to_run(congestion);
		congestion->is_held = next;
		pthread_mutex_unlock(&congestion->mutex);
		if (!next)
			return;
		requester_resume(next->requester);
	}
}

void congestion_acknowledged(struct share *share, uint32_t packets)
{
	share->acked += packets;
}

/* RFC 6298 */
void congestion_measured(struct share *share, uint64_t round_trip)
{
	struct congestion *congestion = lock_window(share);
	uint64_t mean = congestion->round_trip ?: round_trip;
	uint64_t error = max_u64(mean, round_trip) - min_u64(mean, round_trip);

	congestion->doublings = share->doublings = 0;
	congestion->deviation =
		congestion->round_trip ? (3 * congestion->deviation + error) / 4 : round_trip / 2;
	congestion->round_trip = (7 * mean + round_trip) / 8;
	pthread_mutex_unlock(&congestion->mutex);
}

void congestion_lost(struct share *share, uint64_t now)
{
	struct congestion *congestion = lock_window(share);

	note_answer(share);
	reduce(share, congestion->window / 2);
	congestion->last_loss = now;
	share->limit = max_u64(share->limit, LEAST_WINDOW);
	pthread_mutex_unlock(&congestion->mutex);
}

void congestion_timed_out(struct share *share)
{
	struct congestion *congestion = lock_window(share);

	if (!share->is_probing) {
		reduce(share, congestion->window - congestion->window / 4);
		congestion->is_silent |= share->answers == congestion->answers;
	}
	share->doublings =
		min_u64(max_u64(share->doublings, congestion->doublings) + 1, MAX_DOUBLINGS);
	share->is_probing = true;
	share->limit = PROBE_WINDOW;
	pthread_mutex_unlock(&congestion->mutex);
}

void congestion_refused(struct share *share)
{
	struct congestion *congestion = lock_window(share);

	note_answer(share);
	congestion->doublings = share->doublings = 0;
	share->limit = PROBE_WINDOW;
	pthread_mutex_unlock(&congestion->mutex);
}

uint64_t congestion_timeout(struct share *share, uint64_t now)
{
	struct congestion *congestion = lock_window(share);
	bool is_short = is_lossy(congestion, now) && (share->is_probing || !congestion->is_silent);
	uint64_t base = congestion->round_trip + 4 * congestion->deviation +
			(is_short ? LOSSY_TIMEOUT : CALM_TIMEOUT);
	unsigned int doublings = max_u64(share->doublings, congestion->doublings);

	pthread_mutex_unlock(&congestion->mutex);
	return min_u64(base << doublings, max_u64(base, LONGEST_TIMEOUT));
}
