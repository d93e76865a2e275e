// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/wire/pace.h"

#include "util/util.h"

#define FIRST_WINDOW 32
/* Enough that a packet behind a lost one usually tells of it. */
#define LEAST_WINDOW 16
#define GREATEST_WINDOW 256
/* After a timeout the peer may only be slow, and should not come back to a heap of copies. */
#define PROBE_WINDOW 4

/* Each timeout that is set wakes the agent, so it is short only while packets are being lost. */
#define CALM_TIMEOUT (8 * NSEC_PER_MSEC)
#define LOSSY_TIMEOUT (50 * NSEC_PER_USEC)
#define LOSS_MEMORY (100 * NSEC_PER_MSEC)
#define LONGEST_TIMEOUT (256 * NSEC_PER_MSEC)
#define MAX_DOUBLINGS 12

void pace_start(struct pace *pace)
{
	*pace = (struct pace){ .window = FIRST_WINDOW, .threshold = GREATEST_WINDOW };
}

static bool is_lossy(const struct pace *pace, uint64_t now)
{
	return pace->round_trip && pace->last_loss && now < pace->last_loss + LOSS_MEMORY;
}

void pace_acknowledged(struct pace *pace, uint32_t packets, bool was_full)
{
	/* A packet that was sent twice cannot be timed, so a slow path keeps its doublings until
	 * one is. */
	if (pace->doublings && is_lossy(pace, monotonic_ns()))
		pace->doublings = 0;
	pace->has_timed_out = false;
	if (!was_full)
		return;
	if (pace->window < pace->threshold) {
		pace->window = min_u64(pace->window + packets, pace->threshold);
	} else if ((pace->credit += packets) >= pace->window) {
		pace->credit = 0;
		pace->window = min_u64(pace->window + 1, GREATEST_WINDOW);
	}
}

/* RFC 6298 */
void pace_measured(struct pace *pace, uint64_t round_trip)
{
	uint64_t mean = pace->round_trip ?: round_trip;
	uint64_t error = max_u64(mean, round_trip) - min_u64(mean, round_trip);

	pace->doublings = 0;
	pace->deviation = pace->round_trip ? (3 * pace->deviation + error) / 4 : round_trip / 2;
	pace->round_trip = (7 * mean + round_trip) / 8;
}

void pace_lost(struct pace *pace, uint64_t now)
{
	pace->window = pace->threshold = max_u64(pace->window / 2, LEAST_WINDOW);
	pace->last_loss = now;
}

void pace_timed_out(struct pace *pace)
{
	if (!pace->has_timed_out)
		pace->threshold = max_u64(pace->window - pace->window / 4, LEAST_WINDOW);
	pace->has_timed_out = true;
	pace->doublings += pace->doublings < MAX_DOUBLINGS;
	pace->window = PROBE_WINDOW;
}

void pace_refused(struct pace *pace)
{
	pace->has_timed_out = false;
	pace->doublings = 0;
	pace->window = PROBE_WINDOW;
}

uint64_t pace_timeout(const struct pace *pace, uint64_t now)
{
	uint64_t base = pace->round_trip + 4 * pace->deviation +
			(is_lossy(pace, now) ? LOSSY_TIMEOUT : CALM_TIMEOUT);

	return min_u64(base << pace->doublings, max_u64(base, LONGEST_TIMEOUT));
}
