/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* On-demand regions: advice, and the program's own handling of page faults. */
#ifndef ARBEL_PAGING_H
#define ARBEL_PAGING_H

#include <infiniband/verbs.h>

int arbel_advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
		    struct ibv_sge *sges, uint32_t count);

#endif
