// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Invariant 1. Two processes draw the same random batches, and each plays them
 * on a plain copy of both memories. Completions, events and bytes must agree
 * with the copy, which knows nothing of ways to memory.
 */
#include <endian.h>

#include "tests/support/chance.h"
#include "tests/support/harness.h"
#include "tests/support/opcodes.h"

#define BATCHES 600
#define MAX_BATCH 12
#define REGIONS (BUFFER_KINDS + 1) /* and one of static data */
#define REGION_SIZE (40 * KIB)
#define HOT_BYTES 700 /* bytes at each end of a region, where requests often overlap */

struct span {
	uint32_t region, offset, length;
};

struct list {
	int count;
	struct span spans[DEFAULT_SGES];
};

struct step {
	enum ibv_wr_opcode opcode;
	unsigned int flags;
	bool unsignalled;
	uint32_t length, immediate;
	uint64_t compare_add, swap;
	struct list local, remote; /* remote: the receive's list, or the one target */
};

typedef uint8_t memory[REGIONS][REGION_SIZE];

static memory oracle[2]; /* the parent's and the child's */
static _Alignas(uint64_t) uint8_t static_data[REGION_SIZE];
static struct ibv_mr *regions[REGIONS];
static struct address targets[REGIONS];

static uint32_t draw_length(void)
{
	static const uint32_t bounds[] = { 2, 80, 80, 600, 600, 5000, REGION_SIZE };

	return pick(bounds[pick(ARRAY_SIZE(bounds))]);
}

static struct span draw_span(uint32_t region, uint32_t length)
{
	uint32_t room = REGION_SIZE - length;
	uint32_t offset = pick((one_in(3) ? room : min_u64(room, HOT_BYTES)) + 1);

	return (struct span){ region % REGIONS, one_in(2) ? offset : room - offset, length };
}

/* Each piece is in another region, since a list that overlaps itself has no defined result. */
static struct list draw_list(uint32_t length, int max_pieces)
{
	uint32_t region = pick(REGIONS);
	struct list list = { 0 };

	while (length) {
		bool last = list.count == max_pieces - 1 || one_in(2);
		uint32_t piece = last ? length : 1 + pick(length);

		list.spans[list.count++] = draw_span(region++, piece);
		length -= piece;
	}
	return list;
}

static uint8_t *bytes_of(memory copy, const struct span *span)
{
	return &copy[span->region][span->offset];
}

static void draw_operands(struct step *step, memory responder)
{
	struct span *word = step->remote.spans;

	word->offset = ALIGN_DOWN(word->offset, sizeof(uint64_t));
	step->swap = (uint64_t)pick(INT32_MAX) << 33 | pick(INT32_MAX);
	step->compare_add = ~step->swap;
	if (one_in(2))
		memcpy(&step->compare_add, bytes_of(responder, word), sizeof(uint64_t));
}

static struct step draw_step(enum ibv_wr_opcode opcode, bool after_fetch, memory responder)
{
	bool atomic = facts[opcode].atomic;
	struct step step = { .opcode = opcode };

	step.length = atomic ? sizeof(uint64_t) : draw_length();
	step.immediate = pick(INT32_MAX);
	step.unsignalled = one_in(3);
	step.local = draw_list(step.length, atomic ? 1 : DEFAULT_SGES);
	if (facts[opcode].scatters)
		step.remote =
			draw_list(min_u64(step.length + pick(100), REGION_SIZE), DEFAULT_SGES);
	else
		step.remote = draw_list(step.length, 1);
	if (atomic)
		draw_operands(&step, responder);

	/* Only a fence orders a request after a read, and inline data does not wait for it. */
	if (after_fetch)
		step.flags |= IBV_SEND_FENCE;
	else if (!facts[opcode].fetches && step.length <= DEFAULT_INLINE && one_in(2))
		step.flags |= IBV_SEND_INLINE;
	if (facts[opcode].received && one_in(6))
		step.flags |= IBV_SEND_SOLICITED;
	return step;
}

static void transfer(memory to, const struct list *scatter, memory from, const struct list *gather,
		     uint32_t length)
{
	static uint8_t wire[REGION_SIZE];
	const struct span *span;
	uint32_t done;

	for (done = 0, span = gather->spans; done < length; done += span++->length)
		memcpy(wire + done, bytes_of(from, span), span->length);
	for (done = 0, span = scatter->spans; done < length; done += span++->length)
		memcpy(bytes_of(to, span), wire + done, min_u64(span->length, length - done));
}

static void predict(const struct step *step, memory requester, memory responder)
{
	uint8_t *target = bytes_of(responder, step->remote.spans);
	uint64_t word;

	if (facts[step->opcode].fetches)
		transfer(requester, &step->local, responder, &step->remote, step->length);
	else
		transfer(responder, &step->remote, requester, &step->local, step->length);
	if (!facts[step->opcode].atomic)
		return;
	memcpy(&word, target, sizeof(word));
	if (step->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		word += step->compare_add;
	else if (word == step->compare_add)
		word = step->swap;
	memcpy(target, &word, sizeof(word));
}

static int plan(struct step *steps, enum ibv_qp_type type, bool requester)
{
	size_t opcodes = type == IBV_QPT_RC ? ARRAY_SIZE(facts) : IBV_WR_RDMA_READ;
	int count = 1 + (int)pick(MAX_BATCH);
	bool after_fetch = false;

	for (int i = 0; i < count; i++) {
		enum ibv_wr_opcode opcode = pick(opcodes);

		/* Only a receive completion proves that unacknowledged requests have landed. */
		if (type == IBV_QPT_UC && i == count - 1 && !facts[opcode].received)
			opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
		steps[i] = draw_step(opcode, after_fetch, oracle[!requester]);
		predict(&steps[i], oracle[requester], oracle[!requester]);
		after_fetch |= facts[opcode].fetches;
	}
	steps[count - 1].unsignalled = false;
	return count;
}

static struct ibv_sge *to_sges(const struct list *list, struct ibv_sge *sges)
{
	for (int i = 0; i < list->count; i++) {
		const struct span *span = &list->spans[i];
		const struct ibv_mr *mr = regions[span->region];

		sges[i] = (struct ibv_sge){ (uintptr_t)mr->addr + span->offset, span->length,
					    mr->lkey };
	}
	return sges;
}

static void request(struct endpoint *ep, const struct step *steps, int count)
{
	peer_sync(ep->peer);
	for (int i = 0; i < count; i++) {
		const struct step *step = &steps[i];
		struct ibv_sge sges[DEFAULT_SGES];

		ep->remote = targets[step->remote.spans->region];
		post(ep, step->opcode, .id = i, .sges = to_sges(&step->local, sges),
		     .sge_count = step->local.count, .flags = step->flags,
		     .unsignalled = step->unsignalled, .immediate = step->immediate,
		     .remote_offset = step->remote.spans->offset, .compare_add = step->compare_add,
		     .swap = step->swap);
	}
	for (int i = 0; i < count; i++) {
		struct ibv_wc wc;

		if (steps[i].unsignalled)
			continue;
		wc = expect_wc(ep->cq, i, IBV_WC_SUCCESS);
		assert_int_equal(wc.opcode, facts[steps[i].opcode].sent);
		if (facts[steps[i].opcode].fetches)
			assert_int_equal(wc.byte_len, steps[i].length);
	}
	peer_sync(ep->peer);
}

static void expect_receive(struct endpoint *ep, const struct step *step, int id)
{
	struct ibv_wc wc = expect_wc(ep->cq, id, IBV_WC_SUCCESS);

	assert_int_equal(wc.opcode, facts[step->opcode].received);
	assert_int_equal(wc.byte_len, step->length);
	assert_int_equal(wc.qp_num, ep->qp->qp_num);
	assert_int_equal(wc.wc_flags, facts[step->opcode].immediate ? IBV_WC_WITH_IMM : 0);
	if (facts[step->opcode].immediate)
		assert_int_equal(be32toh(wc.imm_data), step->immediate);
}

static void respond(struct endpoint *ep, const struct step *steps, int count, bool poll_late)
{
	bool solicited = false;

	for (int i = 0; i < count; i++) {
		struct ibv_sge sges[DEFAULT_SGES];

		if (facts[steps[i].opcode].received)
			post_recv(ep, .id = i, .sges = to_sges(&steps[i].remote, sges),
				  .sge_count = facts[steps[i].opcode].scatters ?
						       steps[i].remote.count :
						       0);
		solicited |= steps[i].flags & IBV_SEND_SOLICITED;
	}
	assert_ok(ibv_req_notify_cq(ep->cq, true));
	peer_sync(ep->peer);
	if (poll_late)
		peer_sync(ep->peer);
	for (int i = 0; i < count; i++)
		if (facts[steps[i].opcode].received)
			expect_receive(ep, &steps[i], i);
	if (!poll_late)
		peer_sync(ep->peer);
	if (solicited)
		expect_cq_event(ep->cq);
}

static void compare(struct endpoint *ep, int batch)
{
	struct ibv_wc wc;

	assert_int_equal(ibv_poll_cq(ep->cq, 1, &wc), 0);
	assert_false(readable_within(ep->cq->channel->fd, 0));
	for (int region = 0; region < REGIONS; region++) {
		const uint8_t *real = regions[region]->addr, *expected = oracle[in_child()][region];
		size_t at = 0;

		if (!memcmp(real, expected, REGION_SIZE))
			continue;
		while (real[at] == expected[at])
			at++;
		fail_at(HERE, "batch %d: byte %zu of region %d is %#x, not %#x", batch, at, region,
			real[at], expected[at]);
	}
}

/* The program's own stores must reach the device as well. */
static void refill(int region, uint32_t seed)
{
	fill_pattern(oracle[0][region], REGION_SIZE, 2 * seed);
	fill_pattern(oracle[1][region], REGION_SIZE, 2 * seed + 1);
	memcpy(regions[region]->addr, oracle[in_child()][region], REGION_SIZE);
}

static void publish(struct endpoint *ep, int region, void *data)
{
	regions[region] = own(ibv_reg_mr(ep->pd, data, REGION_SIZE, ACCESS_ALL));
	targets[region].buffer = peer_swap(ep->peer, (uintptr_t)data);
	targets[region].rkey = peer_swap(ep->peer, regions[region]->rkey);
}

static void register_again(struct endpoint *ep, int region)
{
	void *data = regions[region]->addr;

	assert_ok(release(regions[region]));
	publish(ep, region, data);
}

static const struct transport {
	const char *name;
	enum ibv_qp_type type;
	bool srq;
} transports[] = {
	{ "rc", IBV_QPT_RC, false },
	{ "rc_srq", IBV_QPT_RC, true },
	{ "uc", IBV_QPT_UC, false },
};

static struct endpoint *set_up(const struct transport *transport)
{
	struct ibv_srq_init_attr init = { .attr = { DEFAULT_DEPTH, DEFAULT_SGES, 0 } };
	struct peer *peer = peer_fork();
	struct ibv_pd *pd = open_pd();
	struct ibv_srq *srq = transport->srq ? own(ibv_create_srq(pd, &init)) : NULL;
	struct endpoint *ep = endpoint_to(
		peer, OPTIONS(.type = transport->type, .pd = pd, .srq = srq, .channel = true));

	for (int region = 0; region < REGIONS; region++) {
		publish(ep, region,
			region < BUFFER_KINDS ? buffer_alloc(region, REGION_SIZE) : static_data);
		refill(region, region);
	}
	return ep;
}

TEST_EACH(random_batches_match_the_oracle, transports)
{
	struct endpoint *ep = set_up(row);

	chance_seed(row - transports);
	for (int batch = 0; batch < BATCHES; batch++) {
		struct step steps[MAX_BATCH];
		bool requester = one_in(2), poll_late = one_in(2);
		int count = plan(steps, row->type, requester);

		if (requester == in_child())
			request(ep, steps, count);
		else
			respond(ep, steps, count, poll_late);
		compare(ep, batch);
		if (one_in(12))
			register_again(ep, (int)pick(REGIONS));
		if (one_in(6))
			refill((int)pick(REGIONS), REGIONS + batch);
	}
	expect_no_event(ep->context);
}
