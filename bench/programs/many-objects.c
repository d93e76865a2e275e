/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Two processes each make many QPs, connected in pairs, and many regions of a
 * page each. The first then writes to the second, one word at a time.
 */
#include "common/buffer.h"
#include "common/endpoint.h"
#include "common/program.h"
#include "common/team.h"

#define TIMED_WRITES 300000

struct objects {
	struct endpoint endpoint;
	struct ibv_cq *cq;
	struct ibv_qp **qps;
	struct ibv_mr **mrs;
};

enum {
	WRITER,
	TARGET
};

static unsigned int qp_count;
static unsigned int mr_count;
static uint32_t *qpns[2];
static struct remote_buffer *targets;

/* Returns the nanoseconds spent, less the wait for the peer's numbers. */
static double set_up_qps(struct objects *objects, unsigned int rank)
{
	uint64_t start = monotonic_ns();
	double creation;

	for (unsigned int i = 0; i < qp_count; i++) {
		objects->qps[i] =
			endpoint_create_qp(&objects->endpoint, objects->cq, objects->cq, 16);
		qpns[rank][i] = objects->qps[i]->qp_num;
	}
	creation = ns_since(start);
	team_barrier();

	start = monotonic_ns();
	for (unsigned int i = 0; i < qp_count; i++)
		endpoint_connect(&objects->endpoint, objects->qps[i], qpns[!rank][i]);
	return creation + ns_since(start);
}

/* Returns the nanoseconds spent. Each page starts with a word of its own. */
static double set_up_mrs(struct objects *objects, unsigned int rank)
{
	size_t page = page_size();
	char *pages = buffer_map(mr_count * page);
	uint64_t start;

	for (unsigned int i = 0; i < mr_count; i++)
		pattern_fill(pages + i * page, sizeof(uint64_t), rank == WRITER ? i : mr_count + i);

	start = monotonic_ns();
	for (unsigned int i = 0; i < mr_count; i++)
		objects->mrs[i] = endpoint_register(&objects->endpoint, pages + i * page, page);
	return ns_since(start);
}

/* Goes round the QPs and regions from the given ones up. Returns the nanoseconds per write. */
static double time_writes(const struct objects *objects, unsigned int first_qp,
			  unsigned int first_mr, unsigned int count)
{
	uint64_t start = monotonic_ns();
	unsigned int qp = first_qp;
	unsigned int mr = first_mr;

	for (unsigned int i = 0; i < count; i++) {
		post_rdma(objects->qps[qp], IBV_WR_RDMA_WRITE,
			  local_slice(objects->mrs[mr], 0, sizeof(uint64_t)), targets[mr]);
		wait_completion(objects->cq);
		qp = qp + 1 < qp_count ? qp + 1 : first_qp;
		mr = mr + 1 < mr_count ? mr + 1 : first_mr;
	}
	return ns_since(start) / count;
}

static void measure_writes(const struct objects *objects)
{
	/* The first use of an object may map it, which is not a cost of each message. */
	time_writes(objects, 0, 0, max_u64(qp_count, mr_count));
	print_figure("write_newest",
		     time_writes(objects, qp_count - 1, mr_count - 1, TIMED_WRITES));
	print_figure("write_each", time_writes(objects, 0, 0, TIMED_WRITES));
}

static void measure(unsigned int rank)
{
	struct objects objects = {
		.endpoint = endpoint_open(),
		.qps = CREATED(calloc(qp_count, sizeof(struct ibv_qp *))),
		.mrs = CREATED(calloc(mr_count, sizeof(struct ibv_mr *))),
	};
	double qp_setup, mr_setup;

	objects.cq = endpoint_create_cq(&objects.endpoint, 1);
	qp_setup = set_up_qps(&objects, rank);
	mr_setup = set_up_mrs(&objects, rank);
	for (unsigned int i = 0; rank == TARGET && i < mr_count; i++)
		targets[i] = remote_slice(objects.mrs[i], 0);
	team_barrier();

	if (rank == WRITER) {
		print_figure("qp_setup", qp_setup / NSEC_PER_MSEC);
		print_figure("mr_setup", mr_setup / NSEC_PER_MSEC);
		measure_writes(&objects);
	}
	team_barrier();

	for (unsigned int i = 0; i < mr_count; i++)
		pattern_verify(objects.mrs[i]->addr, sizeof(uint64_t), i);
	endpoint_close(&objects.endpoint);
	free(objects.mrs);
	free(objects.qps);
}

int main(int argc, char **argv)
{
	expect_arguments(argc, 2, "QPS MRS");
	qp_count = parse_number(argv[1], 1, INT32_MAX);
	mr_count = parse_number(argv[2], 1, INT32_MAX);
	qpns[WRITER] = team_share(qp_count * sizeof(uint32_t));
	qpns[TARGET] = team_share(qp_count * sizeof(uint32_t));
	targets = team_share(mr_count * sizeof(*targets));
	team_run(2, measure);
	return EXIT_SUCCESS;
}
