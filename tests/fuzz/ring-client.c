// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The device sends requests by its ring to the partner, and the input answers them. Each must
 * complete once and in order, and may change only the bytes that it was to fetch into.
 */
#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/ring.h"

#define ARENA (PARTNER_BYTES + 4096)

static uint8_t *arena, forbidden[ARENA];
static struct ibv_mr *region;
static struct request_ring *ring;
static struct ibv_qp *qps[IBV_QPT_UC + 1], *qp;
static struct end partner;
static uint32_t answered; /* the first slot that has had no answer in its turn */
static uint64_t posted, completed;
static bool has_failed;

static struct ibv_sge fetched[MAX_STEPS * LOOP_SGES];
static size_t fetched_count;

static void poll_cq(void)
{
	struct ibv_wc wc;

	while (ibv_poll_cq(qp->send_cq, 1, &wc) > 0) {
		require(wc.wr_id == completed++ && completed <= posted);
		require(!has_failed || wc.status == IBV_WC_WR_FLUSH_ERR);
		has_failed = wc.status;
		milestones[SENT].visits += !wc.status;
		milestones[FETCHED].visits += !wc.status && wc.opcode >= IBV_WC_RDMA_READ;
		milestones[FAILED].visits += wc.status == IBV_WC_REM_ACCESS_ERR;
	}
}

static void poll_often(void)
{
	for (unsigned int polls = take_byte(); polls; polls--)
		poll_cq();
}

static struct ibv_sge take_sge(uint32_t most)
{
	uint32_t length = take_chance(2) ? take_byte() : sizeof(uint64_t);

	if (take_chance(8))
		length = take_below(take_chance(4) ? most : RING_MAX_SPAN);
	return (struct ibv_sge){ (uintptr_t)arena + take_byte() * sizeof(uint64_t), length,
				 region->lkey };
}

static void post_requests(void)
{
	struct ibv_sge sges[LOOP_SGES];
	struct ibv_send_wr *bad, wr = {
		.opcode =
			take_below(qp->qp_type == IBV_QPT_RC ? IBV_WR_LOCAL_INV : IBV_WR_RDMA_READ),
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = sges,
		.num_sge = take_chance(4) ? (int)take_below(LOOP_SGES + 1) : 1,
		.wr.rdma = { partner.address, partner.rkey },
	};

	for (int i = 0; i < wr.num_sge; i++)
		sges[i] = take_sge(PARTNER_BYTES / wr.num_sge);
	if (wr.opcode > IBV_WR_RDMA_READ) {
		wr.wr.atomic = (__typeof__(wr.wr.atomic)){ partner.address, 1, 1, partner.rkey };
		wr.num_sge = 1;
		sges[0] = take_sge(1);
		sges[0].length = sizeof(uint64_t);
	}
	for (int i = 0; wr.opcode >= IBV_WR_RDMA_READ && i < wr.num_sge; i++)
		fetched[fetched_count++] = sges[i];
	for (uint32_t count = 1 + take_below(8); count && posted - completed < LOOP_DEPTH;
	     count--) {
		wr.wr_id = posted++;
		require(!ibv_post_send(qp, &wr, &bad));
	}
}

/* The stamps change where the client is to go on. Only a whole number of laps could be missed. */
static uint32_t find_head(void)
{
	uint32_t index = answered;

	while ((ring->slots[index % RING_SLOTS].stamp & RING_STAMP) == ring_stamp(index))
		index++;
	return index;
}

static void answer(uint32_t count, uint8_t status)
{
	uint32_t filled = find_head() - answered;

	milestones[PIPELINED].visits += filled > 1;
	count = min_u64(count, filled);
	ring->claimed = answered + count;
	for (; count; count--, answered++) {
		struct ring_slot *slot = &ring->slots[answered % RING_SLOTS];

		/* A result that would show if too much of it were copied. */
		if (slot->flags & SLOT_INLINE)
			memset(slot->bytes, 1, sizeof(slot->bytes));
		ring->answers[answered % RING_SLOTS] = status ^ ring_stamp(answered);
	}
}

static void answer_well(void)
{
	answer(take_chance(2) ? take_byte() : RING_SLOTS, RESP_DONE);
	poll_cq();
}

/* Seldom RESP_OWNER, after which the QP takes a fifth of a second to change its state. */
static uint8_t take_status(void)
{
	uint8_t status = take_chance(3) ? take_byte() : take_below(RESP_LATER + 1);

	return status % RING_STAMP == RESP_OWNER && !take_chance(64) ? RESP_RNR + 1 : status;
}

static void answer_badly(void)
{
	answer(1 + take_below(4), take_status() % RING_STAMP);
}

/* Out of turn: before the slot has been filled, or when it has been answered already. */
static void damage_answers(void)
{
	uint32_t index = answered + (int8_t)take_byte() / 16;
	uint8_t status = take_status();

	for (uint32_t count = take_chance(16) ? RING_SLOTS : 1 + take_below(4); count;
	     count--, index++)
		ring->answers[index % RING_SLOTS] = status ^ ring_stamp(index);
}

/* The client is never to read back what it has put there. */
static void damage_slot(void)
{
	damage((char *)&ring->slots[(answered + take_below(4)) % RING_SLOTS] + 1,
	       sizeof(struct ring_slot) - 1);
}

static void damage_claimed(void)
{
	uint32_t claimed = answered + (int8_t)take_byte();

	if (take_chance(2))
		damage(&claimed, sizeof(claimed));
	ring->claimed = claimed;
}

static void damage_watcher(void)
{
	*(take_chance(2) ? &ring->answer_watcher : &ring->slot_watcher) =
		take_chance(2) ? take_byte() : WATCHER_POLL;
}

static void wake(void)
{
	partner_says(MESSAGE_RING_ANSWERED);
}

static void arm(void)
{
	ibv_req_notify_cq(qp->send_cq, false);
}

/* Answers every slot of the last lap, which also takes back all answers to the next. */
static void answer_everything(uint8_t status)
{
	answered = find_head();
	ring->claimed = answered;
	for (uint32_t index = answered - RING_SLOTS; index != answered; index++)
		ring->answers[index % RING_SLOTS] = status ^ ring_stamp(index);
}

/* Requests that are refused must end. Only a long RNR delay is cut short by a flush. */
static void finish(void)
{
	for (unsigned int turns = 0;; keep_waiting(&turns)) {
		answer_everything(RESP_ACCESS_ERROR);
		poll_cq();
		if (completed == posted)
			return;
		wake();
		if (turns == 4 * LOOP_DEPTH)
			loop_move(qp, IBV_QPS_ERR);
	}
}

static void check_arena(void)
{
	while (fetched_count) {
		const struct ibv_sge *sge = &fetched[--fetched_count];

		memset(u64_to_ptr(sge->addr), FORBIDDEN, sge->length);
	}
	require(!memcmp(arena, forbidden, ARENA));
}

void client_start(struct ibv_pd *pd, struct request_ring *ours)
{
	ring = ours;
	answered = ring->claimed;
	require((arena = malloc(ARENA)));
	memset(forbidden, FORBIDDEN, ARENA);
	region = ibv_reg_mr(pd, memset(arena, FORBIDDEN, ARENA), ARENA, IBV_ACCESS_LOCAL_WRITE);
	require(region);
	for (enum ibv_qp_type type = IBV_QPT_RC; type <= IBV_QPT_UC; type++)
		qps[type] = loop_create_qp(pd, type, NULL);
}

void client_run(void)
{
	static void (*const steps[])(void) = {
		post_requests,	post_requests,	post_requests,	post_requests,
		answer_well,	answer_well,	answer_well,	answer_well,
		poll_often,	wake,		answer_badly,	damage_slot,
		damage_answers, damage_claimed, damage_watcher, arm,
	};

	qp = qps[take_chance(8) ? IBV_QPT_UC : IBV_QPT_RC];
	partner = connect_to_partner(qp, PSN_MASK - take_byte(), take_chance(2) ? 7 : 0);
	posted = completed = has_failed = 0;
	ring->slot_watcher = WATCHER_POLL;
	/* What a read brings differs from what it lands on. */
	memset(ring->data, 1, RING_DATA_SIZE);
	for (unsigned int step = 0; step < MAX_STEPS && input_left(); step++)
		take_from(steps)();
	finish();
	loop_move(qp, IBV_QPS_RESET);
	answer_everything(RESP_SILENCE);
	check_arena();
}
