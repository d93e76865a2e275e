/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Reliable connections between the members of a team. Any failure ends the process. */
#ifndef BENCH_ENDPOINT_H
#define BENCH_ENDPOINT_H

#include <infiniband/verbs.h>

struct endpoint {
	struct ibv_context *context;
	struct ibv_pd *pd;
	uint16_t lid; /* the peers' too, as they share the device */
};

struct remote_buffer {
	uint64_t address;
	uint32_t rkey;
};

struct endpoint endpoint_open(void);
/* Leaves the queues and regions for the device to reclaim. */
void endpoint_close(const struct endpoint *endpoint);

struct ibv_mr *endpoint_register(const struct endpoint *endpoint, void *buffer, size_t size);
struct ibv_cq *endpoint_create_cq(const struct endpoint *endpoint, unsigned int entries);
struct ibv_qp *endpoint_create_qp(const struct endpoint *endpoint, struct ibv_cq *send_cq,
				  struct ibv_cq *receive_cq, unsigned int depth);
void endpoint_connect(const struct endpoint *endpoint, struct ibv_qp *qp, uint32_t peer_qpn);

/* In a team of two, both call it. Returns a connected QP with CQs of its own. */
struct ibv_qp *endpoint_pair(const struct endpoint *endpoint, unsigned int rank, unsigned int depth,
			     uint32_t shared_qpns[2]);

static inline struct ibv_sge local_slice(const struct ibv_mr *mr, size_t offset, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)mr->addr + offset, length, mr->lkey };
}

static inline struct remote_buffer remote_slice(const struct ibv_mr *mr, size_t offset)
{
	return (struct remote_buffer){ (uintptr_t)mr->addr + offset, mr->rkey };
}

/* Every request is signalled. */
void post_rdma(struct ibv_qp *qp, enum ibv_wr_opcode opcode, struct ibv_sge local,
	       struct remote_buffer remote);
void post_send(struct ibv_qp *qp, struct ibv_sge local);
void post_receive(struct ibv_qp *qp, struct ibv_sge local);

/* Polls for one successful completion, and returns its byte count. */
uint32_t wait_completion(struct ibv_cq *cq);

#endif
