/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The ordinary verbs that both examples need: opening the device, and connecting an RC QP. */
#ifndef EXAMPLES_DV_CONNECT_H
#define EXAMPLES_DV_CONNECT_H

#include <err.h>
#include <errno.h>
#include <infiniband/arbeldv.h>
#include <infiniband/verbs.h>
#include <stdlib.h>

#define PORT 1

/* For calls that set errno when they fail, as constructors do. */
#define REQUIRE(success)                                   \
	do {                                               \
		if (!(success))                            \
			err(EXIT_FAILURE, "%s", #success); \
	} while (0)

/* For the verbs that return 0 or an errno. */
#define VERB(call)                                      \
	do {                                            \
		if ((errno = (call)))                   \
			err(EXIT_FAILURE, "%s", #call); \
	} while (0)

/* What the other end needs to know. */
struct qp_address {
	union ibv_gid gid;
	uint32_t qpn;
	uint32_t lid;
};

static inline struct ibv_context *open_arbel(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = NULL;

	for (int i = 0; devices && devices[i] && !context; i++)
		if (arbeldv_is_supported(devices[i]))
			REQUIRE(context = ibv_open_device(devices[i]));
	if (!context)
		errx(EXIT_FAILURE, "no Arbel device; run this under arbel-run");
	ibv_free_device_list(devices);
	return context;
}

static inline struct qp_address address_of(const struct ibv_qp *qp)
{
	struct qp_address address = { .qpn = qp->qp_num };
	struct ibv_port_attr port;

	VERB(ibv_query_port(qp->context, PORT, &port));
	address.lid = port.lid;
	REQUIRE(!ibv_query_gid(qp->context, PORT, 0, &address.gid));
	return address;
}

static inline void move_qp(struct ibv_qp *qp, enum ibv_qp_state state, struct ibv_qp_attr attr,
			   int mask)
{
	attr.qp_state = state;
	VERB(ibv_modify_qp(qp, &attr, IBV_QP_STATE | mask));
}

/* Takes a new QP to RTS. `access` is what the peer may do through it. */
static inline void connect_qp(struct ibv_qp *qp, struct qp_address peer, unsigned int access)
{
	struct ibv_qp_attr attr = {
		.port_num = PORT,
		.qp_access_flags = access,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = peer.qpn,
		.ah_attr.port_num = PORT,
		.ah_attr.dlid = peer.lid,
		.ah_attr.is_global = 1,
		.ah_attr.grh = { .dgid = peer.gid, .hop_limit = 1 },
		.max_rd_atomic = 1,
		.max_dest_rd_atomic = 1,
		.timeout = 14,
		.retry_cnt = 7,
	};

	move_qp(qp, IBV_QPS_INIT, attr, IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS);
	move_qp(qp, IBV_QPS_RTR, attr,
		IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_AV | IBV_QP_MAX_DEST_RD_ATOMIC |
			IBV_QP_RQ_PSN | IBV_QP_MIN_RNR_TIMER);
	move_qp(qp, IBV_QPS_RTS, attr,
		IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			IBV_QP_SQ_PSN);
}

#endif
