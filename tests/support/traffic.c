// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/support/traffic.h"

#include <endian.h>

#include "tests/support/chance.h"

#define WINDOW 8
#define SLOT (8 * KIB)
#define RECEIVE_ID (UINT64_C(1) << 63)

/* An endpoint's buffer: a slot for each request in flight, then what the other end accesses. */
#define TARGET (WINDOW * SLOT)
#define COUNTER (TARGET + SLOT)

static const enum ibv_wr_opcode opcodes[] = {
	IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE,	   IBV_WR_SEND_WITH_IMM,
	IBV_WR_RDMA_READ,     IBV_WR_ATOMIC_FETCH_AND_ADD,
};

static enum ibv_wr_opcode opcode_of(const struct flow *flow, uint64_t request)
{
	enum ibv_wr_opcode opcode = opcodes[request % ARRAY_SIZE(opcodes)];

	return flow->one_sided && opcode == IBV_WR_SEND_WITH_IMM ? IBV_WR_RDMA_WRITE : opcode;
}

static uint32_t message_length(uint32_t message)
{
	static const uint32_t lengths[] = { 8, 300, SLOT, 40, 3000, 512, 513 };

	return lengths[message % ARRAY_SIZE(lengths)];
}

static uint8_t *receive_buffer(const struct hub *hub, uint64_t slot)
{
	return (uint8_t *)hub->inbox->addr + slot * SLOT;
}

static void offer_receive(struct hub *hub, uint64_t slot)
{
	struct ibv_sge sge = { (uintptr_t)receive_buffer(hub, slot), SLOT, hub->inbox->lkey };
	struct ibv_recv_wr wr = { RECEIVE_ID | slot, NULL, &sge, 1 }, *bad;

	assert_ok(ibv_post_srq_recv(hub->options.srq, &wr, &bad));
}

struct hub *hub_open(void)
{
	struct ibv_srq_init_attr init = { .attr = { HUB_RECEIVES, 1, 0 } };
	struct hub *hub = own_zeroed(sizeof(*hub));
	struct ibv_pd *pd = open_pd();
	struct ibv_comp_channel *channel = own(ibv_create_comp_channel(pd->context));
	uint8_t *inbox = buffer_alloc(BUFFER_MALLOC, HUB_RECEIVES * SLOT);

	hub->inbox = own(ibv_reg_mr(pd, inbox, HUB_RECEIVES * SLOT, IBV_ACCESS_LOCAL_WRITE));
	hub->options = (struct endpoint_options){
		.pd = pd,
		.size = COUNTER + sizeof(uint64_t),
		.cq = own(ibv_create_cq(pd->context, HUB_RECEIVES + HUB_FLOWS * WINDOW, NULL,
					channel, 0)),
		.srq = own(ibv_create_srq(pd, &init)),
	};
	for (uint64_t slot = 0; slot < HUB_RECEIVES; slot++)
		offer_receive(hub, slot);
	return hub;
}

static struct flow *connect_flow(struct hub *hub, int index, struct peer *peer)
{
	struct endpoint *ep = endpoint_open(&hub->options);

	*(uint64_t *)(ep->buffer + COUNTER) = 0;
	endpoint_meet(ep, peer);
	ep->attr.timeout = 6;
	ep->attr.retry_cnt = 2;
	ep->attr.min_rnr_timer = 6;
	endpoint_advance(ep, IBV_QPS_RTS);
	peer_sync(peer);
	hub->flows[index] = (struct flow){ .ep = ep, .doomed_from = UINT64_MAX };
	return &hub->flows[index];
}

struct flow *hub_add_child(struct hub *hub, int index)
{
	struct peer *peer = peer_fork();

	hub->options.kind = one_in(2) ? BUFFER_PAGES : BUFFER_MALLOC;
	if (in_parent())
		return connect_flow(hub, index, peer);
	hub = hub_open();
	hub->options.kind = one_in(2) ? BUFFER_PAGES : BUFFER_MALLOC;
	connect_flow(hub, 0, peer);
	for (;;)
		hub_turn(hub);
}

void flow_close(struct flow *flow)
{
	assert_ok(release(flow->ep->qp));
	assert_ok(release(flow->ep->mr));
	flow->ep = NULL;
}

static void post_next(struct flow *flow)
{
	struct request request = {
		.id = flow->posted,
		.opcode = opcode_of(flow, flow->posted),
		.offset = flow->posted % WINDOW * SLOT,
		.length = SLOT,
		.remote_offset = TARGET,
		.immediate = flow->sent,
		.compare_add = 1,
	};

	if (request.opcode == IBV_WR_SEND_WITH_IMM) {
		request.length = message_length(flow->sent);
		memset(flow->ep->buffer + request.offset, (uint8_t)flow->sent++, request.length);
	} else if (request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		request.length = sizeof(uint64_t);
		request.remote_offset = COUNTER;
	}
	assert_ok(post_request(flow->ep, &request));
	flow->posted++;
}

void hub_post(struct hub *hub)
{
	for (struct flow *flow = hub->flows; flow < hub->flows + HUB_FLOWS; flow++)
		while (flow->ep && !flow->failed && flow->posted - flow->completed < WINDOW)
			post_next(flow);
}

static void check_request(struct flow *flow, const struct ibv_wc *wc)
{
	const uint8_t *slot = flow->ep->buffer + wc->wr_id % WINDOW * SLOT;

	assert_true(flow->completed < flow->posted);
	assert_int_equal(wc->wr_id, flow->completed++);
	if (flow->failed) {
		assert_int_equal(wc->status, IBV_WC_WR_FLUSH_ERR);
	} else if (flow->may_fail && (wc->status || wc->wr_id >= flow->doomed_from)) {
		assert_int_equal(wc->status, IBV_WC_RETRY_EXC_ERR);
		flow->failed = true;
	} else {
		assert_int_equal(wc->status, IBV_WC_SUCCESS);
		if (opcode_of(flow, wc->wr_id) == IBV_WR_ATOMIC_FETCH_AND_ADD)
			assert_int_equal(*(const uint64_t *)slot, flow->added++);
	}
}

static void check_message(struct hub *hub, struct flow *flow, const struct ibv_wc *wc)
{
	uint64_t slot = wc->wr_id & ~RECEIVE_ID;
	const uint8_t *message = receive_buffer(hub, slot);

	assert_true(slot < HUB_RECEIVES);
	if (wc->status && flow->may_fail) {
		/* The sender died with the message begun. */
		assert_int_equal(wc->status, IBV_WC_WR_FLUSH_ERR);
	} else {
		assert_int_equal(wc->status, IBV_WC_SUCCESS);
		assert_int_equal(be32toh(wc->imm_data), flow->received);
		assert_int_equal(wc->byte_len, message_length(flow->received));
		assert_int_equal(message[0], (uint8_t)flow->received++);
		assert_ok(memcmp(message, message + 1, wc->byte_len - 1));
	}
	hub->arrivals[slot]++;
	offer_receive(hub, slot);
}

static struct flow *flow_of(struct hub *hub, uint32_t qpn)
{
	for (struct flow *flow = hub->flows; flow < hub->flows + HUB_FLOWS; flow++)
		if (flow->ep && flow->ep->qp->qp_num == qpn)
			return flow;
	fail_at(HERE, "a completion names QP %#x, which is not ours", qpn);
}

void hub_poll(struct hub *hub)
{
	struct ibv_wc wcs[HUB_RECEIVES + HUB_FLOWS * WINDOW];
	int count = ibv_poll_cq(hub->options.cq, ARRAY_SIZE(wcs), wcs);

	for (int i = 0; i < count; i++) {
		if (wcs[i].wr_id & RECEIVE_ID)
			check_message(hub, flow_of(hub, wcs[i].qp_num), &wcs[i]);
		else
			check_request(flow_of(hub, wcs[i].qp_num), &wcs[i]);
	}
	assert_true(count >= 0);
}

void hub_turn(struct hub *hub)
{
	assert_ok(ibv_req_notify_cq(hub->options.cq, false));
	hub_post(hub);
	expect_cq_event(hub->options.cq);
	hub_poll(hub);
}
