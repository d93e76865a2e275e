/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What Arbel uses and glibc 2.28 lacks. The bundle's build puts this before every file. */
#ifndef BUNDLE_OLD_GLIBC_H
#define BUNDLE_OLD_GLIBC_H

#include <linux/close_range.h>
#include <linux/mman.h>
#include <pthread.h>
#include <signal.h>

/* The kernel's headers have these, but clash with libc's. */
#define IPV6_MULTICAST_ALL 29
#define UDP_SEGMENT 103
#define UDP_GRO 104

/* The shim defines it. */
int close_range(unsigned int first, unsigned int last, int flags);

/* The build lists the names that the system's headers have. */
static inline const char *strerrorname_np(int error)
{
	static const char *const names[] = {
#include "errno-names.def"
	};

	return (size_t)error < sizeof(names) / sizeof(*names) ? names[error] : NULL;
}

static inline const char *sigabbrev_np(int number)
{
	static const char *const names[] = {
#include "signal-names.def"
	};

	return (size_t)number < sizeof(names) / sizeof(*names) ? names[number] : NULL;
}

/* A change of the date during a wait changes its length, as it did for every program then. */
static inline int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
					 clockid_t clock, const struct timespec *until)
{
	const long long second = 1000000000;
	struct timespec now, date;
	long long end;

	clock_gettime(clock, &now);
	clock_gettime(CLOCK_REALTIME, &date);
	end = date.tv_nsec + until->tv_nsec - now.tv_nsec + second;
	date.tv_sec += until->tv_sec - now.tv_sec + end / second - 1;
	date.tv_nsec = end % second;
	return pthread_cond_timedwait(condition, mutex, &date);
}

#endif
