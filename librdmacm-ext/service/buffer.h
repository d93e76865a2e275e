/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The MRs through which a device reaches the data of a copy. */
#ifndef LIBRDMACM_EXT_SERVICE_BUFFER_H
#define LIBRDMACM_EXT_SERVICE_BUFFER_H

#include <infiniband/verbs.h>

#include "librdmacm-ext/event/operation.h"

/* Sets the operation's MR if its data lies in a buffer of rdma_sync_register(). */
bool buffer_lend(struct operation *operation, struct ibv_pd *pd);
/* Registers the data for this operation alone. */
int buffer_improvise(struct operation *operation, struct ibv_pd *pd);
/* Undoes either. */
void buffer_return(struct operation *operation);

/* Deregisters every buffer from a PD that no link uses. */
void buffers_leave(const struct ibv_pd *pd);

#endif
