/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The calls that would change pages under the model, whether they come by name or
 * through syscall(). Each tells the model, and has `call` do the work.
 */
#ifndef SOFTHCA_SHIM_MEMORY_H
#define SOFTHCA_SHIM_MEMORY_H

#include <stdint.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "softhca/memory/hooks.h"

void *memory_map(__typeof__(mmap) *call, void *address, size_t length, int protection, int flags,
		 int fd, off_t offset);
int memory_unmap(__typeof__(munmap) *call, void *address, size_t length);
int memory_protect(__typeof__(mprotect) *call, void *address, size_t length, int protection);
int memory_advise(__typeof__(madvise) *call, void *address, size_t length, int advice);
void *memory_remap(__typeof__(mremap) *call, void *address, size_t old_length, size_t new_length,
		   int flags, void *new_address);
void *memory_attach(__typeof__(shmat) *call, int id, const void *address, int flags);
int memory_detach(__typeof__(shmdt) *call, const void *address);

/* Ends a change that has unmapped its range from `unmapped` on. */
void memory_end_unmapping(const struct change *change, uint64_t unmapped);

/* Around a call that may shorten the heap, which is known only afterwards. */
struct change memory_note_break(void);
void memory_follow_break(const struct change *before);

#endif
