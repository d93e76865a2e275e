/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Address handles: an address vector that each UD send copies into its WQE. */
#ifndef ARBEL_AH_H
#define ARBEL_AH_H

#include <infiniband/verbs.h>
#include <rdma/arbel-wqe.h>

#include "util/util.h"

struct arbel_ah {
	struct ibv_ah ibv;
	struct arbel_av av;
};

static inline struct arbel_ah *to_arbel_ah(struct ibv_ah *ah)
{
	return container_of(ah, struct arbel_ah, ibv);
}

struct ibv_ah *arbel_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr);
int arbel_destroy_ah(struct ibv_ah *ah);

#endif
