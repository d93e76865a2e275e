/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The importer's end of a link, whose handle the program uses as an event's. */
#ifndef LIBRDMACM_EXT_IMPORT_IMPORTER_H
#define LIBRDMACM_EXT_IMPORT_IMPORTER_H

#include "librdmacm-ext/event/operation.h"

/* The imported case of the public call, or of the call in dispatch.h, with the same name. */
int importer_destroy(rdma_sync_t handle);
int importer_query(rdma_sync_t handle, struct rdma_sync_info *info);
int importer_perform(rdma_sync_t handle, struct operation *operation);
int importer_flush(rdma_sync_t handle);
int importer_join(struct waiter *waiter);
bool importer_leave(struct waiter *waiter);
/* EAGAIN if it would have to wait. */
int importer_post_add(rdma_sync_t handle, uint64_t amount);

#endif
