/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#include "endpoint.h"

#include <infiniband/arbeldv.h>

#include "program.h"
#include "team.h"

#define PORT 1
#define READS_IN_FLIGHT 16
#define ALL_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)

static struct ibv_context *open_arbel(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	for (struct ibv_device **device = devices; device && *device; device++) {
		if (arbeldv_is_supported(*device)) {
			struct ibv_context *context = CREATED(ibv_open_device(*device));

			ibv_free_device_list(devices);
			return context;
		}
	}
	errx(EXIT_FAILURE, "no Arbel device; run this under arbel-run");
}

struct endpoint endpoint_open(void)
{
	struct ibv_context *context = open_arbel();
	struct ibv_port_attr port;

	CHECK(ibv_query_port(context, PORT, &port));
	return (struct endpoint){ context, CREATED(ibv_alloc_pd(context)), port.lid };
}

void endpoint_close(const struct endpoint *endpoint)
{
	if (ibv_close_device(endpoint->context))
		err(EXIT_FAILURE, "ibv_close_device");
}

struct ibv_mr *endpoint_register(const struct endpoint *endpoint, void *buffer, size_t size)
{
	return CREATED(ibv_reg_mr(endpoint->pd, buffer, size, ALL_ACCESS));
}

struct ibv_cq *endpoint_create_cq(const struct endpoint *endpoint, unsigned int entries)
{
	return CREATED(ibv_create_cq(endpoint->context, (int)entries, NULL, NULL, 0));
}

struct ibv_qp *endpoint_create_qp(const struct endpoint *endpoint, struct ibv_cq *send_cq,
				  struct ibv_cq *receive_cq, unsigned int depth)
{
	struct ibv_qp_init_attr attr = {
		.qp_type = IBV_QPT_RC,
		.send_cq = send_cq,
		.recv_cq = receive_cq,
		.cap.max_send_wr = depth,
		.cap.max_recv_wr = depth,
		.cap.max_send_sge = 1,
		.cap.max_recv_sge = 1,
	};

	return CREATED(ibv_create_qp(endpoint->pd, &attr));
}

void endpoint_connect(const struct endpoint *endpoint, struct ibv_qp *qp, uint32_t peer_qpn)
{
	static const struct {
		enum ibv_qp_state state;
		int mask;
	} steps[] = {
		{ IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS },
		{ IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER },
		{ IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				       IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC },
	};
	struct ibv_qp_attr attr = {
		.port_num = PORT,
		.qp_access_flags = ALL_ACCESS,
		.ah_attr = { .dlid = endpoint->lid, .port_num = PORT },
		.path_mtu = IBV_MTU_4096,
		.dest_qp_num = peer_qpn,
		.max_dest_rd_atomic = READS_IN_FLIGHT,
		.min_rnr_timer = 12,
		.timeout = 14,
		.retry_cnt = 7,
		.rnr_retry = 7,
		.max_rd_atomic = READS_IN_FLIGHT,
	};

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		attr.qp_state = steps[i].state;
		CHECK(ibv_modify_qp(qp, &attr, IBV_QP_STATE | steps[i].mask));
	}
}

struct ibv_qp *endpoint_pair(const struct endpoint *endpoint, unsigned int rank, unsigned int depth,
			     uint32_t shared_qpns[2])
{
	struct ibv_qp *qp = endpoint_create_qp(endpoint, endpoint_create_cq(endpoint, depth),
					       endpoint_create_cq(endpoint, depth), depth);

	shared_qpns[rank] = qp->qp_num;
	team_barrier();
	endpoint_connect(endpoint, qp, shared_qpns[!rank]);
	team_barrier();
	return qp;
}

void post_rdma(struct ibv_qp *qp, enum ibv_wr_opcode opcode, struct ibv_sge local,
	       struct remote_buffer remote)
{
	struct ibv_send_wr *bad_wr;
	struct ibv_send_wr wr = {
		.opcode = opcode,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = &local,
		.num_sge = 1,
		.wr.rdma = { remote.address, remote.rkey },
	};

	CHECK(ibv_post_send(qp, &wr, &bad_wr));
}

void post_send(struct ibv_qp *qp, struct ibv_sge local)
{
	post_rdma(qp, IBV_WR_SEND, local, (struct remote_buffer){ 0 });
}

void post_receive(struct ibv_qp *qp, struct ibv_sge local)
{
	struct ibv_recv_wr *bad_wr;
	struct ibv_recv_wr wr = { .sg_list = &local, .num_sge = 1 };

	CHECK(ibv_post_recv(qp, &wr, &bad_wr));
}

uint32_t wait_completion(struct ibv_cq *cq)
{
	struct ibv_wc wc;
	int count;

	do
		count = ibv_poll_cq(cq, 1, &wc);
	while (!count);
	if (count < 0)
		errx(EXIT_FAILURE, "ibv_poll_cq failed");
	if (wc.status != IBV_WC_SUCCESS)
		errx(EXIT_FAILURE, "QP %u: %s", wc.qp_num, ibv_wc_status_str(wc.status));
	return wc.byte_len;
}
