/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Moving pages between private memory and the adoption file, where each lies at the offset
 * that equals its address. A store during a move would be lost, so callers keep all writers away.
 *
 * The private mapping is not destroyed but moved, empty, to a spare address. When it is moved
 * back it has its flags and its charge, and the kernel joins it to its old neighbours again.
 */
#ifndef SOFTHCA_MEMORY_PAGES_H
#define SOFTHCA_MEMORY_PAGES_H

#include <stdbool.h>
#include <stdint.h>

/* Makes ready to move a private range. Returns the spare address, or 0. */
uint64_t pages_prepare(uint64_t start, uint64_t end);

/* These change nothing if they fail. `spare` is the spare address of `start`. */
bool pages_share(int file, uint64_t start, uint64_t end, uint64_t spare);
bool pages_unshare(int file, uint64_t start, uint64_t end, uint64_t spare);

/* Has the kernel refuse what would go wrong if it were done to shared pages behind libc's back. */
void pages_safeguard(uint64_t start, uint64_t end);

/* Copies a range of the file into zeroed memory, leaving untouched pages untouched. */
bool pages_copy(int file, uint64_t start, uint64_t end, uint64_t to);

bool pages_move(uint64_t from, uint64_t to, uint64_t size);

#endif
