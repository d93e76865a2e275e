// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A long stream of every kind of request, while the owner keeps changing how it waits. The parent
 * plans each pass, and plays it on a plain copy of both memories.
 *
 * Each buffer begins with a pool, in which requests overlap at will. What reads, atomics and sends
 * bring lands behind it, each byte once in a pass, and so can be checked when it completes.
 */
#include <endian.h>

#include "tests/ring/common.h"
#include "tests/support/opcodes.h"

#define STEPS 2000
#define LEAST_PASSES 3
#define LEAST_LAPS 8
#define WINDOW 700 /* more than the ring has slots */
#define POOL (4 * MIB)
#define SIZE (3 * POOL)
#define HOT_BYTES (8 * KIB)
#define LONGEST_USUAL (150 * KIB)
#define LONGEST_RUN 100
#define LONGEST_SPELL_US 3000
#define LONGEST_GAP 9

enum side {
	CLIENT,
	OWNER,
};

struct list {
	int count;
	struct {
		uint32_t offset, length;
	} pieces[DEFAULT_SGES];
};

struct step {
	enum ibv_wr_opcode opcode;
	unsigned int flags;
	bool unsignalled;
	uint32_t length;
	uint64_t compare_add, swap;
	struct list lists[2]; /* the owner's is its receive's, or the one target */
};

/* Shared by both processes. */
static struct plan {
	uint8_t memory[2][SIZE];
	uint32_t landed[2];
	struct step steps[STEPS];
	bool is_over;
} * plan;

/* Around the sizes at which a request leaves its slot, its CQE, one fragment and the ring. */
static uint32_t draw_length(unsigned int kind)
{
	static const uint32_t edges[] = { 0, 8, 16, 512, 4 * KIB, 32 * KIB, 128 * KIB };
	static const uint32_t bounds[] = { 17, 17, 17, 100, 100, 1000, 1000, 10000 };

	if (one_in(40))
		return max_u64(edges[pick(ARRAY_SIZE(edges))] + pick(3), 1) - 1;
	return pick(one_in(100) ? LONGEST_USUAL : bounds[kind % ARRAY_SIZE(bounds)]);
}

static uint32_t place_in_pool(uint32_t length)
{
	return pick(min_u64(POOL - length, one_in(2) ? HOT_BYTES : POOL) + 1);
}

static uint32_t place_behind_pool(enum side side, uint32_t length)
{
	plan->landed[side] += pick(LONGEST_GAP) + length;
	assert_in_range(plan->landed[side], POOL, SIZE);
	return plan->landed[side] - length;
}

static struct list draw_list(enum side side, uint32_t length, int most, bool lands)
{
	struct list list = {};

	for (uint32_t piece; length; length -= piece, list.count++) {
		piece = list.count == most - 1 || !one_in(3) ? length : 1 + pick(length);
		list.pieces[list.count].length = piece;
		list.pieces[list.count].offset =
			lands ? place_behind_pool(side, piece) : place_in_pool(piece);
	}
	return list;
}

static void transfer(const struct step *step, enum side to)
{
	static uint8_t message[POOL];
	const struct list *gather = &step->lists[!to], *scatter = &step->lists[to];

	for (uint32_t i = 0, done = 0; done < step->length; done += gather->pieces[i++].length)
		memcpy(message + done, &plan->memory[!to][gather->pieces[i].offset],
		       gather->pieces[i].length);
	for (uint32_t i = 0, done = 0; done < step->length; done += scatter->pieces[i++].length)
		memcpy(&plan->memory[to][scatter->pieces[i].offset], message + done,
		       scatter->pieces[i].length);
}

static void plan_atomic(struct step *step)
{
	uint32_t *offset = &step->lists[OWNER].pieces[0].offset;
	uint64_t *word;

	*offset = ALIGN_DOWN(*offset, WORD);
	word = (uint64_t *)&plan->memory[OWNER][*offset];
	step->swap = (uint64_t)pick(INT32_MAX) << 33 | pick(INT32_MAX);
	step->compare_add = one_in(2) ? *word : ~step->swap;
	transfer(step, CLIENT);
	if (step->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		*word += step->compare_add;
	else if (*word == step->compare_add)
		*word = step->swap;
}

static void plan_step(struct step *step, enum ibv_wr_opcode opcode, uint32_t length)
{
	bool fetches = facts[opcode].fetches, scatters = facts[opcode].scatters;

	length = facts[opcode].atomic ? WORD : length;
	*step = (struct step){ .opcode = opcode, .length = length, .unsignalled = one_in(3) };
	step->lists[CLIENT] =
		draw_list(CLIENT, length, facts[opcode].atomic ? 1 : DEFAULT_SGES, fetches);
	step->lists[OWNER] = draw_list(OWNER, length, scatters ? DEFAULT_SGES : 1, scatters);
	if (!fetches && length <= DEFAULT_INLINE && one_in(2))
		step->flags |= IBV_SEND_INLINE;
	/* Only a fence keeps a request from changing what an earlier read finds. */
	if (step > plan->steps && facts[step[-1].opcode].fetches)
		step->flags |= IBV_SEND_FENCE;
	if (facts[opcode].atomic)
		plan_atomic(step);
	else
		transfer(step, fetches ? CLIENT : OWNER);
}

/* In runs of one opcode, since a change of direction drains the ring. */
static void plan_pass(void)
{
	static const enum ibv_wr_opcode longest[] = { IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
						      IBV_WR_SEND, IBV_WR_RDMA_WRITE_WITH_IMM };
	const size_t gap = STEPS / ARRAY_SIZE(longest), first = pick(gap);
	unsigned int run = 0, opcode = 0, kind = 0;

	plan->landed[CLIENT] = plan->landed[OWNER] = POOL;
	plan->is_over = false;
	for (size_t i = 0; i < STEPS; i++, run--) {
		if (!run) {
			run = 1 + pick(one_in(4) ? LONGEST_RUN : 4);
			opcode = pick(ARRAY_SIZE(facts));
			kind = pick(INT32_MAX);
		}
		if (i % gap == first)
			plan_step(&plan->steps[i], longest[i / gap], MIB + pick(5 * MIB / 2));
		else
			plan_step(&plan->steps[i], opcode, draw_length(kind));
	}
	plan->steps[STEPS - 1].unsignalled = false;
}

static struct ibv_sge *to_sges(const struct endpoint *ep, const struct list *list,
			       struct ibv_sge *sges)
{
	for (int i = 0; i < list->count; i++)
		sges[i] = sge_at(ep, list->pieces[i].offset, list->pieces[i].length);
	return sges;
}

static void compare(const struct endpoint *ep, size_t offset, size_t length)
{
	const uint8_t *expected = plan->memory[in_child()];

	if (!memcmp(ep->buffer + offset, expected + offset, length))
		return;
	while (ep->buffer[offset] == expected[offset])
		offset++;
	fail_at(HERE, "byte %zu is %#x, not %#x", offset, ep->buffer[offset], expected[offset]);
}

static void check_completion(const struct endpoint *ep, const struct ibv_wc *wc, size_t id)
{
	const struct step *step = &plan->steps[id];
	const struct list *list = &step->lists[in_child()];
	bool lands = in_child() ? facts[step->opcode].scatters : facts[step->opcode].fetches;

	assert_int_equal(wc->status, IBV_WC_SUCCESS);
	assert_int_equal(wc->wr_id, id);
	assert_int_equal(wc->opcode,
			 in_child() ? facts[step->opcode].received : facts[step->opcode].sent);
	if (in_child() || lands)
		assert_int_equal(wc->byte_len, step->length);
	if (in_child())
		assert_int_equal(wc->wc_flags, facts[step->opcode].immediate ? IBV_WC_WITH_IMM : 0);
	if (in_child() && facts[step->opcode].immediate)
		assert_int_equal(be32toh(wc->imm_data), id);
	for (int i = 0; lands && i < list->count; i++)
		compare(ep, list->pieces[i].offset, list->pieces[i].length);
}

static void post_step(struct endpoint *ep, size_t id)
{
	const struct step *step = &plan->steps[id];
	const struct list *list = &step->lists[CLIENT];
	struct ibv_sge sges[DEFAULT_SGES];

	post(ep, step->opcode, .id = id, .sges = to_sges(ep, list, sges), .sge_count = list->count,
	     .flags = step->flags, .unsignalled = step->unsignalled, .immediate = id,
	     .remote_offset = step->lists[OWNER].pieces[0].offset, .compare_add = step->compare_add,
	     .swap = step->swap);
}

static void request(struct endpoint *ep, struct tally *tally)
{
	for (size_t posted = 0, next = 0; next < STEPS; next++) {
		struct ibv_wc wc;

		while (posted < STEPS && posted < next + WINDOW)
			post_step(ep, posted++);
		if (plan->steps[next].unsignalled)
			continue;
		/* A client that spins takes its requests back sooner than one that naps. */
		for (int spins = one_in(4) ? 1000 : 0; !ibv_poll_cq(ep->cq, 1, &wc); spins--) {
			if (!spins) {
				wc = next_wc(ep->cq);
				break;
			}
		}
		check_completion(ep, &wc, next);
		tally_update(tally);
	}
	store_release(&plan->is_over, true);
}

static size_t next_receive(size_t id)
{
	while (id < STEPS && !facts[plan->steps[id].opcode].received)
		id++;
	return id;
}

static void post_receives(struct endpoint *ep)
{
	for (size_t id = next_receive(0); id < STEPS; id = next_receive(id + 1)) {
		const struct step *step = &plan->steps[id];
		struct ibv_sge sges[DEFAULT_SGES];

		post_recv(ep, .id = id, .sges = to_sges(ep, &step->lists[OWNER], sges),
			  .sge_count = facts[step->opcode].scatters ? step->lists[OWNER].count : 0);
	}
}

static size_t take_receives(struct endpoint *ep, size_t next)
{
	for (struct ibv_wc wc; ibv_poll_cq(ep->cq, 1, &wc); next = next_receive(next + 1)) {
		assert_true(next < STEPS);
		check_completion(ep, &wc, next);
	}
	return next;
}

static void respond(struct endpoint *ep)
{
	enum {
		BLOCK,
		SLEEP_ON_CHANNEL,
		SPIN_ON_MEMORY,
		SPIN_ON_CQ,
		POLL,
		HABITS = 2 * POLL
	};
	size_t next = next_receive(0);

	while (!load_acquire(&plan->is_over)) {
		unsigned int habit = pick(HABITS), us = pick(LONGEST_SPELL_US);
		uint64_t end = monotonic_ns() + us * NSEC_PER_USEC;

		if (habit == BLOCK) {
			usleep(us);
		} else if (habit == SLEEP_ON_CHANNEL) {
			assert_ok(ibv_req_notify_cq(ep->cq, false));
			next = take_receives(ep, next);
			if (readable_within(ep->cq->channel->fd, us / 1000 + 1))
				expect_cq_event(ep->cq);
		} else {
			while (!load_acquire(&plan->is_over) && monotonic_ns() < end) {
				if (habit != SPIN_ON_MEMORY)
					next = take_receives(ep, next);
				if (habit >= POLL)
					poll_briefly();
			}
		}
	}
	assert_int_equal(take_receives(ep, next), STEPS);
}

static bool is_enough(const struct tally *tally)
{
	return tally->done >= LEAST_LAPS * ring_slots &&
	       tally->done_bytes >= LEAST_LAPS * ring_data_size &&
	       (tally->withdrawn || cma_is_denied());
}

TEST(every_byte_and_completion_is_right_however_the_owner_waits)
{
	struct endpoint *ep;
	struct tally tally;
	int passes = 0;

	plan = (struct plan *)buffer_alloc(BUFFER_FILE, sizeof(*plan));
	ep = ring_pair(OPTIONS(.size = SIZE, .cap = { STEPS, STEPS }, .channel = true));
	tally = tally_start();
	chance_seed(in_child());
	fill_pattern(ep->buffer, POOL, in_child());
	memcpy(plan->memory[in_child()], ep->buffer, SIZE);
	peer_sync(ep->peer);
	do {
		if (in_parent())
			plan_pass();
		peer_sync(ep->peer);
		if (in_child())
			post_receives(ep);
		peer_sync(ep->peer);
		if (in_parent())
			request(ep, &tally);
		else
			respond(ep);
		compare(ep, 0, SIZE);
	} while (!was_seen(ep, ++passes >= LEAST_PASSES && is_enough(&tally)));
	if (in_parent())
		print_message(
			"%d passes: the owner did %zu slots and %zu MiB; %zu were withdrawn\n",
			passes, tally.done, tally.done_bytes / MIB, tally.withdrawn);
}
