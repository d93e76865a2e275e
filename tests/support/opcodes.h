/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What verbs say of each send opcode, for tests that predict a request's completions. */
#ifndef TESTS_SUPPORT_OPCODES_H
#define TESTS_SUPPORT_OPCODES_H

#include <infiniband/verbs.h>
#include <stdbool.h>

static const struct {
	enum ibv_wc_opcode sent, received;
	bool scatters, immediate, fetches, atomic;
} facts[] = {
	[IBV_WR_RDMA_WRITE] = { IBV_WC_RDMA_WRITE },
	[IBV_WR_RDMA_WRITE_WITH_IMM] = { IBV_WC_RDMA_WRITE, IBV_WC_RECV_RDMA_WITH_IMM,
					 .immediate = true },
	[IBV_WR_SEND] = { IBV_WC_SEND, IBV_WC_RECV, .scatters = true },
	[IBV_WR_SEND_WITH_IMM] = { IBV_WC_SEND, IBV_WC_RECV, .scatters = true, .immediate = true },
	[IBV_WR_RDMA_READ] = { IBV_WC_RDMA_READ, .fetches = true },
	[IBV_WR_ATOMIC_CMP_AND_SWP] = { IBV_WC_COMP_SWAP, .fetches = true, .atomic = true },
	[IBV_WR_ATOMIC_FETCH_AND_ADD] = { IBV_WC_FETCH_ADD, .fetches = true, .atomic = true },
};

#endif
