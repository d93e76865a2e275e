// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Which devices the provider drives, and its registration with libibverbs. */
#include <infiniband/arbeldv.h>
#include <stdlib.h>

#include "providers/arbel/context.h"

#define TOPSPIN_VENDOR_ID 0x1867

static const struct verbs_match_ent matches[] = {
	{ .kind = VERBS_MATCH_PCI, .vendor = ARBEL_VENDOR_ID, .device = ARBEL_PART_ID },
	{ .kind = VERBS_MATCH_PCI, .vendor = TOPSPIN_VENDOR_ID, .device = ARBEL_PART_ID },
	/* The software device has no PCI identity, which the mthca provider would claim. */
	{ .kind = VERBS_MATCH_MODALIAS, .u.modalias = "rdma_device:*Narbel*" },
	{ .kind = VERBS_MATCH_SENTINEL },
};

static struct verbs_device *alloc_device(struct verbs_sysfs_dev *sysfs)
{
	return calloc(1, sizeof(struct verbs_device));
}

static void free_device(struct verbs_device *device)
{
	free(device);
}

static const struct verbs_device_ops device_ops = {
	.name = "arbel",
	.match_min_abi_version = ARBEL_UVERBS_ABI_VERSION,
	.match_max_abi_version = ARBEL_UVERBS_ABI_VERSION,
	.match_table = matches,
	.alloc_context = arbel_alloc_context,
	.alloc_device = alloc_device,
	.uninit_device = free_device,
};

bool arbeldv_is_supported(struct ibv_device *device)
{
	return container_of(device, struct verbs_device, device)->ops == &device_ops;
}

__attribute__((constructor)) static void register_driver(void)
{
	verbs_register_checked(&device_ops);
}
