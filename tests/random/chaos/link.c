// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/random/chaos/link.h"

#include <inttypes.h>

#include "tests/support/chance.h"

/* The least that a request waits for a peer that is stopped. */
#define STOPPED_PEER_LIMIT NSEC_PER_SEC
#define PSN_MASK 0xffffff

static struct inbox *inbox_of(struct link *link)
{
	return link->home->shared.srq ? &link->home->shared : &link->inbox;
}

static uint8_t gid_index(void)
{
	return between_hosts() ? host_gid_index() : 0;
}

static void modify(struct link *link, enum ibv_qp_state state)
{
	const struct connection *connection = link->stream.connection;
	struct ibv_qp_attr attr = {
		.qp_state = state,
		.port_num = PORT,
		.qp_access_flags = ACCESS_REMOTE,
		.path_mtu = IBV_MTU_1024,
		.max_rd_atomic = 4,
		.max_dest_rd_atomic = 4,
		.min_rnr_timer = 6,
		.rnr_retry = 7,
		/* Under a millisecond in all, which a peer that is merely slow must not exhaust. */
		.timeout = 6,
		.retry_cnt = 2,
	};
	int mask = state == IBV_QPS_ERR ? 0 : required_attributes(IBV_QPT_RC, state);

	if (connection->on_wire) {
		/* There, slow cannot be told from dead, and a packet may outlive its connection. */
		attr.timeout = 19;
		attr.retry_cnt = 7;
		attr.sq_psn = attr.rq_psn = scramble(connection->id) & PSN_MASK;
	}
	if (state == IBV_QPS_RTR) {
		const struct address *remote = &link->stream.other->address;

		attr.dest_qp_num = remote->qpn;
		attr.ah_attr = (struct ibv_ah_attr){
			.grh = { .dgid = remote->gid, .sgid_index = gid_index(), .hop_limit = 1 },
			.dlid = remote->lid,
			.is_global = between_hosts(),
			.port_num = PORT,
		};
	}
	assert_ok(ibv_modify_qp(link->stream.qp, &attr, IBV_QP_STATE | mask));
}

void link_open(struct link *link, struct home *home, uint32_t id, int side)
{
	struct connection *connection = connection_of(id);
	struct ibv_qp_init_attr init = { .qp_context = link,
					 .send_cq = home->cq,
					 .recv_cq = home->cq,
					 .srq = home->shared.srq,
					 .cap = { WINDOW, RECEIVES, 1, 1, DEFAULT_INLINE },
					 .qp_type = IBV_QPT_RC };
	struct stream *stream = &link->stream;

	*link = (struct link){ .home = home,
			       .id = id,
			       .stream = { connection, &connection->sides[side],
					   &connection->sides[!side],
					   ibv_create_qp(home->pd, &init) },
			       .revoked = { link->revoked[0], link->revoked[1] },
			       .doomed_from = UINT64_MAX };
	assert_non_null(stream->qp);
	modify(link, IBV_QPS_INIT);
	stream_open(stream);
	link->inbox.qp = stream->qp;
	if (!init.srq)
		inbox_open(&link->inbox, home->pd, connection->longest);
	stream->own->address = (struct address){ .gid = port_gid(home->pd->context, gid_index()),
						 .lid = port_attr(home->pd->context).lid,
						 .qpn = stream->qp->qp_num,
						 .rkey = stream->area.mr->rkey,
						 .buffer = (uintptr_t)stream->area.bytes };
	stream->own->phase = PHASE_OFFERED;
}

static void check_arrivals(const struct link *link, const struct side *sender,
			   const struct side *receiver)
{
	uint64_t succeeded = sender->succeeded;

	if (succeeded > receiver->arrived)
		fail_at(HERE, "connection %u: request %" PRIu64 " succeeded, but did not arrive",
			link->id, receiver->arrived);
}

static void finish(struct link *link)
{
	struct area *areas[] = { &link->stream.area, &link->inbox.area };

	assert_ok(ibv_destroy_qp(link->stream.qp));
	for (size_t i = 0; i < ARRAY_SIZE(areas); i++) {
		area_close(&link->revoked[i]);
		area_revoke(areas[i]);
		if (one_in(4))
			area_reuse(areas[i], link->home->pd);
		link->revoked[i] = *areas[i];
	}
	/* Each end stores its figure and then reads the other's, so the later one has both. */
	check_arrivals(link, link->stream.own, link->stream.other);
	check_arrivals(link, link->stream.other, link->stream.own);
	link->stream.own->phase = PHASE_CLOSED;
	link->id = 0;
}

/* In traffic, in one of three ways. To destroy a QP outright would lose the SRQ's receives. */
static void begin_to_close(struct link *link)
{
	link->stream.own->phase = PHASE_CLOSING;
	if (!link->home->shared.srq && one_in(8)) {
		finish(link);
		return;
	}
	if (one_in(8))
		area_revoke(&link->stream.area);
	modify(link, IBV_QPS_ERR);
}

static void fill_window(struct link *link)
{
	struct stream *stream = &link->stream;

	if (stream->other->dead && link->doomed_from == UINT64_MAX)
		link->doomed_from = stream->posted;
	while (!link->failed && stream->posted - stream->completed < WINDOW &&
	       (stream->other->dead ||
		(stream->other->phase >= PHASE_READY && stream_has_credit(stream)))) {
		link->posted_at[stream->posted % WINDOW] = monotonic_ns();
		stream_post(stream);
	}
}

void link_advance(struct link *link, bool wanted)
{
	struct stream *stream = &link->stream;

	if (stream->own->phase == PHASE_CLOSING) {
		if (!link->emptied)
			return;
		stream->own->arrived = stream_count_arrivals(stream);
		finish(link);
	} else if (stream->own->phase == PHASE_OFFERED) {
		if (!wanted) {
			begin_to_close(link);
		} else if (stream->other->phase >= PHASE_OFFERED) {
			modify(link, IBV_QPS_RTR);
			modify(link, IBV_QPS_RTS);
			stream->own->phase = PHASE_READY;
		}
	} else if (!wanted &&
		   (link->failed || !stream->other->killed || stream->connection->on_wire)) {
		begin_to_close(link);
	} else {
		/* If the other end is killed, we go on until the device says so, which on the wire
		 * takes too long. */
		fill_window(link);
	}
}

/* The supervisor marks the side before it clears the rank, so they are read the other way round. */
static bool has_overstayed(const struct stream *stream, const struct side *side)
{
	const struct connection *connection = stream->connection;

	return is_overstaying(connection->ranks[side - connection->sides]) || side->overstayed;
}

static bool may_fail_with(const struct link *link, enum ibv_wc_status status)
{
	const struct stream *stream = &link->stream;
	uint64_t waited = monotonic_ns() - link->posted_at[stream->completed % WINDOW];
	bool other_closes = stream->other->phase >= PHASE_CLOSING;

	switch (status) {
	case IBV_WC_RETRY_EXC_ERR:
		return stream->other->killed || other_closes ||
		       has_overstayed(stream, stream->own) ||
		       (has_overstayed(stream, stream->other) && waited >= STOPPED_PEER_LIMIT);
	case IBV_WC_REM_ACCESS_ERR:
		return other_closes;
	case IBV_WC_LOC_PROT_ERR:
		return !stream->area.mr;
	case IBV_WC_WR_FLUSH_ERR:
		return stream->own->phase == PHASE_CLOSING;
	default:
		return false;
	}
}

static void complete_request(struct link *link, const struct ibv_wc *wc)
{
	struct stream *stream = &link->stream;
	bool allowed;

	assert_true(stream->completed < stream->posted);
	assert_int_equal(wc->wr_id, stream->completed);
	if (link->failed)
		allowed = wc->status == IBV_WC_WR_FLUSH_ERR;
	else if (wc->status)
		allowed = may_fail_with(link, wc->status);
	else
		allowed = stream->completed < link->doomed_from;
	if (!allowed)
		fail_at(HERE, "connection %u, request %" PRIu64 ": \"%s\" is wrong here", link->id,
			stream->completed, ibv_wc_status_str(wc->status));
	if (!wc->status)
		stream_succeeded(stream);
	shared->deaths_noticed += wc->status == IBV_WC_RETRY_EXC_ERR && stream->other->killed;
	link->failed |= wc->status != IBV_WC_SUCCESS;
	stream->completed++;
}

static void complete_receive(struct link *link, const struct ibv_wc *wc)
{
	uint64_t slot = wc->wr_id & ~RECEIVE_ID;
	struct inbox *inbox = inbox_of(link);
	const uint8_t *message = inbox_take(inbox, slot);

	if (wc->status) {
		/* A write with immediate that we refuse takes a receive with it. */
		if (link->stream.area.mr || wc->status != IBV_WC_LOC_ACCESS_ERR)
			assert_int_equal(wc->status, IBV_WC_WR_FLUSH_ERR);
		assert_int_equal(qp_state(link->stream.qp), IBV_QPS_ERR);
	} else {
		stream_received(&link->stream, wc, message);
	}
	if (inbox->srq || !wc->status)
		inbox_offer(inbox, slot);
}

void link_complete(struct link *link, const struct ibv_wc *wc)
{
	if (wc->wr_id & RECEIVE_ID)
		complete_receive(link, wc);
	else
		complete_request(link, wc);
}

void link_take_event(struct link *link, enum ibv_event_type event)
{
	if (event == IBV_EVENT_QP_LAST_WQE_REACHED)
		link->last_wqe_reached = true;
	else if (event != IBV_EVENT_COMM_EST &&
		 !(event == IBV_EVENT_QP_ACCESS_ERR && !link->stream.area.mr))
		fail_at(HERE, "connection %u: event \"%s\"", link->id, ibv_event_type_str(event));
}

void link_note_empty_cq(struct link *link)
{
	const struct stream *stream = &link->stream;

	link->emptied = stream->own->phase == PHASE_CLOSING &&
			stream->completed == stream->posted &&
			(link->home->shared.srq ? link->last_wqe_reached : !link->inbox.posted);
}
