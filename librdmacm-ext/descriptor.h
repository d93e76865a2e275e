/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The eventfds of rdma_sync_fd(). Each is signalled by a waiter that requeues itself. */
#ifndef LIBRDMACM_EXT_DESCRIPTOR_H
#define LIBRDMACM_EXT_DESCRIPTOR_H

#include "librdmacm-ext/rdma_sync.h"

/* Does nothing if the event has none. */
void descriptor_close(rdma_sync_t event);

#endif
