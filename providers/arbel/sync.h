/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Sync events: 64-bit counters that complete on a CQ when they meet a condition. */
#ifndef ARBEL_SYNC_H
#define ARBEL_SYNC_H

#include <infiniband/arbeldv.h>

/* For a completion counter, which owns it. It has no PD or R_Key, and no CQ until it is bound. */
int arbel_create_keyless_sync(struct ibv_context *context, struct arbeldv_sync **result);
int arbel_bind_sync(struct arbeldv_sync *sync, struct ibv_cq *cq);
int arbel_destroy_sync(struct arbeldv_sync *sync);

uint32_t arbel_sync_handle(const struct arbeldv_sync *sync);

#endif
