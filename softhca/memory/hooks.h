/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What adoption must hear of the program's own memory calls. Both return at
 * once for a range that was never adopted.
 */
#ifndef SOFTHCA_MEMORY_HOOKS_H
#define SOFTHCA_MEMORY_HOOKS_H

#include <stddef.h>

/* Before madvise(). Returns the advice to pass on. Takes no lock: allocators call it. */
int adoption_before_madvise(void *address, size_t length, int advice);

/* Before mremap(): makes the range ordinary memory again. */
void adoption_before_mremap(void *address, size_t length);

#endif
