/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * How much an RC sender may have in flight, and how long it waits for an answer. RoCE counts
 * on a network that loses nothing, but a socket's buffer overflows: so the window grows while
 * all is well and shrinks on a loss, as TCP's does.
 */
#ifndef SOFTHCA_WIRE_PACE_H
#define SOFTHCA_WIRE_PACE_H

#include <stdbool.h>
#include <stdint.h>

struct pace {
	uint32_t window, threshold; /* in packets */
	uint32_t credit; /* towards the next, once past the threshold */
	uint64_t round_trip, deviation;
	uint64_t last_loss;
	unsigned int doublings; /* of the timeout */
	bool has_timed_out; /* since anything was acknowledged */
};

void pace_start(struct pace *pace);

/* `was_full`: the window is what held the sender back. */
void pace_acknowledged(struct pace *pace, uint32_t packets, bool was_full);
void pace_measured(struct pace *pace, uint64_t round_trip);
void pace_lost(struct pace *pace, uint64_t now);
void pace_timed_out(struct pace *pace);
/* The responder was not ready, and dropped all that followed. */
void pace_refused(struct pace *pace);

uint64_t pace_timeout(const struct pace *pace, uint64_t now);

#endif
