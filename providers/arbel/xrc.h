/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* XRC domains, and handles on XRC targets, which have no queues. */
#ifndef ARBEL_XRC_H
#define ARBEL_XRC_H

#include <infiniband/verbs.h>

struct ibv_xrcd *arbel_open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr);
int arbel_close_xrcd(struct ibv_xrcd *xrcd);
struct ibv_qp *arbel_create_target(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);
struct ibv_qp *arbel_open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attr);

#endif
