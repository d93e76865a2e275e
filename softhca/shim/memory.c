// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/shim/memory.h"

#include <stdarg.h>

#include "softhca/memory/hooks.h"
#include "softhca/shim/interpose.h"
#include "softhca/shim/io.h"
#include "softhca/shim/table.h"

static void end_change(const bool *held)
{
	if (*held)
		paging_after_change();
}

/* Keeps on-demand regions off the range, if it is to change, until the function returns. */
#define HOLD_RANGE(name, changes, address, length)                     \
	__attribute__((cleanup(end_change), unused)) const bool name = \
		(changes) && paging_before_change(address, length)

void *memory_map(__typeof__(mmap) *call, void *address, size_t length, int protection, int flags,
		 int fd, off_t offset)
{
	if (unlikely(!(flags & MAP_ANONYMOUS) && table_has(fd)))
		return io_map(fd, length, protection, flags, offset);
	if (flags & MAP_FIXED)
		check_before_unmap(address, length);

	HOLD_RANGE(held, flags & MAP_FIXED, address, length);
	return call(address, length, protection, flags, fd, offset);
}

int memory_unmap(__typeof__(munmap) *call, void *address, size_t length)
{
	if (host_rings_before_munmap(address, length))
		return 0;
	check_before_unmap(address, length);

	HOLD_RANGE(held, true, address, length);
	return call(address, length);
}

int memory_protect(__typeof__(mprotect) *call, void *address, size_t length, int protection)
{
	HOLD_RANGE(held, true, address, length);
	return call(address, length, protection);
}

int memory_advise(__typeof__(madvise) *call, void *address, size_t length, int advice)
{
	HOLD_RANGE(held, advice == MADV_DONTNEED || advice == MADV_FREE || advice == MADV_REMOVE,
		   address, length);
	return call(address, length, adoption_before_madvise(address, length, advice));
}

void *memory_remap(__typeof__(mremap) *call, void *address, size_t old_length, size_t new_length,
		   int flags, void *new_address)
{
	/* First, as it takes the device lock, whose holder may be waiting for a held range. */
	adoption_before_mremap(address, old_length);

	HOLD_RANGE(old_held, true, address, old_length);
	HOLD_RANGE(new_held, flags & MREMAP_FIXED, new_address, new_length);
	return call(address, old_length, new_length, flags, new_address);
}

#define INTERPOSE_MMAP(name)                                                                     \
	INTERPOSE(void *, name, void *address, size_t length, int protection, int flags, int fd, \
		  off_t offset)                                                                  \
	{                                                                                        \
		return memory_map(NEXT(name), address, length, protection, flags, fd, offset);   \
	}

INTERPOSE_MMAP(mmap)
INTERPOSE_MMAP(mmap64)

INTERPOSE(int, munmap, void *address, size_t length)
{
	return memory_unmap(NEXT(munmap), address, length);
}

INTERPOSE(int, mprotect, void *address, size_t length, int protection)
{
	return memory_protect(NEXT(mprotect), address, length, protection);
}

INTERPOSE(int, madvise, void *address, size_t length, int advice)
{
	return memory_advise(NEXT(madvise), address, length, advice);
}

INTERPOSE(void *, mremap, void *address, size_t old_length, size_t new_length, int flags, ...)
{
	void *new_address = NULL;
	va_list arguments;

	va_start(arguments, flags);
	if (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP))
		new_address = va_arg(arguments, void *);
	va_end(arguments);
	return memory_remap(NEXT(mremap), address, old_length, new_length, flags, new_address);
}
