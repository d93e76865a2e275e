/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The thread that acts when no caller is there to: it takes connections, completions that
 * nobody awaits, and ticks. It starts with the first export or import.
 *
 * One parked thread at a time, the listener, sleeps on the completion channels too. It is
 * woken in preference to the service, so a peer's update reaches it in one hop.
 */
#ifndef LIBRDMACM_EXT_SERVICE_SERVICE_H
#define LIBRDMACM_EXT_SERVICE_SERVICE_H

#include "librdmacm-ext/base/lock.h"

struct rdma_event_channel;

/* Guards exports, listeners, and which exports and guests each has. */
extern HIDDEN struct lock service_lock;

/* Calls up to link/. Each is made with no lock held. */
struct service_ops {
	void (*cm_event)(void); /* the rdma_cm channel is readable */
	void (*tick)(void); /* see service_expect_tick() */
	void (*exit)(int status); /* the process is exiting */
};

/* Does nothing if it is running. The caller holds the service lock. */
int service_start(const struct service_ops *ops);
/* Starts it, and gives the library's one rdma_cm channel. The caller holds the service lock. */
int service_open_cm(const struct service_ops *ops, struct rdma_event_channel **channel);

/* The domain is served while the descriptor is readable, or else once for each write to it. */
int service_watch(int fd, bool by_edge, uint64_t domain);
void service_unwatch(int fd);

/* Asks for a tick, in a second at the most. */
void service_expect_tick(void);

#endif
