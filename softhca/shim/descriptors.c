// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The libc calls that make and close descriptors, which the table must follow. */
#include <fcntl.h>
#include <limits.h>
#include <linux/netlink.h>
#include <pthread.h>
#include <stdarg.h>
#include <sys/socket.h>
#include <unistd.h>

#include "softhca/shim/interpose.h"
#include "softhca/shim/table.h"

/* The slot is emptied first: once the descriptor is closed, any thread may be given its number. */
INTERPOSE(int, close, int fd)
{
	int result, cancel_state;

	if (likely(!table_has(fd)))
		return NEXT(close)(fd);

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	table_remove(fd, fd);
	result = NEXT(close)(fd);
	pthread_setcancelstate(cancel_state, NULL);
	return result;
}

INTERPOSE(int, close_range, unsigned int first, unsigned int last, int flags)
{
	/* Any other flag is either invalid or closes nothing until exec. */
	if (!(flags & ~CLOSE_RANGE_UNSHARE))
		table_remove(first, last);
	return NEXT(close_range)(first, last, flags);
}

INTERPOSE(void, closefrom, int first)
{
	table_remove(first < 0 ? 0 : first, UINT_MAX);
	NEXT(closefrom)(first);
}

/* `copy` is what the real call returned. */
static int follow_duplicate(int fd, int copy)
{
	int error = copy < 0 ? 0 : table_copy(fd, copy);

	if (!error)
		return copy;
	NEXT(close)(copy);
	return (int)libc_result(error);
}

INTERPOSE(int, dup, int fd)
{
	return follow_duplicate(fd, NEXT(dup)(fd));
}

INTERPOSE(int, dup2, int fd, int copy)
{
	return follow_duplicate(fd, NEXT(dup2)(fd, copy));
}

INTERPOSE(int, dup3, int fd, int copy, int flags)
{
	return follow_duplicate(fd, NEXT(dup3)(fd, copy, flags));
}

/* Like libc, this takes the argument as a word, whatever the command. */
#define INTERPOSE_FCNTL(name)                                                \
	INTERPOSE(int, name, int fd, int command, ...)                       \
	{                                                                    \
		va_list arguments;                                           \
		int result;                                                  \
                                                                             \
		va_start(arguments, command);                                \
		result = NEXT(name)(fd, command, va_arg(arguments, void *)); \
		va_end(arguments);                                           \
		if (command == F_DUPFD || command == F_DUPFD_CLOEXEC)        \
			return follow_duplicate(fd, result);                 \
		return result;                                               \
	}

INTERPOSE_FCNTL(fcntl)
INTERPOSE_FCNTL(fcntl64)

/* The kernel's list of devices lacks ours. Without it, libibverbs looks in sysfs. */
INTERPOSE(int, socket, int domain, int type, int protocol)
{
	if (domain == AF_NETLINK && protocol == NETLINK_RDMA)
		return (int)libc_result(-EPROTONOSUPPORT);
	return NEXT(socket)(domain, type, protocol);
}
