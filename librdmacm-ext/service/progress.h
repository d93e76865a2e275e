/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The callbacks with which blocked calls poll a program's own QP. */
#ifndef LIBRDMACM_EXT_SERVICE_PROGRESS_H
#define LIBRDMACM_EXT_SERVICE_PROGRESS_H

#include "librdmacm-ext/event/parker.h"

#define EVERY_EVENT UINT64_MAX

struct hook *progress_add(rdma_sync_t event, const struct rdma_sync_link_attr *attr);
void progress_remove(struct hook *hook);

bool progress_is_needed(rdma_sync_t event);
/* Calls the next of the event's callbacks; false if it has none. The caller holds no lock. */
bool progress_make(rdma_sync_t event);
/* As room_wait(), but calls a callback in place of sleeping if the event has one. */
bool progress_wait(rdma_sync_t event, struct room *room, struct lock *lock, uint64_t deadline);

#endif
