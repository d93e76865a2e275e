/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Takes a link's own QP to RTS. The caller holds the link's lock. */
#ifndef LIBRDMACM_EXT_LINK_QP_H
#define LIBRDMACM_EXT_LINK_QP_H

#include "librdmacm-ext/link/link.h"

#define MAX_RETRIES 7 /* as rnr_retry, this means for ever */

/* Uses the attributes that the link's rdma_cm ID has negotiated. */
int qp_connect(struct link *link);
/* A loopback connection, on the port and path that `model` uses. */
int qp_connect_to_itself(struct link *link, struct ibv_qp *model);

#endif
