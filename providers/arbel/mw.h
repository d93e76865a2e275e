/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Memory windows. Their work requests are in wqe.h. */
#ifndef ARBEL_MW_H
#define ARBEL_MW_H

#include <infiniband/verbs.h>

struct ibv_mw *arbel_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type);
int arbel_dealloc_mw(struct ibv_mw *mw);
int arbel_bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind);

#endif
