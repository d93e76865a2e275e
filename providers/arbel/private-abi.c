// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "providers/arbel/private-abi.h"

#include <dlfcn.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <stdio.h>

#include "util/util.h"

#define PASTE(prefix, number) prefix##number
#define NUMBERED(prefix, number) PASTE(prefix, number)
#define verbs_register_driver NUMBERED(verbs_register_driver_, IBVERBS_PABI)

struct ibv_fd_arr;

void verbs_register_driver(const struct verbs_device_ops *ops);
/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
void *_verbs_init_and_alloc_context(struct ibv_device *device, int cmd_fd, size_t size,
				    struct verbs_context *offset, uint32_t driver_id);
int ibv_cmd_get_context(struct verbs_context *context, struct ibv_get_context *cmd, size_t cmd_size,
#if RDMA_CORE_RELEASE >= 57
			struct ibv_fd_arr *fds,
#endif
			struct ib_uverbs_get_context_resp *resp, size_t resp_size);

/*
 * The dynamic linker refuses a libibverbs with another private ABI number. These
 * releases changed the operations table but not the number; each is known by a
 * symbol that came with the change.
 */
static const struct {
	int release;
	const char *symbol;
} unnumbered_changes[] = {
	{ 36, "ibv_query_qp_data_in_order" },
	{ 62, "ibv_query_port_speed" },
};

void verbs_register_checked(const struct verbs_device_ops *ops)
{
	for (size_t i = 0; i < ARRAY_SIZE(unnumbered_changes); i++) {
		int release = unnumbered_changes[i].release;
		bool loaded_has_it = dlsym(RTLD_DEFAULT, unnumbered_changes[i].symbol);

		if (loaded_has_it != (RDMA_CORE_RELEASE >= release)) {
			fprintf(stderr,
				"libarbel: built for rdma-core %d, but the loaded libibverbs is %s %d; rebuild the provider\n",
				RDMA_CORE_RELEASE, loaded_has_it ? "at least" : "older than",
				release);
			return;
		}
	}
	/* A missing symbol is no error for the program to find later. */
	dlerror();
	verbs_register_driver(ops);
}

struct verbs_context *verbs_alloc_context(struct ibv_device *device, int cmd_fd, size_t size)
{
	return _verbs_init_and_alloc_context(device, cmd_fd, size, NULL, RDMA_DRIVER_MTHCA);
}

int verbs_get_context(struct verbs_context *context, struct ib_uverbs_get_context_resp *resp,
		      size_t resp_size)
{
	struct ibv_get_context cmd = {};

#if RDMA_CORE_RELEASE >= 57
	return ibv_cmd_get_context(context, &cmd, sizeof(cmd), NULL, resp, resp_size);
#else
	return ibv_cmd_get_context(context, &cmd, sizeof(cmd), resp, resp_size);
#endif
}
