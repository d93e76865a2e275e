/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Looks into the one request ring that this process has mapped, so that a test knows which way its
 * requests went. The layout is kept out of this header, as its names clash with the harness's.
 */
#ifndef TESTS_RING_PROBE_H
#define TESTS_RING_PROBE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

extern const size_t ring_slots, ring_data_size;

/* Before the rest. The ring must exist. */
void ring_attach(void);

/* Whether the owner says that it polls; and whether the client does. */
bool ring_owner_polls(void);
bool ring_client_polls(void);

/* The slots that are filled, and that nobody has claimed. */
size_t ring_backlog(void);
/* Whether those leave no slot free, or no byte of data. */
bool ring_is_full(void);

/* Slots, by their answers. */
struct tally {
	uint32_t next;
	size_t done, done_bytes;
	size_t withdrawn, not_ready, refused;
	size_t ignored; /* as they followed one that was not done */
};

struct tally tally_start(void);
/* Adds the answers since the last call. It misses those that a later lap has overwritten. */
struct tally *tally_update(struct tally *tally);

/* Changes one in `odds` of the bytes before the data. */
void ring_scribble(unsigned int odds);
/* Marks every slot as filled, whatever it holds. */
void ring_flood(void);

#endif
