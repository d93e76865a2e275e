// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The input fills and damages the slots of the partner's ring, and the device serves them. */
#include <string.h>
#include <sys/mman.h>

#include "tests/fuzz/ring.h"

#define PLOT (RING_MAX_SPAN + 16384)
#define MOST_FRAGMENTS 3

/* Each plot of the arena has one region, which leaves out its last bytes. */
enum plot {
	PAGES,
	PARTIAL_PAGE,
	ON_DEMAND,
	READ_ONLY,
	LOCAL_ONLY, /* receives never name it */
	OTHER_DOMAIN, /* the bystander's */
	PLOTS,
};

static uint8_t *arena, forbidden[PLOT];
static struct ibv_mr *regions[PLOTS];
static struct request_ring *ring;
static struct ibv_qp *qps[IBV_QPT_UD + 1], *qp, *sound;
static struct end partner;
static uint32_t head, settled, psn;

static void poll_cq(void)
{
	struct ibv_wc wc;

	while (ibv_poll_cq(qp->recv_cq, 1, &wc) > 0) {
		milestones[RECEIVED].visits += !wc.status;
		milestones[LONG_RECEIVED].visits += !wc.status && wc.byte_len > RING_MAX_SPAN;
	}
}

static void poll_often(void)
{
	for (unsigned int polls = take_below(32); polls; polls--)
		poll_cq();
}

static uint32_t take_length(void)
{
	if (take_chance(8))
		return take_chance(2) ? PLOT - take_byte() : take_below(PLOT);
	return take_chance(2) ? take_byte() : sizeof(uint64_t);
}

/* Near either end of a region, and often over it. */
static uint64_t take_address(const struct ibv_mr *mr, uint32_t length)
{
	uint64_t start = (uintptr_t)mr->addr;

	if (take_chance(4))
		return take_chance(2) ? start + (int8_t)take_byte() :
					start + mr->length - length + (int8_t)take_byte();
	return start + take_byte() % 8 * sizeof(uint64_t);
}

static void post_receive(void)
{
	struct ibv_sge sges[LOOP_SGES];
	struct ibv_recv_wr *bad, wr = { .sg_list = sges, .num_sge = 1 + take_below(LOOP_SGES) };

	for (int i = 0; i < wr.num_sge; i++) {
		const struct ibv_mr *mr = regions[take_chance(4) ? take_below(LOCAL_ONLY) : PAGES];

		sges[i] = (struct ibv_sge){ (uintptr_t)mr->addr, mr->length, mr->lkey };
		if (take_chance(3))
			sges[i].length = take_byte();
	}
	ibv_post_recv(qp, &wr, &bad);
}

/* The stamp goes last, as a client's does. */
static void fill_slot(const struct ring_slot *sound_slot)
{
	struct ring_slot *place = &ring->slots[head % RING_SLOTS], slot;

	memcpy(&slot, sound_slot, sizeof(slot));
	if (take_chance(6))
		damage(&slot, sizeof(slot));
	memcpy((char *)place + 1, (char *)&slot + 1, sizeof(slot) - 1);
	place->stamp = ring_stamp(head++) | (take_chance(4) ? SLOT_IN_STREAM : 0);
}

/* It names the bystander's connection, or one end of it, and has the right PSN for it. */
static void impersonate(struct ring_slot *slot)
{
	const struct ibv_mr *mr = regions[OTHER_DOMAIN];

	slot->source_qpn = take_chance(2) ? partner.qpn : bystander_end.qpn;
	slot->dest_qpn = sound->qp_num;
	slot->key = mr->rkey;
	slot->address = (uintptr_t)mr->addr;
	state_of(sound, &slot->psn);
}

static void fill_fragments(struct ring_slot *slot)
{
	for (int left = MOST_FRAGMENTS; left && slot->offset < slot->length; left--) {
		uint32_t rest = slot->length - slot->offset;

		slot->span = min_u64(left > 1 && take_chance(3) ? take_below(rest + 1) : rest,
				     RING_MAX_SPAN + take_chance(16));
		/* Only the message's length is checked against the key. */
		if (take_chance(8))
			slot->span = min_u64(rest + 64 * take_byte(), RING_MAX_SPAN);
		slot->data = take_chance(4) ? RING_DATA_SIZE - slot->span + take_chance(4) :
					      take_byte() * CACHE_LINE;
		fill_slot(slot);
		slot->offset += slot->span;
	}
}

static void send_message(void)
{
	static const uint8_t opcodes[] = { ARBEL_OP_WRITE,	    ARBEL_OP_SEND,
					   ARBEL_OP_READ,	    ARBEL_OP_WRITE_IMM,
					   ARBEL_OP_SEND_IMM,	    ARBEL_OP_FETCH_ADD,
					   ARBEL_OP_COMPARE_SWAP,   ARBEL_OP_ATOMIC_WRITE,
					   ARBEL_OP_SEND_INVALIDATE };
	const struct ibv_mr *mr = regions[take_chance(3) ? take_below(PLOTS) : PAGES];
	struct ring_slot slot = { .opcode = take_from(opcodes),
				  .flags = FIELD_PREP(SLOT_TRANSPORT, qp->qp_type) |
					   FIELD_PREP(SLOT_MTU, IBV_MTU_1024),
				  .dest_qpn = qp->qp_num,
				  .source_qpn = partner.qpn,
				  .psn = psn,
				  .key = qp->qp_type == IBV_QPT_UD ? LOOP_QKEY : mr->rkey,
				  .immediate = htobe32(mr->rkey) };

	slot.length = operation_of(slot.opcode)->flags & OP_WORD ? sizeof(uint64_t) : take_length();
	slot.address = take_address(mr, slot.length);
	if (take_chance(32))
		slot.xrc_target = QPN_MASK - take_below(2 * XRC_TARGETS);
	if (take_chance(16))
		impersonate(&slot);
	else
		psn = request_next_psn(&(struct request){
			.mtu = IBV_MTU_1024, .psn = psn, .length = slot.length });
	if (slot.length > sizeof(slot.bytes)) {
		fill_fragments(&slot);
		return;
	}
	slot.flags |= SLOT_INLINE;
	memset(slot.bytes, 1 + take_byte(), sizeof(slot.bytes));
	fill_slot(&slot);
}

static void wake(void)
{
	partner_says(MESSAGE_RING);
}

/* The owner may be reading it at this moment. */
static void damage_slot(void)
{
	damage(&ring->slots[(head - 1 - take_below(4)) % RING_SLOTS], sizeof(struct ring_slot));
}

/* Old slots come back to life. */
static void damage_stamps(void)
{
	uint32_t count = take_chance(8) ? RING_SLOTS : take_byte() % 8;
	uint8_t flip = take_chance(4) ? take_byte() : 0;

	for (uint32_t i = 0; i < count; i++)
		ring->slots[(head + i) % RING_SLOTS].stamp = ring_stamp(head + i) ^ flip;
}

static void damage_claimed(void)
{
	uint32_t claimed = head + (int8_t)take_byte();

	if (take_chance(2))
		damage(&claimed, sizeof(claimed));
	ring->claimed = claimed;
}

static void damage_header(void)
{
	*(take_chance(2) ? &ring->answer_watcher : &ring->slot_watcher) = take_byte();
	if (take_chance(4))
		damage((void *)ring->answers, sizeof(ring->answers));
}

static void damage_data(void)
{
	memset(ring->data + take_byte() * CACHE_LINE, take_byte(), take_byte());
}

static void arm(void)
{
	ibv_req_notify_cq(qp->recv_cq, false);
}

static bool is_filled(uint32_t index)
{
	return (ring->slots[index % RING_SLOTS].stamp & RING_STAMP) == ring_stamp(index);
}

/* A command waits for the agent to end its batch, of which it may give some slots back. */
static bool has_caught_up(void)
{
	uint32_t claimed = ring->claimed;

	if (is_filled(claimed))
		return false;
	state_of(qp, &psn);
	return ring->claimed == claimed;
}

/* Whatever the ring holds, the owner must get through it. Then we take up from where it is. */
static void settle(void)
{
	unsigned int turns = 0;

	for (poll_cq(); !has_caught_up(); poll_cq()) {
		if (turns)
			wake();
		keep_waiting(&turns);
	}
	for (uint32_t index = settled; index != head; index++) {
		uint8_t answer = ring->answers[index % RING_SLOTS] ^ ring_stamp(index);

		milestones[SLOT_DONE].visits += answer == RESP_DONE;
		milestones[SLOT_REFUSED].visits += resp_is_refusal(answer);
		milestones[SLOT_NOT_READY].visits += answer >= RESP_RNR && answer < RESP_LANDED;
	}
	head = settled = ring->claimed;
	for (uint32_t i = 0; i < RING_SLOTS; i++)
		ring->slots[(head + i) % RING_SLOTS].stamp = ring_stamp(head + i) ^ RING_STAMP;
}

static void settle_and_mend(void)
{
	settle();
	if (state_of(qp, NULL) == IBV_QPS_ERR)
		connect_to_partner(qp, psn, 0);
}

static void check_arena(void)
{
	for (size_t plot = 0; plot < PLOTS; plot++) {
		size_t open = plot < READ_ONLY ? regions[plot]->length : 0;

		require(!memcmp(arena + plot * PLOT + open, forbidden, PLOT - open));
	}
}

void owner_start(struct ibv_pd *pd, struct request_ring *partners, struct ibv_qp *bystanders)
{
	const int all = IBV_ACCESS_LOCAL_WRITE | REMOTE_RIGHTS;
	const int rights[PLOTS] = { all,
				    all,
				    all | IBV_ACCESS_ON_DEMAND,
				    IBV_ACCESS_REMOTE_READ,
				    IBV_ACCESS_LOCAL_WRITE,
				    all };

	ring = partners;
	sound = bystanders;
	head = settled = ring->claimed;
	arena = mmap(NULL, (size_t)PLOTS * PLOT, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	require(arena != MAP_FAILED);
	memset(forbidden, FORBIDDEN, PLOT);
	for (size_t plot = 0; plot < PLOTS; plot++) {
		regions[plot] = ibv_reg_mr(plot == OTHER_DOMAIN ? sound->pd : pd,
					   memset(arena + plot * PLOT, FORBIDDEN, PLOT),
					   plot == PARTIAL_PAGE ? 2000 : PLOT - 128, rights[plot]);
		require(regions[plot]);
	}
	for (enum ibv_qp_type type = IBV_QPT_RC; type <= IBV_QPT_UD; type++)
		qps[type] = loop_create_qp(pd, type, NULL);
}

void owner_run(void)
{
	static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD };
	static void (*const steps[])(void) = {
		send_message,	 send_message,	  send_message, send_message,  send_message,
		post_receive,	 post_receive,	  post_receive, poll_often,    wake,
		settle_and_mend, settle_and_mend, damage_slot,	damage_stamps, damage_claimed,
		damage_header,	 damage_data,	  arm,
	};

	qp = qps[take_from(types)];
	psn = PSN_MASK - take_byte();
	partner = connect_to_partner(qp, psn, 0);
	for (unsigned int step = 0; step < MAX_STEPS && input_left(); step++)
		take_from(steps)();
	settle();
	loop_move(qp, IBV_QPS_RESET);
	check_arena();
}
