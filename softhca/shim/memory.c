// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The libc calls that would change pages under the model. */
#include <stdarg.h>
#include <sys/mman.h>

#include "softhca/memory/hooks.h"
#include "softhca/shim/interpose.h"

INTERPOSE(int, madvise, void *address, size_t length, int advice)
{
	return NEXT(madvise)(address, length, adoption_before_madvise(address, length, advice));
}

INTERPOSE(int, munmap, void *address, size_t length)
{
	return host_rings_before_munmap(address, length) ? 0 : NEXT(munmap)(address, length);
}

INTERPOSE(void *, mremap, void *address, size_t old_length, size_t new_length, int flags, ...)
{
	void *new_address = NULL;
	va_list arguments;

	va_start(arguments, flags);
	if (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP))
		new_address = va_arg(arguments, void *);
	va_end(arguments);

	adoption_before_mremap(address, old_length);
	return NEXT(mremap)(address, old_length, new_length, flags, new_address);
}
