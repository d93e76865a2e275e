/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The limits of each --profile. `soft` also has extensions, which `mt25218` lacks. */
#ifndef SOFTHCA_BASE_PROFILE_H
#define SOFTHCA_BASE_PROFILE_H

#include <infiniband/verbs.h>
#include <rdma/arbel-abi.h>
#include <stdint.h>

#include "softhca/base/config.h"

struct profile_limits {
	uint32_t regions; /* entries of the key table, less those of windows */
	uint32_t cq_entries;
	uint8_t mtu; /* enum ibv_mtu */
	uint8_t incoming_reads; /* and atomics, for each QP */
	uint8_t atomics; /* enum ibv_atomic_cap */
};

/* True for --profile mt25218: rings and doorbell records are the program's, and are polled. */
static inline bool profile_is_card(void)
{
	return config_get()->profile == PROFILE_MT25218;
}

static inline const struct profile_limits *profile_limits(void)
{
	static const struct profile_limits limits[] = {
		[PROFILE_SOFT] = { .regions = 3u << 16,
				   .cq_entries = ARBEL_WIDE_CQ_MAX_ENTRIES,
				   .mtu = IBV_MTU_4096,
				   .incoming_reads = 128,
				   .atomics = IBV_ATOMIC_GLOB },
		[PROFILE_MT25218] = { .regions = 1u << 17,
				      .cq_entries = ARBEL_CQ_MAX_ENTRIES,
				      .mtu = IBV_MTU_2048,
				      .incoming_reads = 4,
				      .atomics = IBV_ATOMIC_HCA },
	};

	return &limits[config_get()->profile];
}

#endif
