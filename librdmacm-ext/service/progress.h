/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The `progress` callbacks of rdma_sync_link_attr. Only the program can poll the CQs of its own
 * QP, so a call that waits on one runs the callback instead of sleeping.
 */
#ifndef LIBRDMACM_EXT_SERVICE_PROGRESS_H
#define LIBRDMACM_EXT_SERVICE_PROGRESS_H

#include "librdmacm-ext/event/parker.h"

#define EVERY_EVENT UINT64_MAX

struct hook *progress_add(rdma_sync_t event, const struct rdma_sync_link_attr *attr);
void progress_remove(struct hook *hook);

bool progress_is_needed(rdma_sync_t event);
/* Calls the next of the event's callbacks; false if it has none. The caller holds no lock. */
bool progress_make(rdma_sync_t event);
/* As waitq_wait(), but calls a callback in place of sleeping if the event has one. */
bool progress_wait(rdma_sync_t event, struct waitq *waitq, struct lock *lock, uint64_t deadline);

#endif
