// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "softhca/base/file-table.h"
#include "util/util.h"

/* The kernel's default ceiling. The bitmap costs only the pages that are written. */
#define MAX_DESCRIPTORS (1u << 20)
#define WORD_BITS 64
/* Above the numbers that programs and shells choose for themselves. */
#define HIGH_DESCRIPTOR 512

static _Atomic uint64_t bitmap[MAX_DESCRIPTORS / WORD_BITS];
/* No descriptor from this number up has ever been the model's. */
static atomic_uint bound;

static uint64_t bit_of(unsigned int fd)
{
	return UINT64_C(1) << fd % WORD_BITS;
}

static int move_up(int fd)
{
	struct rlimit limit;
	long high = -1, floor;

	getrlimit(RLIMIT_NOFILE, &limit);
	floor = (long)min_u64(limit.rlim_cur / 2, HIGH_DESCRIPTOR);
	if (fd < floor)
		high = syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, floor);
	if (high < 0)
		return fd;
	/* Changes nothing, but ThreadSanitizer follows this call, and learns what `high` orders. */
	dup3(fd, (int)high, O_CLOEXEC);
	syscall(SYS_close, fd);
	return (int)high;
}

int private_fd(int fd)
{
	int saved_errno = errno;

	if (fd >= 0)
		fd = move_up(fd);
	errno = saved_errno;
	return private_fd_unmoved(fd);
}

int private_fd_unmoved(int fd)
{
	unsigned int old_bound = bound;

	if ((unsigned int)fd >= MAX_DESCRIPTORS)
		return fd;
	while (old_bound <= (unsigned int)fd &&
	       !atomic_compare_exchange_weak(&bound, &old_bound, fd + 1))
		;
	bitmap[fd / WORD_BITS] |= bit_of(fd);
	return fd;
}

static bool is_marked(unsigned int fd)
{
	return fd < bound && (bitmap[fd / WORD_BITS] & bit_of(fd));
}

/* A vfork() child has only copies, which are its own to close. */
bool private_has(int fd)
{
	return is_marked(fd) && !table_is_borrowed();
}

int private_next(unsigned int fd)
{
	for (; fd < bound; fd++)
		if (is_marked(fd))
			return table_is_borrowed() ? -1 : (int)fd;
	return -1;
}

void private_forget(int fd)
{
	if (is_marked(fd))
		bitmap[fd / WORD_BITS] &= ~bit_of(fd);
}
