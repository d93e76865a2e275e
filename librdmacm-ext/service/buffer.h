/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Local MRs for the data of RDMA READs and WRITEs. */
#ifndef LIBRDMACM_EXT_SERVICE_BUFFER_H
#define LIBRDMACM_EXT_SERVICE_BUFFER_H

#include <infiniband/verbs.h>

#include "librdmacm-ext/event/operation.h"

/* Sets the operation's MR if its data lies in a buffer of rdma_sync_register(). */
bool buffer_get_mr(struct operation *operation, struct ibv_pd *pd);
/* Registers the data for this operation alone. */
int buffer_reg_mr(struct operation *operation, struct ibv_pd *pd);
/* Releases the MR from buffer_get_mr() or buffer_reg_mr(). */
void buffer_put_mr(struct operation *operation);

/* Deregisters every buffer from a PD that no link uses. */
void buffers_deregister(const struct ibv_pd *pd);

#endif
