// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Packets from a peer that the input plays, at a live QP with requests of its own in flight.
 * They are right until the input spoils them, and are sealed afterwards. No byte may change
 * that no key or request lets be written, none may leak, and another QP must go on answering.
 */
#include <sched.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/fuzz/loop.h"
#include "tests/fuzz/remote.h"
#include "tests/fuzz/target.h"

#define MAX_STEPS 64
#define GUARD 4096
#define SLOT 4096 /* for one work request */
#define SLOTS 16
#define PLOT (SLOTS * SLOT)
#define MAX_UNANSWERED 64
#define SECRET 0x5a /* in every byte that the peer may not read */
#define PUBLIC 0x11

enum {
	COMPLETED,
	FETCHED,
	RECEIVED,
	FAILED,
	READ,
	REFUSED,
	REPEATED,
};

struct milestone milestones[] = {
	[COMPLETED] = { "sends and writes completed" },
	[FETCHED] = { "reads and atomics completed" },
	[RECEIVED] = { "receives completed" },
	[FAILED] = { "requests failed" },
	[READ] = { "long reads answered" },
	[REFUSED] = { "requests refused" },
	[REPEATED] = { "sequence errors reported" },
	{},
};

enum plot {
	OPEN,
	READABLE,
	LOCAL, /* the work requests' slots */
	OTHER_DOMAIN,
	PLOTS,
};

/* Each region begins and ends within a page, between guards. */
static struct arena {
	struct {
		uint8_t guard[GUARD + 8], bytes[PLOT];
	} plots[PLOTS];
	uint8_t guard[GUARD];
} * arena, pristine;

static struct ibv_mr *regions[PLOTS];
static struct ibv_pd *pd;
static struct remote peers[2], run_status;
static struct ibv_ah *handles[2];
static struct ibv_qp *bystander;
static uint8_t filler[FRAME_ROOM];

static struct run {
	const struct remote *peer;
	struct ibv_qp *qp;
	uint8_t transport;
	uint32_t mtu, psn;
	uint32_t lengths[SLOTS], slots; /* what work requests may write */
	struct frame unanswered[MAX_UNANSWERED], last_request;
	unsigned int heard, answered;
} run;

static uint32_t take_length(void)
{
	if (take_chance(2))
		return take_below(3000);
	return take_chance(2) ? take_below(4) * run.mtu % SLOT : 8;
}

static void spoil(struct frame *frame)
{
	switch (take_below(8)) {
	case 0:
		frame->psn += take_below(9) - 4;
		break;
	case 1:
		frame->opcode = run.transport + take_below(UC);
		break;
	case 2:
		frame->size = take_chance(2) ? frame->size + 1 : take_below(4200);
		break;
	case 3:
		frame->length =
			take_chance(2) ? frame->length + take_below(9) - 4 : take_below(UINT32_MAX);
		break;
	case 4:
		frame->address += take_chance(2) ? PLOT - take_below(GUARD) : -1ULL - take_byte();
		break;
	case 5:
		frame->key = frame->immediate = regions[take_below(PLOTS)]->rkey;
		break;
	case 6:
		frame->syndrome = take_byte();
		break;
	default:
		frame->qpn = take_chance(2) ? bystander->qp_num : take_below(2) ?: 0xffffff;
	}
}

/* The network may lose it or copy it too. */
static void emit(struct frame frame)
{
	uint8_t bytes[FRAME_ROOM] = {};
	size_t size;

	frame.qpn = run.qp->qp_num;
	frame.payload = filler;
	if (take_chance(8))
		spoil(&frame);
	size = frame_build(&frame, bytes);
	if (take_chance(16))
		damage(bytes, min_u64(size, 44));
	if (take_chance(64))
		size = take_below(size + 8);
	remote_seal(run.peer, bytes, size);
	if (take_chance(64))
		damage(bytes, size);
	for (int copies = take_chance(8) ? take_below(2) * 2 : 1; copies; copies--)
		remote_send(run.peer, bytes, size);
}

static uint32_t packets_in(uint32_t length)
{
	return length ? (length - 1) / run.mtu + 1 : 1;
}

/* Opcodes come in the order first, middle, last; `last` and `only` may have an immediate. */
static void emit_message(struct frame frame, uint8_t first, uint8_t last, uint8_t only)
{
	uint32_t count = packets_in(frame.length);

	for (uint32_t i = 0; i < count; i++, frame.psn++) {
		bool is_last = i == count - 1;

		frame.opcode = run.transport + (is_last ? (i ? last : only) : first + !!i);
		frame.size = is_last ? frame.length - i * run.mtu : run.mtu;
		frame.wants_ack = is_last;
		emit(frame);
	}
}

static void request(void)
{
	const struct ibv_mr *mr = regions[take_chance(8) ? take_below(PLOTS) : OPEN];
	struct frame frame = { .psn = run.psn,
			       .solicited = take_chance(4),
			       .key = run.transport == UD ? LOOP_QKEY : mr->rkey,
			       .length = take_length(),
			       .swap_add = 1 };
	unsigned int kind = take_below(run.transport == UD ? 1 : run.transport == UC ? 2 : 4);
	bool immediate = take_chance(2);

	frame.address = (uintptr_t)mr->addr + (take_chance(4) ? PLOT - frame.length : 0);
	if (kind == 0) {
		emit_message(frame, SEND_FIRST, SEND_LAST + immediate, SEND_ONLY + immediate);
	} else if (kind == 1) {
		emit_message(frame, WRITE_FIRST, WRITE_LAST + immediate, WRITE_ONLY + immediate);
	} else {
		frame.opcode = kind == 2 ? READ_REQUEST : COMPARE_SWAP + immediate;
		frame.length = kind == 3 ? 0 : take_chance(16) ? PLOT : frame.length;
		emit(run.last_request = frame);
	}
	run.psn += packets_in(frame.length);
}

static void repeat_fetch(void)
{
	struct frame frame = run.last_request;
	uint32_t skipped = take_below(packets_in(frame.length));

	frame.psn += skipped;
	frame.address += (uint64_t)skipped * run.mtu;
	frame.length -= skipped * run.mtu;
	emit(frame);
}

static void respond(void)
{
	struct frame frame;

	if (run.answered == run.heard)
		return;
	frame = run.unanswered[run.answered++];
	frame.syndrome = ACK;
	frame.size = 0;
	if (take_chance(8)) {
		frame.opcode = ACKNOWLEDGE;
		frame.syndrome = take_chance(2) ? RNR_NAK + 1 : NAK_SEQUENCE + take_below(5);
		emit(frame);
	} else if (frame.opcode == READ_REQUEST) {
		emit_message(frame, READ_FIRST, READ_LAST, READ_ONLY);
	} else {
		frame.opcode = frame.opcode >= COMPARE_SWAP ? ATOMIC_ACKNOWLEDGE : ACKNOWLEDGE;
		emit(frame);
	}
}

/* Two pieces of a new slot, the later one first. */
static int take_list(struct ibv_sge sges[2], uint32_t length)
{
	uint64_t slot = (uintptr_t)arena->plots[LOCAL].bytes + (size_t)run.slots * SLOT;
	uint32_t cut = length > 8 ? take_below(length) : 0;

	sges[0] = (struct ibv_sge){ slot + cut, length - cut, regions[LOCAL]->lkey };
	sges[1] = (struct ibv_sge){ slot, cut, regions[LOCAL]->lkey };
	run.lengths[run.slots++] = length;
	return cut ? 2 : 1;
}

static void post_receive(void)
{
	struct ibv_sge sges[2];
	struct ibv_recv_wr wr = { .sg_list = sges }, *bad;

	if (run.slots == SLOTS)
		return;
	wr.num_sge = take_list(sges, take_chance(2) ? take_length() : SLOT - 8);
	require(!ibv_post_recv(run.qp, &wr, &bad));
}

static void post_request(void)
{
	struct ibv_sge sges[2];
	struct ibv_send_wr wr = { .sg_list = sges, .send_flags = IBV_SEND_SIGNALED }, *bad;

	if (run.slots == SLOTS)
		return;
	wr.opcode = take_below(run.transport ? IBV_WR_RDMA_READ : IBV_WR_ATOMIC_FETCH_AND_ADD + 1);
	wr.num_sge = take_list(sges, wr.opcode > IBV_WR_RDMA_READ ? 8 : take_length());
	if (take_chance(4))
		wr.send_flags |= IBV_SEND_FENCE;
	if (run.transport == UD) {
		wr.opcode = IBV_WR_SEND;
		wr.wr.ud.ah = handles[run.peer - peers];
		wr.wr.ud.remote_qpn = REMOTE_QPN;
	}
	require(!ibv_post_send(run.qp, &wr, &bad));
}

static void hear(const struct frame *frame)
{
	if (frame->opcode < READ_FIRST || frame->opcode >= COMPARE_SWAP) {
		if (frame->opcode < UC && run.heard < MAX_UNANSWERED)
			run.unanswered[run.heard++] = *frame;
		return;
	}
	require(!memmem(frame->payload, frame->size, pristine.guard, 64));
	milestones[READ].visits += frame->opcode == READ_MIDDLE;
	milestones[REFUSED].visits += frame->syndrome > NAK_SEQUENCE;
	milestones[REPEATED].visits += frame->syndrome == NAK_SEQUENCE;
	if (frame->syndrome > ACK)
		run.psn = frame->psn;
}

static void count(const struct ibv_wc *wc)
{
	if (wc->status)
		milestones[FAILED].visits++;
	else if (wc->opcode & IBV_WC_RECV)
		milestones[RECEIVED].visits++;
	else
		milestones[wc->opcode >= IBV_WC_RDMA_READ ? FETCHED : COMPLETED].visits++;
}

/* One socket takes every packet, so the bystander's answer comes after all has been handled. */
static void settle(void)
{
	static uint32_t psn;
	struct frame frame = { WRITE_ONLY, .wants_ack = true, .qpn = bystander->qp_num,
			       .psn = psn };
	uint64_t deadline = monotonic_ns() + 10 * NSEC_PER_SEC;
	uint8_t bytes[FRAME_ROOM];
	size_t size = frame_build(&frame, bytes);
	struct ibv_wc wc;

	remote_seal(&run_status, bytes, size);
	remote_send(&run_status, bytes, size);
	while (!remote_receive(&run_status, &frame)) {
		require(!ibv_poll_cq(bystander->send_cq, 1, &wc) && monotonic_ns() < deadline);
		sched_yield();
	}
	require(frame.opcode == ACKNOWLEDGE && frame.syndrome <= ACK && frame.psn == PSN(psn++));

	while (remote_receive(run.peer, &frame))
		hear(&frame);
	while (run.qp && ibv_poll_cq(run.qp->send_cq, 1, &wc) > 0)
		count(&wc);
}

static void check_and_restore_memory(void)
{
	memset(arena->plots[OPEN].bytes, PUBLIC, PLOT);
	for (size_t slot = 0; slot < run.slots; slot++)
		memset(arena->plots[LOCAL].bytes + slot * SLOT, SECRET, run.lengths[slot]);
	require(!memcmp(arena, &pristine, sizeof(pristine)));
}

void target_run(void)
{
	static void (*const steps[])(void) = { request, post_receive, post_request, respond,
					       request, repeat_fetch, respond };
	static const uint8_t transports[] = { [IBV_QPT_UC] = UC, [IBV_QPT_UD] = UD };
	enum ibv_qp_type type = take_chance(4) ? IBV_QPT_UC + take_chance(2) : IBV_QPT_RC;
	enum ibv_mtu mtu = IBV_MTU_256 + take_below(5);

	run = (struct run){ .peer = &take_from(peers),
			    .transport = transports[type],
			    .mtu = 128 << mtu,
			    .psn = PSN(-take_byte()) };
	run.qp = remote_connect(run.peer, pd, type, mtu, run.psn);
	for (int i = 0; i < MAX_STEPS && input_left() && run.qp->state != IBV_QPS_ERR; i++) {
		struct ibv_qp_init_attr init;
		struct ibv_qp_attr attr;

		take_from(steps)();
		settle();
		/* A QP that has failed gets a few more packets. */
		if (i % 4 == 3)
			require(!ibv_query_qp(run.qp, &attr, IBV_QP_STATE, &init));
	}
	loop_destroy_qp(run.qp);
	run.qp = NULL;
	settle();
	check_and_restore_memory();
}

void target_start(void)
{
	static const int rights[PLOTS] = {
		[OPEN] = IBV_ACCESS_LOCAL_WRITE | REMOTE_RIGHTS,
		[READABLE] = IBV_ACCESS_REMOTE_READ,
		[LOCAL] = IBV_ACCESS_LOCAL_WRITE,
		[OTHER_DOMAIN] = IBV_ACCESS_LOCAL_WRITE | REMOTE_RIGHTS,
	};
	struct ibv_pd *other;

	memset(filler, 0x77, sizeof(filler));
	memset(&pristine, SECRET, sizeof(pristine));
	memset(pristine.plots[OPEN].bytes, PUBLIC, PLOT);
	memset(pristine.plots[READABLE].bytes, PUBLIC, PLOT);
	arena = mmap(NULL, sizeof(*arena), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		     0);
	require(arena != MAP_FAILED);
	*arena = pristine;

	pd = loop_open_pd();
	require(other = ibv_alloc_pd(pd->context));
	for (int plot = 0; plot < PLOTS; plot++)
		require(regions[plot] = ibv_reg_mr(plot == OTHER_DOMAIN ? other : pd,
						   arena->plots[plot].bytes, PLOT, rights[plot]));
	for (size_t i = 0; i < ARRAY_SIZE(peers); i++) {
		struct ibv_ah_attr address;

		peers[i] = remote_open(pd->context, 2, 1 + i); /* IPv4 and IPv6 */
		address = remote_address(&peers[i]);
		require(handles[i] = ibv_create_ah(pd, &address));
	}
	run_status = remote_open(pd->context, 3, 1);
	bystander = remote_connect(&run_status, pd, IBV_QPT_RC, IBV_MTU_256, 0);
}
