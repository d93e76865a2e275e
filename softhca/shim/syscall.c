// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * syscall(). UCX, Open MPI and libfabric watch memory by overwriting the code of
 * the first mmap(), munmap(), mremap() and madvise() that they find, which are
 * ours. They then make the call through here. So do programs that are older than
 * libc's close_range().
 */
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "softhca/memory/hooks.h"
#include "softhca/shim/interpose.h"
#include "softhca/shim/io.h"
#include "softhca/shim/private.h"
#include "softhca/shim/table.h"

/* Like libc, this takes six words, whatever the call. */
INTERPOSE(long, syscall, long number, long a, long b, long c, long d, long e, long f)
{
	switch (number) {
	case SYS_mmap:
		if (!(d & MAP_ANONYMOUS) && table_has((int)e))
			return (long)io_map((int)e, b, (int)c, (int)d, f);
		break;
	case SYS_munmap:
		if (host_rings_before_munmap(u64_to_ptr(a), b))
			return 0;
		break;
	case SYS_madvise:
		c = adoption_before_madvise(u64_to_ptr(a), b, (int)c);
		break;
	case SYS_mremap:
		adoption_before_mremap(u64_to_ptr(a), b);
		break;
	case SYS_close:
		if (private_has((int)a))
			return libc_result(-EBADF);
		table_remove(a, a);
		break;
	case SYS_close_range:
		return close_range(a, b, (int)c);
	}
	return NEXT(syscall)(number, a, b, c, d, e, f);
}

/* The linker's --wrap sends the model's own syscall() here, as it must not be called back. */
long bare_syscall(long number, long a, long b, long c, long d, long e,
		  long f) __asm__("__wrap_syscall");

long bare_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	if (number == SYS_close)
		private_forget((int)a);
	return NEXT(syscall)(number, a, b, c, d, e, f);
}
