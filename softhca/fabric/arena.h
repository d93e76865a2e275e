/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Allocates rings and records in this process's segment. Callers hold the device lock. */
#ifndef SOFTHCA_FABRIC_ARENA_H
#define SOFTHCA_FABRIC_ARENA_H

#include "softhca/fabric/segment.h"

/* Makes the segment and opens `map` on it. Returns 0 or an errno. */
int arena_open(struct segment_map *map);
void arena_close(bool keep_blank);

/* The offset of `size` zeroed bytes that take no memory until touched, or 0. */
uint64_t arena_alloc(size_t size);

/* No peer may still be using it. Ignores 0 and private places. */
void arena_free(uint64_t offset, size_t size);

/* A memfd of that size, or -1 with errno set. Never raises SIGXFSZ. */
int sparse_file_create(const char *name, uint64_t size);
void sparse_file_punch(int fd, uint64_t offset, uint64_t size);

#endif
