/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Large mappings of which little is ever touched. mlockall() would give every page of
 * them memory, so they are made and kept unlocked.
 */
#ifndef SOFTHCA_BASE_SPARSE_H
#define SOFTHCA_BASE_SPARSE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Maps part of a file for reading and writing, shared and left out of core dumps. Or NULL. */
void *sparse_map(int fd, uint64_t offset, size_t size);

/* Zeroed private pages that are never freed, for tables sized by the device's limits. Or NULL. */
void *sparse_alloc(size_t size);
bool sparse_is_used(void);
bool sparse_contains(uint64_t address);

#endif
