// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/support/device.h"

#include <string.h>

#include "tests/support/own.h"

static bool was_opened;

bool device_was_opened(void)
{
	return was_opened;
}

struct ibv_context *open_device(void)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_device **device = list;
	struct ibv_context *context;

	while (device && *device && strcmp(ibv_get_device_name(*device), DEVICE_NAME) != 0)
		device++;
	if (!device || !*device)
		fail_at(HERE, "there is no " DEVICE_NAME "; run the test under arbel-run");
	context = own(ibv_open_device(*device));
	ibv_free_device_list(list);
	was_opened = true;
	return context;
}

struct ibv_pd *open_pd(void)
{
	return own(ibv_alloc_pd(open_device()));
}

struct ibv_device_attr device_attr(struct ibv_context *context)
{
	struct ibv_device_attr attr;

	assert_ok(ibv_query_device(context, &attr));
	return attr;
}

struct ibv_port_attr port_attr(struct ibv_context *context)
{
	struct ibv_port_attr attr;

	assert_ok(ibv_query_port(context, PORT, &attr));
	return attr;
}

union ibv_gid port_gid(struct ibv_context *context, int index)
{
	union ibv_gid gid;

	assert_ok(ibv_query_gid(context, PORT, index, &gid));
	return gid;
}

bool link_is_roce(struct ibv_context *context)
{
	return port_attr(context).link_layer == IBV_LINK_LAYER_ETHERNET;
}

enum ibv_qp_state qp_state(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	assert_ok(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init));
	return attr.qp_state;
}
