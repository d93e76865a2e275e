// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Damaged WQEs, CQEs and doorbell records. The provider writes a request, and the input
 * damages it before the device looks. No byte may change that no key lets be written,
 * other QPs must go on working, and the damaged ones must still be destroyed.
 */
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "providers/arbel/cq.h"
#include "providers/arbel/qp.h"
#include "providers/arbel/srq.h"
#include "tests/fuzz/loop.h"
#include "tests/fuzz/target.h"

#define MAX_STEPS 48
#define PLOT 16384
#define FORBIDDEN 0x5a

enum {
	SENT,
	RECEIVED,
	FAILED,
};

struct milestone milestones[] = {
	[SENT] = { "sends completed" },
	[RECEIVED] = { "receives completed" },
	[FAILED] = { "malformed requests failed" },
	{},
};

/* Each plot of the arena has one region, which leaves out its last bytes. */
enum plot {
	PAGES,
	PARTIAL_PAGE, /* too small to adopt */
	ON_DEMAND,
	READ_ONLY,
	OTHER_DOMAIN,
	PLOTS,
};

static const size_t lengths[PLOTS] = { PLOT - 64, 2000, PLOT - 64, PLOT - 64, PLOT - 64 };
static uint8_t *arena, forbidden[PLOT];
static struct ibv_mr *regions[PLOTS];
static struct ibv_mr *landing; /* the bystanders' own, since the others may still be writing */
static struct ibv_pd *pd;
static struct ibv_ah *ah;
static struct loop bystanders, loop;
static struct ibv_mw *window; /* NULL on the card */
static void (*ring_send)(__u64 qp);

static struct ibv_sge take_sge(void)
{
	const struct ibv_mr *mr = regions[take_chance(2) ? take_below(PLOTS) : PAGES];
	struct ibv_sge sge = { (uintptr_t)mr->addr + take_byte() * 8L, 8, mr->lkey };

	if (take_chance(2))
		sge.length = take_chance(4) ? take_below(PLOT) : take_byte();
	return sge;
}

static int take_sges(struct ibv_sge sges[LOOP_SGES])
{
	int count = take_chance(4) ? (int)take_below(LOOP_SGES + 1) : 1;

	for (int i = 0; i < count; i++)
		sges[i] = take_sge();
	return count;
}

static void damage_wqe(const struct arbel_queue *queue, char *buffer, uint32_t counter, size_t size)
{
	if (queue->geometry.depth)
		damage(buffer + arbel_wqe_offset(&queue->geometry, counter), size);
}

/* The program's doorbell is held back, so that the damage comes first. */
static void ring_later(__u64 qp)
{
}

static void ring(struct arbel_qp *qp)
{
	if (ring_send)
		ring_send(qp->ring.token);
}

static void aim(struct ibv_send_wr *wr, int end)
{
	struct ibv_sge far = take_sge();
	uint32_t key = window && take_chance(8) ? window->rkey : far.lkey;

	if (window && wr->opcode == IBV_WR_BIND_MW) {
		wr->bind_mw.mw = window;
		wr->bind_mw.rkey = window->rkey;
		wr->bind_mw.bind_info = (struct ibv_mw_bind_info){ regions[PAGES], far.addr,
								   far.length, REMOTE_RIGHTS };
	} else if (wr->opcode == IBV_WR_LOCAL_INV || wr->opcode == IBV_WR_SEND_WITH_INV) {
		wr->invalidate_rkey = window ? window->rkey : key;
	}
	if (loop.qp[end]->qp_type == IBV_QPT_UD) {
		wr->wr.ud = (__typeof__(wr->wr.ud)){ ah, loop.qp[!end]->qp_num, LOOP_QKEY };
	} else if (wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
		   wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr->wr.atomic = (__typeof__(wr->wr.atomic)){ far.addr, take_byte(), 1, key };
	} else {
		wr->wr.rdma = (__typeof__(wr->wr.rdma)){ far.addr, key };
	}
}

static void post_send(int end)
{
	struct arbel_qp *qp = to_arbel_qp(loop.qp[end]);
	struct ibv_sge sges[LOOP_SGES];
	struct ibv_send_wr *bad, wr = {
		.opcode = take_below(window ? IBV_WR_SEND_WITH_INV + 1 : IBV_WR_LOCAL_INV),
		.send_flags = IBV_SEND_SIGNALED ^ (take_chance(4) ? take_below(16) : 0),
		.sg_list = sges,
	};

	wr.num_sge = take_sges(sges);
	aim(&wr, end);
	if (ibv_post_send(loop.qp[end], &wr, &bad))
		return;
	if (take_chance(4))
		damage_wqe(&qp->sq, qp->ring.buffer, qp->sq.head - 1, BIT(qp->sq.geometry.shift));
	/* Its opcode and size are in the one before. */
	if (take_chance(8))
		damage_wqe(&qp->sq, qp->ring.buffer, qp->sq.head - 2, 2 * sizeof(uint32_t));
	if (!take_chance(4))
		ring(qp);
}

static void post_receive(int end)
{
	struct ibv_srq *srq = loop.qp[end]->srq;
	struct arbel_qp *qp = to_arbel_qp(loop.qp[end]);
	const struct arbel_queue *queue = srq ? &to_arbel_srq(srq)->queue : &qp->rq;
	struct ibv_sge sges[LOOP_SGES];
	struct ibv_recv_wr *bad, wr = { .sg_list = sges };

	wr.num_sge = take_sges(sges);
	if (wr.num_sge && !take_chance(4))
		sges[0].length = 1000;
	if (srq ? ibv_post_srq_recv(srq, &wr, &bad) : ibv_post_recv(loop.qp[end], &wr, &bad))
		return;
	if (take_chance(4))
		damage_wqe(queue, srq ? to_arbel_srq(srq)->ring.buffer : qp->ring.buffer,
			   queue->head - 1, BIT(queue->geometry.shift));
}

static void poll_end(int end)
{
	struct ibv_wc wcs[4];
	int count = ibv_poll_cq(loop.qp[end]->send_cq, ARRAY_SIZE(wcs), wcs);

	for (int i = 0; i < count; i++) {
		if (!wcs[i].status)
			milestones[wcs[i].opcode & IBV_WC_RECV ? RECEIVED : SENT].visits++;
		milestones[FAILED].visits += wcs[i].status == IBV_WC_LOC_QP_OP_ERR;
	}
}

static void damage_record(int end)
{
	struct ibv_qp *qp = loop.qp[end];
	struct arbel_ring *rings[] = { &to_arbel_qp(qp)->ring, &to_arbel_cq(qp->send_cq)->ring,
				       qp->srq ? &to_arbel_srq(qp->srq)->ring : NULL };
	struct arbel_ring *chosen = take_from(rings);
	union arbel_doorbell *record = chosen ? take_from(chosen->record) : NULL;

	if (record && take_chance(2))
		record->word[0] = htobe32(be32toh(record->word[0]) + (int8_t)take_byte());
	else if (record)
		damage(record, sizeof(*record));
	ring(to_arbel_qp(qp));
}

static void damage_cqe(int end)
{
	struct arbel_cq *cq = to_arbel_cq(loop.qp[end]->send_cq);

	damage(arbel_cq_entry(cq, cq->consumer + take_below(2), !arbel_ring_is_own(&cq->ring)),
	       sizeof(struct arbel_cqe));
}

static void arm(int end)
{
	ibv_req_notify_cq(loop.qp[end]->send_cq, take_chance(2));
}

static void resize(int end)
{
	ibv_resize_cq(loop.qp[end]->send_cq, 1 + take_byte());
}

/* It may be refused: the QP may have failed. */
static void change_state(int end)
{
	static const enum ibv_qp_state states[] = { IBV_QPS_RTS, IBV_QPS_SQD, IBV_QPS_ERR };

	ibv_modify_qp(loop.qp[end], &(struct ibv_qp_attr){ .qp_state = take_from(states) },
		      IBV_QP_STATE);
}

static void check_bystanders(void)
{
	struct ibv_sge sge = { (uintptr_t)landing->addr, landing->length, landing->lkey };
	struct ibv_send_wr *bad, wr = { .opcode = IBV_WR_RDMA_READ,
					.send_flags = IBV_SEND_SIGNALED,
					.sg_list = &sge,
					.num_sge = 1,
					.wr.rdma = { (uintptr_t)regions[READ_ONLY]->addr,
						     regions[READ_ONLY]->rkey } };
	struct ibv_wc wc;
	int count;

	memset(landing->addr, 0, sge.length);
	require(!ibv_post_send(bystanders.qp[0], &wr, &bad));
	ring(to_arbel_qp(bystanders.qp[0]));
	while (!(count = ibv_poll_cq(bystanders.qp[0]->send_cq, 1, &wc)))
		sched_yield();
	require(count == 1 && wc.status == IBV_WC_SUCCESS);
	require(!memcmp(landing->addr, forbidden, sge.length));
}

static void check_arena(void)
{
	for (size_t plot = 0; plot < PLOTS; plot++) {
		size_t open = plot < READ_ONLY ? lengths[plot] : 0;

		require(!memcmp(arena + plot * PLOT + open, forbidden, PLOT - open));
	}
}

void target_start(void)
{
	const int all = IBV_ACCESS_LOCAL_WRITE | REMOTE_RIGHTS;
	struct ibv_ah_attr address;
	static uint64_t word;
	int rights[PLOTS] = { all, all, all, IBV_ACCESS_REMOTE_READ, all };

	pd = loop_open_pd();
	ring_send = to_arbel_context(pd->context)->calls.send;
	if (arbel_has(to_arbel_context(pd->context), ARBEL_CAP_DOORBELL_CALLS)) {
		to_arbel_context(pd->context)->calls.send = ring_later;
		rights[PAGES] |= IBV_ACCESS_MW_BIND;
		rights[ON_DEMAND] |= IBV_ACCESS_ON_DEMAND;
	} else {
		ring_send = NULL;
	}
	arena = mmap(NULL, (size_t)PLOTS * PLOT, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	require(arena != MAP_FAILED);
	memset(forbidden, FORBIDDEN, PLOT);
	for (size_t plot = 0; plot < PLOTS; plot++) {
		regions[plot] = ibv_reg_mr(plot == OTHER_DOMAIN ? ibv_alloc_pd(pd->context) : pd,
					   memset(arena + plot * PLOT, FORBIDDEN, PLOT),
					   lengths[plot], rights[plot]);
		require(regions[plot]);
	}
	address = loop_address(pd->context);
	require((ah = ibv_create_ah(pd, &address)));
	require((landing = ibv_reg_mr(pd, &word, sizeof(word), IBV_ACCESS_LOCAL_WRITE)));
	bystanders = loop_create(pd, IBV_QPT_RC, NULL, 0);
}

void target_run(void)
{
	static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD };
	static void (*const steps[])(int end) = {
		post_receive, post_receive, post_receive, post_send,	post_send,
		post_send,    post_send,    poll_end,	  poll_end,	damage_record,
		damage_cqe,   arm,	    resize,	  change_state,
	};
	struct ibv_srq_init_attr init = { .attr = { LOOP_DEPTH - 1, LOOP_SGES } };
	struct ibv_srq *srq = take_chance(3) ? ibv_create_srq(pd, &init) : NULL;

	window = ring_send ? ibv_alloc_mw(pd, IBV_MW_TYPE_2) : NULL;
	loop = loop_create(pd, take_from(types), srq, take_chance(2) ? 7 : 0);
	for (unsigned int step = 0; step < MAX_STEPS && input_left(); step++) {
		void (*take_step)(int end) = take_from(steps);

		/* Usually the first end sends and the second receives. */
		take_step((take_step == post_receive) != take_chance(3));
		/* The card's poller has no doorbell to wake it. */
		if (!ring_send)
			sched_yield();
	}
	check_bystanders();
	poll_end(0);
	poll_end(1);

	require(!window || !ibv_dealloc_mw(window));
	loop_destroy(&loop);
	require(!srq || !ibv_destroy_srq(srq));
	check_arena();
}
