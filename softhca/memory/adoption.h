/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Adoption makes the program's own pages mappable by its peers: they move into one sparse memfd,
 * each at the offset that equals its address. It is done, and undone, only while nothing else
 * can be using them (see process.h); otherwise pages stay where they are.
 *
 * Callers hold the device lock, which the agent is given between the steps of a move.
 */
#ifndef SOFTHCA_MEMORY_ADOPTION_H
#define SOFTHCA_MEMORY_ADOPTION_H

#include "softhca/layout/segment.h"

/* Peers map the file in chunks of this size. */
#define MAP_CHUNK_SHIFT 26
#define MAP_CHUNK_SIZE (UINT64_C(1) << MAP_CHUNK_SHIFT)

struct extent;
struct mr;

/* Returns the file, which stays ours; or -1, and then nothing is adopted. */
int adoption_open(void);
/* The file stays open for as long as pages lie in it. */
void adoption_close(void);

/* Adopts what it can of an open region, and lets peers map that. `fresh` is ARBEL_MR_FRESH. */
enum unmapped_reason adoption_acquire(struct mr *mr, bool fresh);
/* Gives back the pages of the range that no region has mapped. */
void adoption_release(uint64_t start, uint64_t end);

/* These need no lock. */
int adoption_file(void);
bool adoption_find(uint64_t start, uint64_t end, struct extent *extent);
/* Catches up with what has been unmapped or protected, heard of or not. False if we cannot. */
bool adoption_verify(uint64_t start, uint64_t end);

#endif
