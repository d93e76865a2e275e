/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What the model must hear of the program's own memory calls. Each returns at
 * once for a range that the model has no part in.
 */
#ifndef SOFTHCA_MEMORY_HOOKS_H
#define SOFTHCA_MEMORY_HOOKS_H

#include <stdbool.h>
#include <stddef.h>

/* Before madvise(). Returns the advice to pass on. Takes no lock: allocators call it. */
int adoption_before_madvise(void *address, size_t length, int advice);

/* Before mremap(): makes the range ordinary memory again. */
void adoption_before_mremap(void *address, size_t length);

/* Before munmap(). True if the device still reads the page, and will unmap it itself. */
bool host_rings_before_munmap(void *address, size_t length);

/*
 * Around a call that unmaps, replaces, protects or discards a range. If the first
 * gives true, the second must follow the call. They take no lock, and may nest.
 */
bool paging_before_change(void *address, size_t length);
void paging_after_change(void);

/* Before munmap(), or an mmap() that replaces pages: for --check. */
void check_before_unmap(void *address, size_t length);

#endif
