// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* All the QPs and threads of a process share its one ring to a peer. */
#include <pthread.h>

#include "tests/ring/common.h"

#define QPS 24
#define DEPTH 32
#define QUOTA (2 * DEPTH)
#define THREADS 4
#define BATCHES 100
#define BLOCKS 6
#define BLOCK (9 * KIB)
/* Of one thread: the blocks that it writes, those that it reads back, and an atomic's result. */
#define AREA (2 * BLOCKS * BLOCK + WORD)

static const struct load {
	const char *name;
	enum ibv_wr_opcode opcode;
	uint32_t length;
} loads[] = {
	{ "adds_fill_the_slots", IBV_WR_ATOMIC_FETCH_AND_ADD, WORD },
	{ "writes_fill_the_slots", IBV_WR_RDMA_WRITE, 100 },
	{ "writes_fill_the_data", IBV_WR_RDMA_WRITE, 8 * KIB },
	{ "reads_fill_the_data", IBV_WR_RDMA_READ, 8 * KIB },
};

struct flow {
	struct endpoint *ep;
	uint64_t posted, completed;
};

/* Another QP to the same peer, on the same CQ. */
static struct endpoint *add_qp(struct endpoint *first, size_t size)
{
	struct endpoint *ep =
		endpoint_open(OPTIONS(.pd = first->pd, .cq = first->cq, .size = size));

	endpoint_meet(ep, first->peer);
	ep->attr.timeout = first->attr.timeout;
	endpoint_connect(ep);
	return ep;
}

static void top_up(struct flow *flow, const struct load *load)
{
	while (flow->posted < flow->completed + DEPTH)
		post(flow->ep, load->opcode, .id = flow->posted++, .length = load->length,
		     .compare_add = 1);
}

static struct flow *take_completion(struct flow *flows)
{
	struct ibv_wc wc = next_wc(flows->ep->cq);
	size_t i = 0;

	while (flows[i].ep->qp->qp_num != wc.qp_num)
		assert_true(++i < QPS);
	assert_int_equal(wc.status, IBV_WC_SUCCESS);
	assert_int_equal(wc.wr_id, flows[i].completed++);
	return &flows[i];
}

/* No QP lets up until the slowest has had its quota. Returns whether the ring was seen full. */
static bool compete(struct flow *flows, const struct load *load)
{
	struct patience patience = patience_for(PATIENCE_MS);
	bool was_full = false;

	for (size_t i = 0; i < QPS; i++) {
		top_up(&flows[i], load);
		was_full = was_full || ring_is_full();
	}
	peer_continue(flows->ep->peer);
	for (size_t i = 0; i < QPS; i++) {
		while (flows[i].completed < QUOTA) {
			top_up(take_completion(flows), load);
			if (monotonic_ns() > patience.deadline)
				fail_at(HERE, "QP %zu is starved", i);
		}
	}
	for (size_t i = 0; i < QPS * DEPTH; i++)
		take_completion(flows);
	return was_full;
}

TEST_EACH(every_qp_gets_its_turn_in_a_full_ring, loads)
{
	struct endpoint *first = ring_pair(OPTIONS(.cqe = QPS * DEPTH));
	bool adds = row->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD, was_full = false;
	bool is_source = in_child() == (row->opcode == IBV_WR_RDMA_READ);
	struct flow flows[QPS];

	for (size_t i = 0; i < QPS; i++)
		flows[i].ep = add_qp(first, row->length);
	do {
		for (size_t i = 0; in_parent() && i < QPS; i++)
			use_ring(flows[i].ep);
		peer_sync(first->peer);
		for (size_t i = 0; i < QPS; i++) {
			flows[i].posted = flows[i].completed = 0;
			memset(flows[i].ep->buffer, 0, row->length);
			if (is_source)
				fill_pattern(flows[i].ep->buffer, row->length, i);
		}
		stop_between_polls(first);
		if (in_parent())
			was_full = compete(flows, row);
		sync_polling(first);
		for (size_t i = 0; i < QPS; i++) {
			uint64_t posted = peer_swap(first->peer, flows[i].posted);

			if (!adds)
				assert_pattern(flows[i].ep->buffer, row->length, i);
			else if (in_child())
				assert_int_equal(*word_at(flows[i].ep, 0), posted);
		}
	} while (!was_seen(first, was_full));
}

static struct poster {
	pthread_t thread;
	struct endpoint *ep;
	uint64_t posted, completed;
} posters[THREADS];

/* Any thread may poll any other's completion. */
static const char *await_batch(struct poster *poster)
{
	struct patience patience = patience_for(PATIENCE_MS);

	while (load_acquire(&poster->completed) != poster->posted) {
		struct ibv_wc wc;
		int count = ibv_poll_cq(poster->ep->cq, 1, &wc);

		if (count && wc.status)
			return ibv_wc_status_str(wc.status);
		if (count)
			__atomic_fetch_add(&posters[wc.wr_id].completed, 1, __ATOMIC_RELEASE);
		else if (!keep_waiting(&patience))
			return "no completion";
	}
	return NULL;
}

/* Returns what went wrong, as only the main thread may assert. The last word is the counter. */
static void *post_batches(void *argument)
{
	struct poster *poster = argument;
	struct endpoint *ep = poster->ep;
	const size_t id = poster - posters, out = id * AREA, back = out + BLOCKS * BLOCK;
	const size_t result = back + BLOCKS * BLOCK;

	for (size_t batch = 0, least = 0; batch < BATCHES; batch++) {
		const uint32_t length = 1 + (batch * 2654435761u >> id) % (batch % 2 ? BLOCK : 20);
		const char *error;
		int refused = 0;

		fill_pattern(ep->buffer + out, BLOCKS * length, id * BATCHES + batch);
		for (size_t at = 0; at < BLOCKS * length; at += length)
			refused |= try_post(ep, IBV_WR_RDMA_WRITE, .id = id, .offset = out + at,
					    .remote_offset = out + at, .length = length);
		for (size_t at = 0; at < BLOCKS * length; at += length)
			refused |= try_post(ep, IBV_WR_RDMA_READ, .id = id, .offset = back + at,
					    .remote_offset = out + at, .length = length);
		refused |=
			try_post(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .id = id, .offset = result,
				 .remote_offset = THREADS * AREA, .length = WORD, .compare_add = 1);
		poster->posted += 2 * BLOCKS + 1;
		error = refused ? "cannot post" : await_batch(poster);
		if (error)
			return (void *)error;
		if (memcmp(ep->buffer + back, ep->buffer + out, BLOCKS * length) != 0)
			return "the bytes that were read are not those that were written";
		if (*word_at(ep, result) < least)
			return "the counter has gone back";
		least = *word_at(ep, result) + 1;
	}
	return NULL;
}

static void run_posters(void)
{
	void *errors[THREADS];

	for (size_t i = 0; i < THREADS; i++)
		assert_ok(pthread_create(&posters[i].thread, NULL, post_batches, &posters[i]));
	for (size_t i = 0; i < THREADS; i++)
		assert_ok(pthread_join(posters[i].thread, &errors[i]));
	for (size_t i = 0; i < THREADS; i++)
		if (errors[i])
			fail_at(HERE, "thread %zu: %s", i, (char *)errors[i]);
}

static const struct {
	const char *name;
	size_t qps;
} teams[] = {
	{ "one_qp", 1 },
	{ "a_qp_each", THREADS },
};

TEST_EACH(threads_post_to_one_peer_at_once, teams)
{
	struct endpoint *first = ring_pair(NULL);
	struct tally tally = tally_start();

	for (size_t i = 0; i < THREADS; i++)
		posters[i] =
			(struct poster){ .ep = i < row->qps ? add_qp(first, THREADS * AREA + WORD) :
							      posters[0].ep };
	do {
		for (size_t i = 0; i < row->qps; i++)
			*word_at(posters[i].ep, THREADS * AREA) = 0;
		start_polling(first);
		if (in_parent())
			run_posters();
		sync_polling(first);
		for (size_t i = 0; in_child() && i < row->qps; i++)
			assert_int_equal(*word_at(posters[i].ep, THREADS * AREA),
					 THREADS * BATCHES / row->qps);
	} while (!was_seen(first, tally_update(&tally)->done_bytes));
}
