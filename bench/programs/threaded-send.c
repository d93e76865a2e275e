/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * ib_send_lat's pingpong, in the case least favourable to the device: a second
 * thread exists, and the buffer is a few bytes from malloc().
 */
#include "common/endpoint.h"
#include "common/program.h"
#include "common/team.h"

#define RECEIVE_DEPTH 512

struct message_buffers {
	uint64_t outgoing;
	char other_line[CACHE_LINE];
	uint64_t incoming;
};

static uint64_t iterations;
static uint32_t *qpns;

static void send_number(struct ibv_qp *qp, const struct ibv_mr *mr, uint64_t number)
{
	struct message_buffers *buffers = mr->addr;

	buffers->outgoing = number;
	post_send(qp, local_slice(mr, offsetof(struct message_buffers, outgoing), sizeof(number)));
	wait_completion(qp->send_cq);
}

static void offer_buffer(struct ibv_qp *qp, const struct ibv_mr *mr)
{
	post_receive(qp,
		     local_slice(mr, offsetof(struct message_buffers, incoming), sizeof(uint64_t)));
}

static void receive_number(struct ibv_qp *qp, const struct ibv_mr *mr, uint64_t expected)
{
	const struct message_buffers *buffers = mr->addr;

	wait_completion(qp->recv_cq);
	if (buffers->incoming != expected)
		errx(EXIT_FAILURE, "message %" PRIu64 " holds %" PRIu64, expected,
		     buffers->incoming);
	offer_buffer(qp, mr);
}

static void exchange(unsigned int rank, struct ibv_qp *qp, const struct ibv_mr *mr, uint64_t number)
{
	if (rank == 0)
		send_number(qp, mr, number);
	receive_number(qp, mr, number);
	if (rank == 1)
		send_number(qp, mr, number);
}

static void pingpong(unsigned int rank)
{
	struct message_buffers *buffers = CREATED(malloc(sizeof(*buffers)));
	struct endpoint endpoint;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	uint64_t start;

	start_idle_thread();
	endpoint = endpoint_open();
	mr = endpoint_register(&endpoint, buffers, sizeof(*buffers));
	qp = endpoint_pair(&endpoint, rank, RECEIVE_DEPTH, qpns);
	for (int i = 0; i < RECEIVE_DEPTH; i++)
		offer_buffer(qp, mr);
	team_barrier();

	/* The first exchange, which waits for the peer to wake, is not timed. */
	exchange(rank, qp, mr, UINT64_MAX);
	start = monotonic_ns();
	for (uint64_t i = 0; i < iterations; i++)
		exchange(rank, qp, mr, i);
	if (rank == 0)
		print_figure("latency", ns_since(start) / NSEC_PER_USEC / (2.0 * iterations));

	team_barrier();
	endpoint_close(&endpoint);
}

int main(int argc, char **argv)
{
	expect_arguments(argc, 1, "ITERATIONS");
	iterations = parse_number(argv[1], 1, UINT32_MAX);
	qpns = team_share(2 * sizeof(*qpns));
	team_run(2, pingpong);
	return EXIT_SUCCESS;
}
