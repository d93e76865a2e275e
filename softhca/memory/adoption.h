/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Adoption makes the program's own pages mappable by its peers: they move into
 * one sparse memfd, each at the offset that equals its address, for as long as
 * any region covers them. Callers hold the device lock.
 */
#ifndef SOFTHCA_MEMORY_ADOPTION_H
#define SOFTHCA_MEMORY_ADOPTION_H

#include "softhca/fabric/segment.h"

/* Peers map the file in windows of this size. */
#define WINDOW_SHIFT 26
#define WINDOW_SIZE (UINT64_C(1) << WINDOW_SHIFT)

/* Returns the file, which stays ours; or -1, and then nothing is adopted. */
int adoption_open(struct segment *segment);
void adoption_close(void);

/*
 * Takes a reference on the pages of [*start, *end) that are or can be adopted,
 * and stores their bounds: equal, if there are none. No other thread writes to `fresh` pages.
 */
enum adoption_refusal adoption_acquire(uint64_t *start, uint64_t *end, bool fresh);
/* No peer may still be using the range through this reference. */
void adoption_release(uint64_t start, uint64_t end);

/* Whether the range may hold pages that are, or once were, adopted. Needs no lock. */
bool adoption_may_overlap(uint64_t start, uint64_t end);

/* Joins a range that adoption has cut up into one anonymous mapping. Nobody may be using it. */
void adoption_rejoin(uint64_t start, uint64_t end);

/* A child must not share the pages, so it is handed a copy made before the fork. */
void adoption_before_fork(void);
void adoption_after_fork(bool in_child);

#endif
