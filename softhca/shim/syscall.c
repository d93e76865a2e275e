// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * syscall(). UCX, Open MPI and libfabric watch memory by overwriting the code of
 * the first mmap(), munmap(), mremap() and madvise() that they find, which are
 * ours. They then make the call through here. So do programs that are older than
 * libc's close_range().
 */
#include <pthread.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "softhca/shim/interpose.h"
#include "softhca/shim/memory.h"
#include "softhca/shim/private.h"
#include "softhca/shim/table.h"

/* Like libc's, these take six words, whatever the call. */
long bare_syscall(long number, long a, long b, long c, long d, long e,
		  long f) __asm__("__wrap_syscall");

static void *bare_mmap(void *address, size_t length, int protection, int flags, int fd,
		       off_t offset)
{
	return u64_to_ptr(
		bare_syscall(SYS_mmap, (long)address, length, protection, flags, fd, offset));
}

static int bare_munmap(void *address, size_t length)
{
	return bare_syscall(SYS_munmap, (long)address, length, 0, 0, 0, 0);
}

static int bare_mprotect(void *address, size_t length, int protection)
{
	return bare_syscall(SYS_mprotect, (long)address, length, protection, 0, 0, 0);
}

static int bare_madvise(void *address, size_t length, int advice)
{
	return bare_syscall(SYS_madvise, (long)address, length, advice, 0, 0, 0);
}

static void *bare_mremap(void *address, size_t old_length, size_t new_length, int flags, ...)
{
	va_list arguments;
	void *new_address;

	va_start(arguments, flags);
	new_address = va_arg(arguments, void *);
	va_end(arguments);
	return u64_to_ptr(bare_syscall(SYS_mremap, (long)address, old_length, new_length, flags,
				       (long)new_address, 0));
}

INTERPOSE(long, syscall, long number, long a, long b, long c, long d, long e, long f)
{
	switch (number) {
	case SYS_mmap:
		return (long)memory_map(bare_mmap, u64_to_ptr(a), b, c, d, e, f);
	case SYS_munmap:
		return memory_unmap(bare_munmap, u64_to_ptr(a), b);
	case SYS_mprotect:
		return memory_protect(bare_mprotect, u64_to_ptr(a), b, c);
	case SYS_madvise:
		return memory_advise(bare_madvise, u64_to_ptr(a), b, c);
	case SYS_mremap:
		return (long)memory_remap(bare_mremap, u64_to_ptr(a), b, c, d, u64_to_ptr(e));
	case SYS_close_range:
		return close_range(a, b, c);
	case SYS_close:
		if (private_has(a))
			return libc_result(-EBADF);
		table_remove(a, a);
		break;
	}
	return NEXT(syscall)(number, a, b, c, d, e, f);
}

/* By name after all: ThreadSanitizer must see it, or takes the number's next use for a race. */
static int close_uncancelled(int fd)
{
	int result, cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	result = close(fd);
	pthread_setcancelstate(cancel_state, NULL);
	return result;
}

/* The linker's --wrap sends the model's own syscall() here, as it must not be called back. */
long bare_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	if (number == SYS_close)
		return close_uncancelled(a);
	return NEXT(syscall)(number, a, b, c, d, e, f);
}
