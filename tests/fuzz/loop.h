/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* QPs of one process that are connected to each other, for targets that need traffic. */
#ifndef TESTS_FUZZ_LOOP_H
#define TESTS_FUZZ_LOOP_H

#include <infiniband/verbs.h>

#define LOOP_DEPTH 16
#define LOOP_SGES 3
#define LOOP_INLINE 60
#define LOOP_QKEY 7
#define REMOTE_RIGHTS (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)

/* Each QP has a CQ of its own. */
struct loop {
	struct ibv_qp *qp[2];
};

struct ibv_pd *loop_open_pd(void);
struct ibv_ah_attr loop_address(struct ibv_context *context);

/* One end. `attr` gives the path, the PSNs, max_rd_atomic and rnr_retry. */
struct ibv_qp *loop_create_qp(struct ibv_pd *pd, enum ibv_qp_type type, struct ibv_srq *srq);
void loop_connect(struct ibv_qp *qp, struct ibv_qp_attr attr);
void loop_destroy_qp(struct ibv_qp *qp);

/* The SRQ, if any, is the second QP's. */
struct loop loop_create(struct ibv_pd *pd, enum ibv_qp_type type, struct ibv_srq *srq,
			uint8_t rnr_retry);
void loop_move(struct ibv_qp *qp, enum ibv_qp_state state);
void loop_destroy(const struct loop *loop);

#endif
