// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Steps that post. A request whose fate the specification leaves open is not posted. */
#include <endian.h>
#include <string.h>

#include "tests/random/oracle/world.h"

/* Besides the statuses. */
#define OPEN_QUESTION (-1)
#define REFUSED (-2)

struct work {
	struct side *side, *far_side;
	struct qp *qp, *far_qp;
	enum ibv_wr_opcode opcode;
	struct span local, remote;
	uint32_t qkey;
	uint64_t compare_add, swap;
	struct window *closing; /* by a send with invalidate */
};

static const struct traits {
	enum ibv_wc_opcode completion;
	unsigned int right; /* 0 for a send */
	bool receives, immediate;
} traits[] = {
	[IBV_WR_RDMA_WRITE] = { IBV_WC_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE, false, false },
	[IBV_WR_RDMA_WRITE_WITH_IMM] = { IBV_WC_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE, true, true },
	[IBV_WR_SEND] = { IBV_WC_SEND, 0, true, false },
	[IBV_WR_SEND_WITH_IMM] = { IBV_WC_SEND, 0, true, true },
	[IBV_WR_RDMA_READ] = { IBV_WC_RDMA_READ, IBV_ACCESS_REMOTE_READ, false, false },
	[IBV_WR_ATOMIC_CMP_AND_SWP] = { IBV_WC_COMP_SWAP, IBV_ACCESS_REMOTE_ATOMIC, false, false },
	[IBV_WR_ATOMIC_FETCH_AND_ADD] = { IBV_WC_FETCH_ADD, IBV_ACCESS_REMOTE_ATOMIC, false,
					  false },
	[IBV_WR_LOCAL_INV] = { IBV_WC_LOCAL_INV, 0, false, false },
	[IBV_WR_BIND_MW] = { IBV_WC_BIND_MW, 0, false, false },
	[IBV_WR_SEND_WITH_INV] = { IBV_WC_SEND, 0, true, false },
};

unsigned int outcomes[IBV_WC_GENERAL_ERR];

/* Mostly inside the grant, and often against one end of it or a byte beyond. */
static struct span pick_span_in(const struct grant *grant, uint32_t length)
{
	uint32_t room = grant->length > length ? grant->length - length : 0;
	struct span span = { grant->key, grant->offset + pick(room + 1), length };

	if (one_in(4))
		span.offset = one_in(2) ? grant->offset - (grant->offset && one_in(4)) :
					  grant->offset + room + one_in(4);
	return span;
}

static struct span pick_span(const struct side *side, uint32_t length, unsigned int window_odds)
{
	const struct region *region = pick_from(side->regions);
	const struct window *window = pick_from(side->windows);
	struct span span;

	for (int tries = 0; tries < 2 && !region->grant.valid; tries++)
		region = pick_from(side->regions);
	if (!one_in(window->grant.valid ? window_odds : 32))
		return pick_span_in(&region->grant, length);
	span = pick_span_in(&window->grant, length);
	span.key = one_in(8) ? window->former_key : span.key;
	return span;
}

static struct ibv_sge sge_of(const struct side *side, struct span span)
{
	return (struct ibv_sge){ side->base + span.offset, span.length, span.key };
}

void post_a_receive(struct side *side)
{
	struct qp *qp = pick_from(side->qps);
	struct span span = pick_span(side, one_in(8) ? 1 + pick(100) : 3 * MTU, 32);
	struct ibv_sge sge = sge_of(side, span);
	struct ibv_recv_wr wr = { .wr_id = world.step, .sg_list = &sge, .num_sge = 1 }, *bad_wr;
	bool to_srq = qp->uses_srq && !one_in(16);
	struct receives *receives = receives_of(side, qp);
	int error = receives->count == (to_srq ? SRQ_DEPTH : RQ_DEPTH) ? ENOMEM : 0;

	if (!qp->exists)
		return;
	if (!to_srq && (qp->uses_srq || qp->state == IBV_QPS_RESET))
		error = EINVAL;
	if (acts(side))
		agree(to_srq ? ibv_post_srq_recv(side->srq.srq, &wr, &bad_wr) :
			       ibv_post_recv(qp->qp, &wr, &bad_wr),
		      error);
	if (error)
		return;
	receives->oldest_first[receives->count++] = (struct receive){ world.step, span };
	if (qp->state == IBV_QPS_ERR)
		enter_state(side, qp, IBV_QPS_ERR);
}

/* What the state and the type alone decide, or IBV_WC_SUCCESS. */
static int admit(const struct qp *qp, enum ibv_wr_opcode opcode)
{
	if (!qp->exists || qp->state == IBV_QPS_SQD)
		return OPEN_QUESTION;
	if (qp->state < IBV_QPS_RTS || !has_opcode(qp->type, opcode))
		return REFUSED;
	return qp->state == IBV_QPS_RTS ? IBV_WC_SUCCESS : IBV_WC_WR_FLUSH_ERR;
}

static void await_completion(struct side *side, struct qp *qp, enum ibv_wr_opcode opcode,
			     int status)
{
	if (acts(side)) {
		struct ibv_wc wc = next_wc(qp->qp->send_cq);

		agree(wc.status, status);
		agree(wc.wr_id, world.step);
		agree(wc.qp_num, qp->number);
		if (!status)
			agree(wc.opcode, traits[opcode].completion);
	}
	outcomes[status]++;
	if (status && qp->state == IBV_QPS_RTS)
		enter_state(side, qp, qp->type == IBV_QPT_RC ? IBV_QPS_ERR : IBV_QPS_SQE);
}

/* Only a reliable responder answers, and fails with its requester. */
static int reject(const struct work *work, enum ibv_wc_status status)
{
	if (work->qp->type != IBV_QPT_RC)
		return IBV_WC_SUCCESS;
	enter_state(work->far_side, work->far_qp, IBV_QPS_ERR);
	return (int)status;
}

static void report_arrival(const struct work *work, enum ibv_wc_opcode opcode, uint32_t length)
{
	struct ibv_wc wc = { .opcode = opcode, .byte_len = length };

	if (traits[work->opcode].immediate) {
		wc.wc_flags = IBV_WC_WITH_IMM;
		wc.imm_data = htobe32(world.step);
	} else if (work->closing) {
		wc.wc_flags = IBV_WC_WITH_INV;
		wc.invalidated_rkey = work->closing->grant.key;
		work->closing->grant.valid = false;
	}
	complete_receive(work->far_side, work->far_qp, wc);
}

static void advance_psn(const struct work *work)
{
	work->far_qp->expected_psn += (work->local.length + MTU - 1) / MTU ?: 1;
}

static int play_send(const struct work *work)
{
	struct side *far = work->far_side;
	struct span room = receives_of(far, work->far_qp)->oldest_first[0].span;
	unsigned int domain = work->far_qp->uses_srq ? far->srq.domain : work->far_qp->domain;
	uint32_t header = work->qp->type == IBV_QPT_UD ? GRH_SIZE : 0, length = work->local.length;
	bool fits = header + length <= room.length;
	bool is_writable = allows_locally(far, domain, room, IBV_ACCESS_LOCAL_WRITE);

	if (fits && is_writable) {
		memcpy(far->memory + room.offset + header, work->side->memory + work->local.offset,
		       length);
		report_arrival(work, IBV_WC_RECV, header + length);
		advance_psn(work);
		return IBV_WC_SUCCESS;
	}
	/* A device may check all of the buffer, or only what it fills. */
	room.length = header + length;
	if (work->qp->type != IBV_QPT_RC || fits == is_writable ||
	    (fits && allows_locally(far, domain, room, IBV_ACCESS_LOCAL_WRITE)))
		return OPEN_QUESTION;
	complete_receive(
		far, work->far_qp,
		(struct ibv_wc){ .status = fits ? IBV_WC_LOC_PROT_ERR : IBV_WC_LOC_LEN_ERR });
	return reject(work, fits ? IBV_WC_REM_OP_ERR : IBV_WC_REM_INV_REQ_ERR);
}

static void move_bytes(const struct work *work)
{
	uint8_t *near = work->side->memory + work->local.offset;
	uint8_t *far = work->far_side->memory + work->remote.offset;
	uint64_t word;

	if (traits[work->opcode].right == IBV_ACCESS_REMOTE_WRITE) {
		memcpy(far, near, work->local.length);
		return;
	}
	memcpy(near, far, work->local.length);
	if (work->opcode == IBV_WR_RDMA_READ)
		return;
	memcpy(&word, far, sizeof(word));
	if (work->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		word += work->compare_add;
	else if (word == work->compare_add)
		word = work->swap;
	memcpy(far, &word, sizeof(word));
}

/* The faults at the far end, of which there may be two. */
static bool is_invalid(const struct work *work)
{
	unsigned int right = traits[work->opcode].right;

	return right & ~work->far_qp->access ||
	       (right == IBV_ACCESS_REMOTE_ATOMIC && work->remote.offset % sizeof(uint64_t));
}

static bool is_denied(const struct work *work)
{
	unsigned int right = traits[work->opcode].right;

	return right && !allows_remotely(work->far_side, work->far_qp, work->remote, right);
}

static int play_remote_access(const struct work *work)
{
	bool invalid = is_invalid(work), denied = is_denied(work);

	if (invalid + denied + traits[work->opcode].receives > 1)
		return OPEN_QUESTION;
	if (invalid || denied)
		return reject(work, invalid ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_REM_ACCESS_ERR);
	move_bytes(work);
	if (traits[work->opcode].receives)
		report_arrival(work, IBV_WC_RECV_RDMA_WITH_IMM, work->local.length);
	advance_psn(work);
	return IBV_WC_SUCCESS;
}

/* A read's own buffer may be checked before it is sent, or when its data comes back. */
static int play_local_fault(const struct work *work, bool fetches, bool arrives)
{
	if (!fetches)
		return IBV_WC_LOC_PROT_ERR;
	if (work->opcode != IBV_WR_RDMA_READ || !arrives || is_invalid(work) || is_denied(work))
		return OPEN_QUESTION;
	work->far_qp->psn_is_unknown = true;
	return IBV_WC_LOC_PROT_ERR;
}

/* Changes the world, unless it gives OPEN_QUESTION, and returns the requester's status. */
static int play(const struct work *work)
{
	const struct traits *facts = &traits[work->opcode];
	const struct qp *qp = work->qp, *far_qp = work->far_qp;
	bool fetches = facts->right & (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC);
	bool is_ud = qp->type == IBV_QPT_UD, is_rc = qp->type == IBV_QPT_RC;
	bool arrives = is_receiving(far_qp) &&
		       (is_ud ? work->qkey == QKEY : qp->destination == far_qp->number);

	if (arrives && !is_ud && (far_qp->destination != qp->number || far_qp->psn_is_unknown))
		return OPEN_QUESTION;
	if (!allows_locally(work->side, qp->domain, work->local,
			    fetches ? IBV_ACCESS_LOCAL_WRITE : 0))
		return play_local_fault(work, fetches, arrives);
	if (!arrives)
		return is_rc ? IBV_WC_RETRY_EXC_ERR : IBV_WC_SUCCESS;
	if (facts->receives && !receives_of(work->far_side, work->far_qp)->count) {
		if (facts->right)
			return OPEN_QUESTION;
		return is_rc ? IBV_WC_RNR_RETRY_EXC_ERR : IBV_WC_SUCCESS;
	}
	return facts->right ? play_remote_access(work) : play_send(work);
}

static struct window *tied_window(struct side *side, const struct qp *qp)
{
	for_each(window, side->windows)
		if (window->grant.valid && window->qp == qp)
			return window;
	return NULL;
}

static struct work pick_work(struct side *side)
{
	static const uint32_t bounds[] = { 2, 64, 600, 3 * MTU };
	struct work work = { .side = side, .far_side = other(side), .qp = pick_from(side->qps) };
	uint32_t length = pick(*pick_from(bounds));

	work.far_qp = partner(side, work.qp);
	work.opcode = pick(IBV_WR_ATOMIC_FETCH_AND_ADD + 1);
	if (!has_opcode(work.qp->type, work.opcode) && !one_in(8))
		work.opcode = IBV_WR_SEND;
	if (work.opcode == IBV_WR_SEND && (work.closing = tied_window(work.far_side, work.far_qp)))
		work.opcode = IBV_WR_SEND_WITH_INV;
	if (traits[work.opcode].right == IBV_ACCESS_REMOTE_ATOMIC)
		length = sizeof(uint64_t);
	if (work.qp->type == IBV_QPT_UD)
		length %= 256; /* the least MTU */
	work.local = pick_span(side, length, 32);
	work.remote = pick_span(work.far_side, length, 2);
	if (length == sizeof(uint64_t) && !one_in(8))
		work.remote.offset = ALIGN_DOWN(work.remote.offset, sizeof(uint64_t));
	work.qkey = QKEY + one_in(8);
	work.compare_add = pick(INT32_MAX);
	work.swap = pick(INT32_MAX);
	if (one_in(2) && work.remote.offset + sizeof(uint64_t) <= MEMORY_SIZE)
		memcpy(&work.compare_add, work.far_side->memory + work.remote.offset,
		       sizeof(uint64_t));
	return work;
}

/* The caller destroys the address handle of a datagram. */
static struct ibv_send_wr build(const struct work *work, struct ibv_sge *sge)
{
	struct ibv_ah_attr address = { .dlid = world.lid, .port_num = PORT };
	uint64_t far = work->far_side->base + work->remote.offset;
	struct ibv_send_wr wr = { .wr_id = world.step,
				  .sg_list = sge,
				  .num_sge = !!sge->length,
				  .opcode = work->opcode,
				  .send_flags = IBV_SEND_SIGNALED,
				  .imm_data = htobe32(world.step),
				  .wr.rdma = { far, work->remote.key } };

	if (work->closing)
		wr.invalidate_rkey = work->closing->grant.key;
	if (work->qp->type == IBV_QPT_UD)
		wr.wr.ud = (__typeof__(wr.wr.ud)){ ibv_create_ah(work->qp->qp->pd, &address),
						   work->far_qp->number, work->qkey };
	else if (traits[work->opcode].right == IBV_ACCESS_REMOTE_ATOMIC)
		wr.wr.atomic = (__typeof__(wr.wr.atomic)){ far, work->compare_add, work->swap,
							   work->remote.key };
	return wr;
}

void post_a_request(struct side *side)
{
	const struct work work = pick_work(side);
	int status = admit(work.qp, work.opcode) ?: play(&work);
	struct ibv_sge sge = sge_of(side, work.local);
	struct ibv_send_wr wr = {}, *bad_wr;

	if (status == OPEN_QUESTION)
		return;
	if (acts(side)) {
		wr = build(&work, &sge);
		agree(ibv_post_send(work.qp->qp, &wr, &bad_wr), status == REFUSED ? EINVAL : 0);
	}
	if (status != REFUSED)
		await_completion(side, work.qp, work.opcode, status);
	if (acts(side) && work.qp->type == IBV_QPT_UD)
		assert_ok(ibv_destroy_ah(wr.wr.ud.ah));
}

static bool may_bind(const struct window *window, const struct region *region, const struct qp *qp,
		     struct span span, unsigned int rights)
{
	unsigned int needed = IBV_ACCESS_MW_BIND |
			      (rights & ~IBV_ACCESS_REMOTE_READ ? IBV_ACCESS_LOCAL_WRITE : 0);

	return grant_covers(&region->grant, span, needed) && region->grant.domain == qp->domain &&
	       window->grant.domain == qp->domain &&
	       (window->type == IBV_MW_TYPE_1 || !window->grant.valid);
}

static int post_bind(struct qp *qp, const struct window *window, struct ibv_mw_bind_info info)
{
	struct ibv_send_wr *bad_wr, wr = {
		.wr_id = world.step,
		.opcode = IBV_WR_BIND_MW,
		.send_flags = IBV_SEND_SIGNALED,
		.bind_mw = { window->mw, ibv_inc_rkey(window->grant.key), info },
	};

	if (window->type == IBV_MW_TYPE_2)
		return ibv_post_send(qp->qp, &wr, &bad_wr);
	/* After a bind that failed, the caller is to put the old key back. */
	window->mw->rkey = window->grant.key;
	return ibv_bind_mw(qp->qp, window->mw,
			   &(struct ibv_mw_bind){ wr.wr_id, wr.send_flags, info });
}

void bind_window(struct side *side)
{
	struct qp *qp = pick_from(side->qps);
	struct window *window = pick_from(side->windows);
	const struct region *region = pick_from(side->regions);
	struct span span = pick_span_in(&region->grant, 1 + pick(region->grant.length));
	unsigned int rights = one_in(3) ? pick(ACCESS_ALL) & ACCESS_REMOTE : ACCESS_REMOTE;
	bool legal = may_bind(window, region, qp, span, rights), refused = false;
	int status = admit(qp, IBV_WR_BIND_MW) ?: legal ? IBV_WC_SUCCESS : IBV_WC_MW_BIND_ERR;

	if (!window->exists || !region->grant.valid || status == OPEN_QUESTION)
		return;
	if (acts(side))
		refused = post_bind(qp, window,
				    (struct ibv_mw_bind_info){ region->mr, side->base + span.offset,
							       span.length, rights });
	/* A bad bind may be caught by the library or by the device. */
	refused = from_actor(side, refused);
	if (legal || status == REFUSED)
		agree(refused, status == REFUSED);
	if (refused)
		return;
	await_completion(side, qp, IBV_WR_BIND_MW, status);
	if (status)
		return;
	window->former_key = window->grant.key;
	window->grant = (struct grant){ true,	     ibv_inc_rkey(window->former_key),
					span.offset, span.length,
					qp->domain,  rights };
	window->region = region;
	window->qp = window->type == IBV_MW_TYPE_2 ? qp : NULL;
}

void invalidate_window(struct side *side)
{
	struct qp *qp = pick_from(side->qps);
	struct window *window = tied_window(side, qp);
	int status = admit(qp, IBV_WR_LOCAL_INV);
	struct ibv_send_wr *bad_wr, wr = { .wr_id = world.step,
					   .opcode = IBV_WR_LOCAL_INV,
					   .send_flags = IBV_SEND_SIGNALED };

	if (!window || status < 0)
		return;
	wr.invalidate_rkey = window->grant.key;
	if (acts(side))
		agree(ibv_post_send(qp->qp, &wr, &bad_wr), 0);
	await_completion(side, qp, IBV_WR_LOCAL_INV, status);
	window->grant.valid = status != IBV_WC_SUCCESS;
}
