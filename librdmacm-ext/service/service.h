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

/* These two are called under that lock. The second also does the first. */
int service_start(void);
int service_open_cm(struct rdma_event_channel **channel);

/* The domain is served while the descriptor is readable, or else once for each write to it. */
int service_watch(int fd, bool by_edge, uint64_t domain);
void service_unwatch(int fd);

/* Asks for a tick, in a second at the most. */
void service_expect_tick(void);

/* If true, the caller is the listener until it resigns. */
bool service_become_listener(uint64_t timeout_ns);
/* Returns the domain that has events, or 0. */
uint64_t service_listen(uint64_t timeout_ns);
void service_resign(uint64_t domain);
void service_interrupt_listener(void);

#endif
