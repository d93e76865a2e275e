// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The bandwidth of writes, reads or sends at each power of two from 8 B to 8 MiB, between threaded
 * programs on memory from malloc(). perftest -a would give every size the same number of messages,
 * and keeps short ones within a page.
 *
 * Messages go to the QPs in turn, and walk through the first SPAN bytes of both buffers. As in
 * perftest, the target of writes and reads sleeps, and the receiver of sends polls.
 */
#include <stdio.h>
#include <string.h>

#include "common/buffer.h"
#include "common/endpoint.h"
#include "common/program.h"
#include "common/team.h"

#define LEAST_SIZE 8
#define MOST_SIZE (8 << 20)
#define MOST_QPS 64
#define SEND_DEPTH 128
#define RECEIVE_DEPTH 512
/* Of messages up to this size, only one in SIGNAL_PERIOD is signalled. */
#define SHORT_SIZE 8192
#define SIGNAL_PERIOD 32
#define POLL_BATCH 16

enum {
	REQUESTER,
	TARGET
};

static enum ibv_wr_opcode opcode;
static unsigned int qp_count;
static uint64_t span, least_ns;
static struct {
	uint32_t qpns[2][MOST_QPS];
	struct remote_buffer target;
	double elapsed_ns;
} * shared;

static struct ibv_qp *qps[MOST_QPS];
static struct ibv_cq *cq;
static struct ibv_mr *mr;
/* A batch goes on from where the last one ended, into memory that has left the cache. */
static size_t start_offset;

/* Each QP carries `turns` messages. Both processes work out the same batches. */
struct batch {
	uint32_t size;
	uint64_t turns;
	uint64_t completed[MOST_QPS];
};

static size_t offset_of(const struct batch *batch, uint64_t turn, unsigned int qp)
{
	uint64_t stride = max_u64(batch->size, CACHE_LINE);
	uint64_t offset = ALIGN_UP(start_offset, stride) + (turn * qp_count + qp) * stride;

	return offset & (max_u64(span, stride) - 1);
}

static uint64_t id_of(uint64_t turn, unsigned int qp)
{
	return turn * MOST_QPS + qp;
}

/* Polls until the QP has completed this many messages. */
static void await(struct batch *batch, unsigned int qp, uint64_t count)
{
	struct ibv_wc wcs[POLL_BATCH];

	while (batch->completed[qp] < count) {
		int polled = WORKS(ibv_poll_cq(cq, POLL_BATCH, wcs));

		for (int i = 0; i < polled; i++) {
			if (wcs[i].status != IBV_WC_SUCCESS)
				errx(EXIT_FAILURE, "%s", ibv_wc_status_str(wcs[i].status));
			batch->completed[wcs[i].wr_id % MOST_QPS] = wcs[i].wr_id / MOST_QPS + 1;
		}
	}
}

static void post_request(const struct batch *batch, uint64_t turn, unsigned int qp)
{
	size_t offset = offset_of(batch, turn, qp);
	struct ibv_sge sge = local_slice(mr, offset, batch->size);
	struct ibv_send_wr *bad_wr;
	struct ibv_send_wr wr = {
		.wr_id = id_of(turn, qp),
		.opcode = opcode,
		.sg_list = &sge,
		.num_sge = 1,
		.wr.rdma = { shared->target.address + offset, shared->target.rkey },
	};

	if (batch->size > SHORT_SIZE || (batch->turns - 1 - turn) % SIGNAL_PERIOD == 0)
		wr.send_flags = IBV_SEND_SIGNALED;
	CHECK(ibv_post_send(qps[qp], &wr, &bad_wr));
}

static void post_buffer(const struct batch *batch, uint64_t turn, unsigned int qp)
{
	struct ibv_sge sge = local_slice(mr, offset_of(batch, turn, qp), batch->size);
	struct ibv_recv_wr *bad_wr,
		wr = { .wr_id = id_of(turn, qp), .sg_list = &sge, .num_sge = 1 };

	CHECK(ibv_post_recv(qps[qp], &wr, &bad_wr));
}

static void request_all(struct batch *batch)
{
	uint64_t start;

	team_barrier();
	start = monotonic_ns();
	for (uint64_t turn = 0; turn < batch->turns; turn++) {
		for (unsigned int qp = 0; qp < qp_count; qp++) {
			if (turn >= SEND_DEPTH)
				await(batch, qp, turn - SEND_DEPTH + 1);
			post_request(batch, turn, qp);
		}
	}
	for (unsigned int qp = 0; qp < qp_count; qp++)
		await(batch, qp, batch->turns);
	shared->elapsed_ns = ns_since(start);
}

static void receive_all(struct batch *batch)
{
	for (uint64_t turn = 0; turn < min_u64(batch->turns, RECEIVE_DEPTH); turn++)
		for (unsigned int qp = 0; qp < qp_count; qp++)
			post_buffer(batch, turn, qp);
	team_barrier();
	for (uint64_t turn = 0; turn < batch->turns; turn++) {
		for (unsigned int qp = 0; qp < qp_count; qp++) {
			await(batch, qp, turn + 1);
			if (turn + RECEIVE_DEPTH < batch->turns)
				post_buffer(batch, turn + RECEIVE_DEPTH, qp);
		}
	}
}

/* Both buffers hold the same bytes, so the batch must restore a word that is spoilt beforehand. */
static void run_batch(unsigned int rank, struct batch *batch)
{
	char *last_message = (char *)mr->addr + offset_of(batch, batch->turns - 1, qp_count - 1);
	uint64_t *word = (uint64_t *)(last_message + batch->size) - 1, expected = *word;

	if (rank == (opcode == IBV_WR_RDMA_READ ? REQUESTER : TARGET))
		*word = ~expected;
	memset(batch->completed, 0, sizeof(batch->completed));
	if (rank == REQUESTER)
		request_all(batch);
	else if (opcode == IBV_WR_SEND)
		receive_all(batch);
	else
		team_barrier();
	team_barrier();
	expect_value(*word, expected);
	start_offset = offset_of(batch, batch->turns, 0);
}

/* Batches grow until one lasts long enough. Those before it are the warm-up. */
static void measure_size(unsigned int rank, uint32_t size)
{
	struct batch batch = { .size = size, .turns = 1 };
	char name[sizeof("4294967295")];

	for (run_batch(rank, &batch); shared->elapsed_ns < (double)least_ns;
	     run_batch(rank, &batch)) {
		double growth = 1.3 * (double)least_ns / shared->elapsed_ns;

		batch.turns = (uint64_t)((double)batch.turns * (growth < 20 ? growth : 20)) + 1;
	}
	snprintf(name, sizeof(name), "%" PRIu32, size);
	if (rank == REQUESTER)
		print_figure(name, size / GIB * (double)(batch.turns * qp_count) /
					   (shared->elapsed_ns / NSEC_PER_SEC));
}

static void sweep(unsigned int rank)
{
	size_t bytes = max_u64(span, MOST_SIZE);
	void *buffer = CREATED(aligned_alloc(page_size(), bytes));
	struct endpoint endpoint;

	start_idle_thread();
	pattern_fill(buffer, bytes, 0);
	endpoint = endpoint_open();
	mr = endpoint_register(&endpoint, buffer, bytes);
	if (rank == TARGET)
		shared->target = remote_slice(mr, 0);
	cq = endpoint_create_cq(&endpoint, qp_count * RECEIVE_DEPTH);
	for (unsigned int qp = 0; qp < qp_count; qp++) {
		qps[qp] = endpoint_create_qp(&endpoint, cq, cq, RECEIVE_DEPTH);
		shared->qpns[rank][qp] = qps[qp]->qp_num;
	}
	team_barrier();
	for (unsigned int qp = 0; qp < qp_count; qp++)
		endpoint_connect(&endpoint, qps[qp], shared->qpns[!rank][qp]);

	for (uint32_t size = LEAST_SIZE; size <= MOST_SIZE; size *= 2)
		measure_size(rank, size);
	pattern_verify(buffer, bytes, 0);
	team_barrier();
	endpoint_close(&endpoint);
}

static enum ibv_wr_opcode parse_opcode(const char *text)
{
	if (!strcmp(text, "write"))
		return IBV_WR_RDMA_WRITE;
	if (!strcmp(text, "read"))
		return IBV_WR_RDMA_READ;
	if (!strcmp(text, "send"))
		return IBV_WR_SEND;
	errx(EXIT_FAILURE, "'%s' is not write, read or send", text);
}

int main(int argc, char **argv)
{
	expect_arguments(argc, 4, "write|read|send QPS SPAN MILLISECONDS");
	opcode = parse_opcode(argv[1]);
	qp_count = parse_number(argv[2], 1, MOST_QPS);
	span = parse_number(argv[3], 1, SIZE_MAX);
	if (span & (span - 1))
		errx(EXIT_FAILURE, "the span must be a power of two");
	least_ns = parse_number(argv[4], 1, UINT16_MAX) * NSEC_PER_MSEC;
	shared = team_share(sizeof(*shared));
	team_run(2, sweep);
	return EXIT_SUCCESS;
}
