/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* One send of a great size, between buffers that both sides have touched. */
#include "common/buffer.h"
#include "common/endpoint.h"
#include "common/program.h"
#include "common/team.h"

enum {
	SENDER,
	RECEIVER
};

static uint32_t size;
static uint32_t *qpns;

static void transfer(unsigned int rank)
{
	struct endpoint endpoint = endpoint_open();
	struct ibv_mr *mr = endpoint_register(&endpoint, buffer_map(size), size);
	struct ibv_qp *qp = endpoint_pair(&endpoint, rank, 1, qpns);

	pattern_fill(mr->addr, size, rank);
	if (rank == RECEIVER)
		post_receive(qp, local_slice(mr, 0, size));
	team_barrier();

	if (rank == SENDER) {
		uint64_t start = monotonic_ns();

		post_send(qp, local_slice(mr, 0, size));
		wait_completion(qp->send_cq);
		print_figure("bandwidth", size / GIB / (ns_since(start) / NSEC_PER_SEC));
	} else {
		uint32_t received = wait_completion(qp->recv_cq);

		if (received != size)
			errx(EXIT_FAILURE, "received %u bytes of %u", received, size);
		pattern_verify(mr->addr, size, SENDER);
	}

	team_barrier();
	endpoint_close(&endpoint);
}

int main(int argc, char **argv)
{
	expect_arguments(argc, 1, "BYTES");
	size = parse_number(argv[1], sizeof(uint64_t), UINT64_C(1) << 31);
	qpns = team_share(2 * sizeof(*qpns));
	team_run(2, transfer);
	return EXIT_SUCCESS;
}
