// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "librdmacm-ext/link/qp.h"

#include <rdma/rdma_cma.h>

#include "librdmacm-ext/link/queue.h"

#define ACCESS_REMOTE (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)
#define RNR_TIMER 8 /* 0.16 ms; the connection manager's choice is 655 ms */
#define LOOPBACK_TIMEOUT 18 /* 1.07 s */

static const int loopback_masks[] = {
	[IBV_QPS_INIT] = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
	[IBV_QPS_RTR] = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
			IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	[IBV_QPS_RTS] = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT |
			IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT,
};

/* The QP allows all remote access: the R_Keys decide what a peer may do. */
static int modify(struct link *link, struct ibv_qp_attr *attr, int mask)
{
	attr->qp_access_flags = ACCESS_REMOTE;
	attr->min_rnr_timer = RNR_TIMER;
	attr->max_dest_rd_atomic = min_u64(attr->max_dest_rd_atomic, link->domain->max_incoming);
	attr->max_rd_atomic = min_u64(attr->max_rd_atomic, link->domain->max_outgoing);
	return ibv_modify_qp(link->qp, attr, mask);
}

static int advance(struct link *link, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state };
	int mask;

	return rdma_init_qp_attr(link->id, &attr, &mask) ? errno : modify(link, &attr, mask);
}

int qp_connect(struct link *link)
{
	int error = advance(link, IBV_QPS_INIT) ?: queue_post_receives(link, RECEIVE_DEPTH);

	return error ?: advance(link, IBV_QPS_RTR) ?: advance(link, IBV_QPS_RTS);
}

static int aim_at_own_port(struct ibv_context *context, struct ibv_ah_attr *path)
{
	struct ibv_port_attr port;
	int error = ibv_query_port(context, path->port_num, &port);

	if (error)
		return error;
	path->dlid = port.lid | path->src_path_bits;
	if (path->is_global &&
	    ibv_query_gid(context, path->port_num, path->grh.sgid_index, &path->grh.dgid))
		return EADDRNOTAVAIL;
	return 0;
}

int qp_connect_to_itself(struct link *link, struct ibv_qp *model)
{
	struct ibv_qp_init_attr ignored;
	struct ibv_qp_attr attr;
	int error = ibv_query_qp(model, &attr,
				 IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_PKEY_INDEX | IBV_QP_PORT,
				 &ignored);

	if (error)
		return error;
	attr.ah_attr.port_num = attr.port_num;
	attr.dest_qp_num = link->qp->qp_num;
	attr.rq_psn = attr.sq_psn = 0;
	attr.max_rd_atomic = attr.max_dest_rd_atomic = link->domain->max_incoming;
	attr.retry_cnt = attr.rnr_retry = MAX_RETRIES;
	attr.timeout = LOOPBACK_TIMEOUT;
	error = aim_at_own_port(model->context, &attr.ah_attr);
	for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS && !error; attr.qp_state++)
		error = modify(link, &attr, loopback_masks[attr.qp_state]);
	return error;
}
