/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Reading an eventfd whose O_NONBLOCK flag is the program's to set. */
#ifndef SOFTHCA_BASE_EVENTFD_H
#define SOFTHCA_BASE_EVENTFD_H

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/uio.h>

/* Returns what a read gives, or 0 if that would block. */
static inline eventfd_t eventfd_take(int fd)
{
	eventfd_t count = 0;

	/* Emulators and filters refuse the flag. A reader could then get in before us. */
	if (preadv2(fd, &(struct iovec){ &count, sizeof(count) }, 1, -1, RWF_NOWAIT) < 0 &&
	    errno != EAGAIN && poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 0) > 0)
		eventfd_read(fd, &count);
	return count;
}

#endif
