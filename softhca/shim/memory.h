/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The calls that would change pages under the model, whether they come by name or
 * through syscall(). Each tells the model, and has `call` do the work.
 */
#ifndef SOFTHCA_SHIM_MEMORY_H
#define SOFTHCA_SHIM_MEMORY_H

#include <sys/mman.h>

void *memory_map(__typeof__(mmap) *call, void *address, size_t length, int protection, int flags,
		 int fd, off_t offset);
int memory_unmap(__typeof__(munmap) *call, void *address, size_t length);
int memory_protect(__typeof__(mprotect) *call, void *address, size_t length, int protection);
int memory_advise(__typeof__(madvise) *call, void *address, size_t length, int advice);
void *memory_remap(__typeof__(mremap) *call, void *address, size_t old_length, size_t new_length,
		   int flags, void *new_address);

#endif
