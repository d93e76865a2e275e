/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Finds the one CQ of many that has a completion, by a mapped EQ and by a
 * completion channel. The event is there before the search starts, so neither sleeps.
 */
#include <infiniband/arbeldv.h>

#include "common/buffer.h"
#include "common/endpoint.h"
#include "common/program.h"
#include "common/team.h"

#define EQ_ENTRIES 256
#define BATCH 200

/* Where the CQs report: one of the two is NULL. */
struct events {
	struct arbeldv_eq *eq;
	struct ibv_comp_channel *channel;
};

/* Totals, in nanoseconds. */
struct times {
	uint64_t post;
	uint64_t find;
};

static unsigned int cq_count;
static uint64_t iterations;

static struct ibv_cq *find_ready_cq(const struct events *events)
{
	struct arbeldv_event event;
	struct ibv_cq *cq;
	void *cq_context;
	int count;

	if (events->channel) {
		if (ibv_get_cq_event(events->channel, &cq, &cq_context))
			err(EXIT_FAILURE, "ibv_get_cq_event");
		ibv_ack_cq_events(cq, 1);
		return cq;
	}

	do
		count = arbeldv_poll_eq(events->eq, 1, &event);
	while (!count);
	if (count < 0 || event.type != ARBELDV_EVENT_COMPLETION)
		errx(EXIT_FAILURE, "arbeldv_poll_eq gave no completion event");
	arbeldv_update_eq_ci(events->eq);
	return event.element.cq;
}

/* A QP that is connected to itself and has an armed CQ of its own. */
static struct ibv_qp *create_source(const struct endpoint *endpoint, const struct events *events)
{
	struct ibv_cq *cq = CREATED(ibv_create_cq(endpoint->context, 1, NULL, events->channel, 0));
	struct ibv_qp *qp = endpoint_create_qp(endpoint, cq, cq, 1);

	if (events->eq)
		CHECK(arbeldv_bind_cq(cq, events->eq));
	endpoint_connect(endpoint, qp, qp->qp_num);
	CHECK(ibv_req_notify_cq(cq, 0));
	return qp;
}

static void cause_and_find(const struct events *events, struct ibv_qp *qp, const struct ibv_mr *mr,
			   struct times *times)
{
	uint64_t start, posted, found;
	struct ibv_cq *cq;

	start = monotonic_ns();
	post_rdma(qp, IBV_WR_RDMA_WRITE, local_slice(mr, 0, sizeof(uint64_t)),
		  remote_slice(mr, CACHE_LINE));
	posted = monotonic_ns();
	cq = find_ready_cq(events);
	found = monotonic_ns();
	times->post += posted - start;
	times->find += found - posted;

	if (cq != qp->send_cq)
		errx(EXIT_FAILURE, "the event names the wrong CQ");
	wait_completion(cq);
	CHECK(ibv_req_notify_cq(cq, 0));
}

/* Timed apart: next to a search, a reading also waits for the search's cache misses. */
static double clock_reading_ns(void)
{
	uint64_t start = monotonic_ns();

	for (unsigned int i = 1; i < BATCH; i++)
		monotonic_ns();
	return ns_since(start) / BATCH;
}

static int compare_figures(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

/* One preemption can outlast all the searches together, and would swamp a plain mean. */
static void print_median(const char *name, double *means, size_t count)
{
	qsort(means, count, sizeof(*means), compare_figures);
	if (means[count / 2] <= 0)
		errx(EXIT_FAILURE, "the clock is too unsteady to time the search");
	print_figure(name, means[count / 2]);
}

static void measure(const struct endpoint *endpoint, const struct events *events,
		    const char *find_name, const char *cycle_name)
{
	struct ibv_mr *mr = endpoint_register(endpoint, buffer_map(page_size()), page_size());
	struct ibv_qp **qps = CREATED(calloc(cq_count, sizeof(struct ibv_qp *)));
	size_t batches = iterations / BATCH;
	double *finds = CREATED(calloc(batches, sizeof(double)));
	double *cycles = CREATED(calloc(batches, sizeof(double)));
	struct times warm_up = { 0 };
	unsigned short seed[3] = { 1, 2, 3 };

	for (unsigned int i = 0; i < cq_count; i++) {
		qps[i] = create_source(endpoint, events);
		cause_and_find(events, qps[i], mr, &warm_up);
	}
	for (size_t batch = 0; batch < batches; batch++) {
		double reading = clock_reading_ns();
		struct times times = { 0 };

		for (unsigned int i = 0; i < BATCH; i++)
			cause_and_find(events, qps[nrand48(seed) % cq_count], mr, &times);
		/* Each interval holds one reading of the clock, which costs as much as a poll. */
		finds[batch] = (double)times.find / BATCH - reading;
		cycles[batch] = finds[batch] + (double)times.post / BATCH - reading;
	}
	print_median(find_name, finds, batches);
	print_median(cycle_name, cycles, batches);
	free(cycles);
	free(finds);
	free(qps);
}

static void measure_eq(unsigned int rank)
{
	struct endpoint endpoint = endpoint_open();
	struct arbeldv_eq_init_attr attr = { .entries = EQ_ENTRIES, .state = ARBELDV_EQ_FIRED };
	struct events events = {
		.eq = CREATED(arbeldv_create_eq(endpoint.context, &attr, sizeof(attr))),
	};

	measure(&endpoint, &events, "eq_find", "eq_cycle");
	endpoint_close(&endpoint);
}

static void measure_channel(unsigned int rank)
{
	struct endpoint endpoint = endpoint_open();
	struct events events = { .channel = CREATED(ibv_create_comp_channel(endpoint.context)) };

	measure(&endpoint, &events, "channel_find", "channel_cycle");
	endpoint_close(&endpoint);
}

int main(int argc, char **argv)
{
	expect_arguments(argc, 2, "CQS ITERATIONS");
	cq_count = parse_number(argv[1], 1, INT32_MAX);
	iterations = parse_number(argv[2], BATCH, UINT32_MAX);
	team_run(1, measure_eq);
	team_run(1, measure_channel);
	return EXIT_SUCCESS;
}
