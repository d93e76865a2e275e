// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/fuzz/loop.h"

#include <string.h>

#include "tests/fuzz/target.h"

struct ibv_pd *loop_open_pd(void)
{
	struct ibv_device **list = ibv_get_device_list(NULL), **device = list;
	struct ibv_context *context;
	struct ibv_pd *pd;

	require(list);
	while (*device && strcmp(ibv_get_device_name(*device), "arbel0") != 0)
		device++;
	require(*device && (context = ibv_open_device(*device)) && (pd = ibv_alloc_pd(context)));
	ibv_free_device_list(list);
	return pd;
}

struct ibv_ah_attr loop_address(struct ibv_context *context)
{
	struct ibv_port_attr port;

	require(!ibv_query_port(context, 1, &port));
	return (struct ibv_ah_attr){ .dlid = port.lid, .port_num = 1 };
}

void loop_connect(struct ibv_qp *qp, struct ibv_qp_attr attr)
{
	const int path = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	const int masks[][3] = {
		[IBV_QPT_RC] = { IBV_QP_ACCESS_FLAGS,
				 path | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
				 IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
					 IBV_QP_TIMEOUT },
		[IBV_QPT_UC] = { IBV_QP_ACCESS_FLAGS, path, 0 },
		[IBV_QPT_UD] = { IBV_QP_QKEY, 0, 0 },
	};
	const int common[] = { IBV_QP_PKEY_INDEX | IBV_QP_PORT, 0, IBV_QP_SQ_PSN };

	attr.qkey = LOOP_QKEY;
	attr.qp_access_flags = REMOTE_RIGHTS;
	attr.max_dest_rd_atomic = attr.max_rd_atomic;
	attr.min_rnr_timer = attr.port_num = attr.timeout = 1;
	for (size_t i = 0; i < ARRAY_SIZE(common); i++) {
		attr.qp_state = IBV_QPS_INIT + i;
		require(!ibv_modify_qp(qp, &attr,
				       IBV_QP_STATE | common[i] | masks[qp->qp_type][i]));
	}
}

struct ibv_qp *loop_create_qp(struct ibv_pd *pd, enum ibv_qp_type type, struct ibv_srq *srq)
{
	struct ibv_cq *cq = ibv_create_cq(pd->context, 2 * LOOP_DEPTH, NULL, NULL, 0);
	struct ibv_qp_init_attr init = {
		.send_cq = cq,
		.recv_cq = cq,
		.srq = srq,
		.cap = { LOOP_DEPTH, LOOP_DEPTH, LOOP_SGES, LOOP_SGES, LOOP_INLINE },
		.qp_type = type,
	};
	struct ibv_qp *qp;

	require(cq && (qp = ibv_create_qp(pd, &init)));
	return qp;
}

struct loop loop_create(struct ibv_pd *pd, enum ibv_qp_type type, struct ibv_srq *srq,
			uint8_t rnr_retry)
{
	struct ibv_qp_attr attr = { .path_mtu = IBV_MTU_1024,
				    .ah_attr = loop_address(pd->context),
				    .max_rd_atomic = 1,
				    .rnr_retry = rnr_retry };
	struct loop loop;

	for (int end = 0; end < 2; end++)
		loop.qp[end] = loop_create_qp(pd, type, end ? srq : NULL);
	for (int end = 0; end < 2; end++) {
		attr.dest_qp_num = loop.qp[!end]->qp_num;
		loop_connect(loop.qp[end], attr);
	}
	return loop;
}

void loop_move(struct ibv_qp *qp, enum ibv_qp_state state)
{
	require(!ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = state }, IBV_QP_STATE));
}

void loop_destroy_qp(struct ibv_qp *qp)
{
	struct ibv_cq *cq = qp->send_cq;

	/* From RESET, so that it does not wait for requests that are going nowhere. */
	loop_move(qp, IBV_QPS_RESET);
	require(!ibv_destroy_qp(qp) && !ibv_destroy_cq(cq));
}

void loop_destroy(const struct loop *loop)
{
	for (int end = 0; end < 2; end++)
		loop_destroy_qp(loop->qp[end]);
}
