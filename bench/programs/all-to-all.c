/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Every process connects to every other, and gives it one send and one RDMA write. */
#include "common/buffer.h"
#include "common/endpoint.h"
#include "common/program.h"
#include "common/team.h"

#define MAX_PROCESSES 1024
#define MESSAGE_SIZE 4096

/* A process has one of these for each peer. */
struct mailbox {
	char to_send[MESSAGE_SIZE];
	char to_write[MESSAGE_SIZE];
	char received[MESSAGE_SIZE];
	char written[MESSAGE_SIZE];
};

#define MAILBOX_OFFSET(peer, member) \
	((peer) * sizeof(struct mailbox) + offsetof(struct mailbox, member))

/* What one process tells one peer. */
struct invitation {
	uint32_t qpn;
	struct remote_buffer buffer;
};

static unsigned int process_count;
static struct invitation *invitations;

static unsigned int next_rank(unsigned int rank)
{
	return (rank + 1) % process_count;
}

static struct invitation *invitation(unsigned int from, unsigned int to)
{
	return &invitations[from * process_count + to];
}

static uint64_t seed(unsigned int from, unsigned int to, enum ibv_wr_opcode opcode)
{
	return ((uint64_t)opcode * MAX_PROCESSES + from) * MAX_PROCESSES + to;
}

static void connect_all(const struct endpoint *endpoint, const struct ibv_mr *mr, struct ibv_cq *cq,
			struct ibv_qp **qps, unsigned int rank)
{
	for (unsigned int peer = next_rank(rank); peer != rank; peer = next_rank(peer)) {
		qps[peer] = endpoint_create_qp(endpoint, cq, cq, 2);
		invitation(rank, peer)->qpn = qps[peer]->qp_num;
		invitation(rank, peer)->buffer = remote_slice(mr, MAILBOX_OFFSET(peer, written));
	}
	team_barrier();

	for (unsigned int peer = next_rank(rank); peer != rank; peer = next_rank(peer)) {
		endpoint_connect(endpoint, qps[peer], invitation(peer, rank)->qpn);
		post_receive(qps[peer],
			     local_slice(mr, MAILBOX_OFFSET(peer, received), MESSAGE_SIZE));
	}
	team_barrier();
}

/* The write goes first, so the send's arrival shows that both are there. */
static void post_all(const struct ibv_mr *mr, struct ibv_qp **qps, unsigned int rank)
{
	struct mailbox *mailboxes = mr->addr;

	for (unsigned int peer = next_rank(rank); peer != rank; peer = next_rank(peer)) {
		pattern_fill(mailboxes[peer].to_write, MESSAGE_SIZE,
			     seed(rank, peer, IBV_WR_RDMA_WRITE));
		post_rdma(qps[peer], IBV_WR_RDMA_WRITE,
			  local_slice(mr, MAILBOX_OFFSET(peer, to_write), MESSAGE_SIZE),
			  invitation(peer, rank)->buffer);
		pattern_fill(mailboxes[peer].to_send, MESSAGE_SIZE, seed(rank, peer, IBV_WR_SEND));
		post_send(qps[peer], local_slice(mr, MAILBOX_OFFSET(peer, to_send), MESSAGE_SIZE));
	}
}

static void verify_all(const struct mailbox *mailboxes, unsigned int rank)
{
	for (unsigned int peer = next_rank(rank); peer != rank; peer = next_rank(peer)) {
		pattern_verify(mailboxes[peer].written, MESSAGE_SIZE,
			       seed(peer, rank, IBV_WR_RDMA_WRITE));
		pattern_verify(mailboxes[peer].received, MESSAGE_SIZE,
			       seed(peer, rank, IBV_WR_SEND));
	}
}

static void exchange(unsigned int rank)
{
	unsigned int completions = 3 * (process_count - 1);
	size_t size = process_count * sizeof(struct mailbox);
	struct endpoint endpoint = endpoint_open();
	struct ibv_mr *mr = endpoint_register(&endpoint, buffer_map(size), size);
	struct ibv_cq *cq = endpoint_create_cq(&endpoint, completions);
	struct ibv_qp *qps[MAX_PROCESSES];

	connect_all(&endpoint, mr, cq, qps, rank);
	post_all(mr, qps, rank);
	/* There are more processes than CPUs: polling now would delay those yet to post. */
	team_barrier();
	for (unsigned int i = 0; i < completions; i++)
		wait_completion(cq);
	verify_all(mr->addr, rank);

	team_barrier();
	endpoint_close(&endpoint);
}

int main(int argc, char **argv)
{
	uint64_t start;

	expect_arguments(argc, 1, "PROCESSES");
	process_count = parse_number(argv[1], 2, MAX_PROCESSES);
	invitations = team_share(sizeof(*invitations) * process_count * process_count);

	start = monotonic_ns();
	team_run(process_count, exchange);
	print_figure("elapsed", ns_since(start) / NSEC_PER_MSEC);
	return EXIT_SUCCESS;
}
