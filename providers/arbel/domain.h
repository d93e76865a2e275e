/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Thread and parent domains, which the device knows nothing of. */
#ifndef ARBEL_DOMAIN_H
#define ARBEL_DOMAIN_H

#include <infiniband/arbeldv.h>

#include "providers/arbel/pd.h"

struct ibv_td *arbel_alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr);
int arbel_dealloc_td(struct ibv_td *td);
struct ibv_pd *arbel_alloc_parent_domain(struct ibv_context *context,
					 struct ibv_parent_domain_init_attr *attr);
/* One that nothing uses any more. */
void arbel_free_parent_domain(struct arbel_pd *parent);

/* Whether the program has promised that one thread at a time uses the domain's queues. */
static inline bool arbel_pd_is_single_threaded(struct ibv_pd *pd)
{
	return to_arbel_pd(pd)->parent.td;
}

/* A queue's table of wr_ids, which is all of its memory that is not the device's. */
struct arbel_wr_ids {
	uint64_t *slots;
	uint64_t resource_type; /* if the program's allocator made it; otherwise 0 */
};

int arbel_wr_ids_alloc(struct arbel_wr_ids *ids, struct ibv_pd *pd, enum arbeldv_resource_type type,
		       size_t count);
/* Their address, if the device has asked for it; otherwise 0. */
uint64_t arbel_wr_ids_for_device(const struct arbel_wr_ids *ids, struct ibv_pd *pd);
void arbel_wr_ids_free(struct arbel_wr_ids *ids, struct ibv_pd *pd);

#endif
