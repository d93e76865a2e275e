/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Registers one untouched region of a great size. A peer writes blocks spread
 * from its first byte to its last and reads them back, so little memory is needed.
 */
#include "common/buffer.h"
#include "common/endpoint.h"
#include "common/program.h"
#include "common/team.h"

#define BLOCKS 129
#define BLOCK_SIZE 65536

enum {
	OWNER,
	PEER
};

static size_t size;
static struct {
	uint32_t qpns[2];
	struct remote_buffer region;
} * shared;

static size_t block_offset(unsigned int block)
{
	return ALIGN_DOWN((size - BLOCK_SIZE) * block / (BLOCKS - 1), sizeof(uint64_t));
}

static void move_block(struct ibv_qp *qp, const struct ibv_mr *mr, enum ibv_wr_opcode opcode,
		       unsigned int block)
{
	struct remote_buffer remote = shared->region;

	remote.address += block_offset(block);
	post_rdma(qp, opcode, local_slice(mr, 0, BLOCK_SIZE), remote);
	wait_completion(qp->send_cq);
}

static void visit_region(const struct endpoint *endpoint, struct ibv_qp *qp)
{
	struct ibv_mr *mr = endpoint_register(endpoint, buffer_map(BLOCK_SIZE), BLOCK_SIZE);

	team_barrier();
	for (unsigned int block = 0; block < BLOCKS; block++) {
		pattern_fill(mr->addr, BLOCK_SIZE, block);
		move_block(qp, mr, IBV_WR_RDMA_WRITE, block);
	}
	for (unsigned int block = 0; block < BLOCKS; block++) {
		move_block(qp, mr, IBV_WR_RDMA_READ, block);
		pattern_verify(mr->addr, BLOCK_SIZE, block);
	}
	team_barrier();
}

static void own_region(const struct endpoint *endpoint)
{
	char *region = buffer_map(size);
	uint64_t start = monotonic_ns();
	struct ibv_mr *mr = endpoint_register(endpoint, region, size);

	print_figure("registration", ns_since(start) / NSEC_PER_MSEC);
	shared->region = remote_slice(mr, 0);
	team_barrier();
	/* The peer is at work. */
	team_barrier();

	CHECK(ibv_dereg_mr(mr));
	for (unsigned int block = 0; block < BLOCKS; block++)
		pattern_verify(region + block_offset(block), BLOCK_SIZE, block);
}

static void measure(unsigned int rank)
{
	struct endpoint endpoint = endpoint_open();
	struct ibv_qp *qp = endpoint_pair(&endpoint, rank, 1, shared->qpns);

	if (rank == OWNER)
		own_region(&endpoint);
	else
		visit_region(&endpoint, qp);
	endpoint_close(&endpoint);
}

int main(int argc, char **argv)
{
	expect_arguments(argc, 1, "BYTES");
	size = parse_number(argv[1], (uint64_t)BLOCKS * BLOCK_SIZE, SIZE_MAX / BLOCKS);
	shared = team_share(sizeof(*shared));
	team_run(2, measure);
	return EXIT_SUCCESS;
}
