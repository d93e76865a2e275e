// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A sender whose permit is revoked does each request exactly once. Stopping it would try
 * twenty instructions a second, so here a timer's signal revokes the permit in its stead.
 */
#include <limits.h>
#include <linux/membarrier.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "softhca/fabric/permit.h"
#include "softhca/layout/fabric.h"
#include "tests/support/chance.h"
#include "tests/support/dv.h"
#include "tests/support/process.h"
#include "tests/support/window.h"
#include "tests/support/xrc.h"

#define ROUNDS 600
#define BATCH 64
#define ARMS 32
#define SLOT ((size_t)1024)
#define SIZE (BATCH * SLOT)
#define TAKEN 0xdd

static const struct stream {
	const char *name;
	enum ibv_wr_opcode opcode;
	uint32_t length;
	enum ibv_qp_type type;
	bool uses_srq, is_armed;
} streams[] = {
	{ "short_send", IBV_WR_SEND_WITH_IMM, 40 },
	{ "long_send", IBV_WR_SEND_WITH_IMM, 900 },
	{ "send_to_srq", IBV_WR_SEND_WITH_IMM, 40, .uses_srq = true },
	{ "send_to_armed_cq", IBV_WR_SEND_WITH_IMM, 40, .is_armed = true },
	{ "uc_send", IBV_WR_SEND_WITH_IMM, 40, IBV_QPT_UC },
	{ "ud_send", IBV_WR_SEND_WITH_IMM, 40, IBV_QPT_UD },
	{ "xrc_send", IBV_WR_SEND_WITH_IMM, 40, IBV_QPT_XRC_SEND },
	{ "write", IBV_WR_RDMA_WRITE, 900 },
	{ "write_with_immediate", IBV_WR_RDMA_WRITE_WITH_IMM, 40 },
	{ "uc_write_with_immediate", IBV_WR_RDMA_WRITE_WITH_IMM, 40, IBV_QPT_UC },
	{ "xrc_write_with_immediate", IBV_WR_RDMA_WRITE_WITH_IMM, 40, IBV_QPT_XRC_SEND },
	{ "fetch_add", IBV_WR_ATOMIC_FETCH_AND_ADD, 8 },
	{ "fetch_add_on_armed_counter", IBV_WR_ATOMIC_FETCH_AND_ADD, 8, .is_armed = true },
	{ "send_with_invalidate", IBV_WR_SEND_WITH_INV, 40 },
};

/* Both processes map it. */
struct common {
	uint8_t target[SIZE];
	bool was_taken[BATCH];
	uint32_t window_keys[BATCH];
};

struct fixture {
	const struct stream *stream;
	struct endpoint *ep;
	struct inbox *inbox;
	struct inbox_address remote;
	struct ibv_mr *target;
	struct ibv_mw *windows[BATCH];
	struct arbeldv_sync *sync;
	timer_t timer;
};

static struct common *common;
static struct permits *permits;
static volatile uint32_t watched_length;

/* As a program that polls on a write's last byte does. A second landing would undo it. */
static void take_landed_writes(void)
{
	for (int i = 0; watched_length && i < BATCH; i++) {
		uint8_t *last = &common->target[i * SLOT + watched_length - 1];

		if (*last) {
			*last = TAKEN;
			common->was_taken[i] = true;
		}
	}
}

/* Does at once what a waiter must wait for, unless the agent is in a system call. */
static void revoke_own_permit(int signal)
{
	uint32_t permit = permits->current, next = (permit + FABRIC_MEMBERS) | PERMIT_IS_REVOCABLE;
	int saved_errno = errno;
	bool is_settled;

	if (!atomic_compare_exchange_strong(&permits->current, &permit, next))
		return;
	is_settled = !bare_call(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_RSEQ, 0, 0);
	for (size_t i = 0; i < ARRAY_SIZE(permits->calls); i++) {
		union call_owner owner = { .whole = permits->calls[i].owner };

		if (owner.thread == getpid())
			permits->calls[i].vector[0].iov_len = SIZE_MAX;
		else
			is_settled &= !owner.whole;
	}
	if (is_settled) {
		take_landed_writes();
		permits->settled = next;
	}
	errno = saved_errno;
}

static void prepare_revocations(struct fixture *fixture)
{
	const struct sigaction action = { .sa_handler = revoke_own_permit, .sa_flags = SA_RESTART };
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1 };
	struct fabric *fabric;
	char path[PATH_MAX];
	uint32_t member;

	snprintf(path, sizeof(path), "%s/" FABRIC_FILE, fabric_path());
	fabric = mmap(NULL, sizeof(*fabric), PROT_READ | PROT_WRITE, MAP_SHARED,
		      own_fd(open(path, O_RDWR | O_CLOEXEC)), 0);
	assert_ptr_not_equal(fabric, MAP_FAILED);
	member = fabric->blocks[NUMBERS_QP][fixture->ep->qp->qp_num / NUMBERS_PER_BLOCK] >> 32;
	permits = &fabric->permits[member % FABRIC_MEMBERS];
	assert_ok(bare_call(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_RSEQ, 0, 0));
	assert_ok(sigaction(SIGUSR1, &action, NULL));
	assert_ok(timer_create(CLOCK_MONOTONIC, &event, &fixture->timer));
}

static void connect_over_xrc(struct fixture *fixture, struct peer *peer)
{
	struct ibv_qp *qp;

	if (in_parent()) {
		fixture->inbox = inbox_open(NO_FILE, SIZE);
		fixture->ep = fixture->inbox->ep;
		fixture->inbox->address.rkey =
			own(ibv_reg_mr(fixture->ep->pd, common->target, SIZE, ACCESS_ALL))->rkey;
		fixture->inbox->address.buffer = (uintptr_t)common->target;
		qp = own(try_target(fixture->inbox->xrcd));
		peer_send(peer, &fixture->inbox->address, sizeof(fixture->remote));
	} else {
		fixture->ep = sender_open(SIZE);
		qp = fixture->ep->qp;
		peer_receive(peer, &fixture->remote, sizeof(fixture->remote));
	}
	xrc_connect(qp, peer_swap(peer, qp->qp_num));
}

static void connect_ends(struct fixture *fixture, struct peer *peer)
{
	const struct stream *stream = fixture->stream;
	struct ibv_srq_init_attr init = { .attr = { BATCH, 1, 0 } };
	struct ibv_pd *pd = open_pd();
	struct endpoint *ep = endpoint_open(
		OPTIONS(.pd = pd, .type = stream->type, .size = SIZE, .channel = true,
			.kind = BUFFER_MALLOC,
			.srq = stream->uses_srq ? own(ibv_create_srq(pd, &init)) : NULL));
	uint64_t address = (uintptr_t)common->target;
	uint32_t key;

	fixture->ep = ep;
	fixture->target =
		own(ibv_reg_mr(pd, common->target, SIZE, ACCESS_ALL | IBV_ACCESS_MW_BIND));
	key = fixture->target->rkey;
	if (stream->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD && stream->is_armed) {
		struct arbeldv_sync_handle handle;

		fixture->sync = make_sync(pd, .cq = ep->cq, .access = IBV_ACCESS_REMOTE_ATOMIC);
		assert_ok(arbeldv_sync_export(fixture->sync, &handle));
		address = be64toh(handle.addr);
		key = be32toh(handle.rkey);
	}
	for (int i = 0; stream->opcode == IBV_WR_SEND_WITH_INV && i < BATCH; i++)
		fixture->windows[i] = make_window(pd, IBV_MW_TYPE_2);
	endpoint_meet(ep, peer);
	endpoint_connect(ep);
	ep->remote.buffer = peer_swap(peer, address);
	ep->remote.rkey = peer_swap(peer, key);
}

static bool is_atomic(const struct stream *stream)
{
	return stream->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

static bool is_write(const struct stream *stream)
{
	return stream->opcode == IBV_WR_RDMA_WRITE || stream->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static bool takes_receives(const struct stream *stream)
{
	return !is_atomic(stream) && stream->opcode != IBV_WR_RDMA_WRITE;
}

static uint8_t byte_of(uint32_t message)
{
	return 1 + message % 200;
}

static void send_batch(struct fixture *fixture, uint32_t first)
{
	const struct itimerspec soon = { .it_value.tv_nsec = 1 + pick(12 * NSEC_PER_USEC) };
	const struct stream *stream = fixture->stream;
	struct endpoint *ep = fixture->ep;

	for (uint32_t i = 0; i < BATCH; i++)
		memset(ep->buffer + i * SLOT, byte_of(first + i), stream->length);
	watched_length = is_write(stream) ? stream->length : 0;
	assert_ok(timer_settime(fixture->timer, 0, &soon, NULL));
	for (uint32_t i = 0; i < BATCH; i++) {
		const struct request request = {
			.id = i,
			.opcode = stream->opcode,
			.offset = i * SLOT,
			.length = stream->length,
			.remote_offset = is_atomic(stream) ? 0 : i * SLOT,
			.immediate = stream->opcode == IBV_WR_SEND_WITH_INV ?
					     be32toh(common->window_keys[i]) :
					     first + i,
			.compare_add = 1,
		};

		if (stream->type == IBV_QPT_XRC_SEND)
			xrc_post_request(ep, fixture->remote, &request);
		else
			assert_ok(post_request(ep, &request));
	}
	expect_wcs(ep->cq, 0, BATCH, IBV_WC_SUCCESS);
	assert_ok(timer_settime(fixture->timer, 0, &(struct itimerspec){}, NULL));
	watched_length = 0;
	for (uint32_t i = 0; is_atomic(stream) && i < BATCH; i++)
		assert_int_equal(*(uint64_t *)(ep->buffer + i * SLOT), first + i);
}

static void offer_receive(struct fixture *fixture, uint32_t slot)
{
	struct ibv_sge sge = sge_at(fixture->ep, slot * SLOT, SLOT);
	struct ibv_recv_wr wr = { slot, NULL, &sge, 1 }, *bad;
	struct ibv_srq *srq = fixture->inbox ? fixture->inbox->srq : fixture->ep->qp->srq;

	assert_ok(srq ? ibv_post_srq_recv(srq, &wr, &bad) :
			ibv_post_recv(fixture->ep->qp, &wr, &bad));
}

static void await_batch(struct fixture *fixture, uint32_t first)
{
	const struct stream *stream = fixture->stream;

	for (uint32_t i = 0; i < BATCH; i++) {
		if (takes_receives(stream))
			offer_receive(fixture, i);
		if (is_write(stream))
			memset(common->target + i * SLOT, 0, stream->length);
		common->was_taken[i] = false;
		if (!fixture->windows[i])
			continue;
		bind_window(fixture->ep, fixture->windows[i],
			    VIEW(fixture->target, common->target, SIZE, IBV_ACCESS_REMOTE_READ));
		common->window_keys[i] = fixture->windows[i]->rkey;
	}
	for (uint32_t i = 1; fixture->sync && i <= BATCH; i += BATCH / ARMS)
		assert_ok(arbeldv_sync_arm(fixture->sync, ALL_BITS, ARBELDV_SYNC_GE, first + i, i));
	if (stream->is_armed)
		assert_ok(ibv_req_notify_cq(fixture->ep->cq, false));
}

static void check_batch(struct fixture *fixture, uint32_t first)
{
	const struct stream *stream = fixture->stream;
	size_t header = stream->type == IBV_QPT_UD ? GRH_SIZE : 0;
	struct ibv_cq *cq = fixture->ep->cq;

	if (stream->is_armed)
		expect_cq_event(cq);
	for (uint32_t i = 0; i < BATCH; i++) {
		const uint8_t *data =
			is_write(stream) ? common->target : fixture->ep->buffer + header;

		if (takes_receives(stream)) {
			struct ibv_wc wc = expect_wc(cq, i, IBV_WC_SUCCESS);

			if (fixture->windows[i])
				assert_int_equal(wc.invalidated_rkey, common->window_keys[i]);
			else
				assert_int_equal(be32toh(wc.imm_data), first + i);
		}
		if (is_atomic(stream))
			continue;
		assert_filled(data + i * SLOT, stream->length - 1, byte_of(first + i));
		assert_int_equal(data[i * SLOT + stream->length - 1],
				 common->was_taken[i] ? TAKEN : byte_of(first + i));
	}
	for (uint64_t met = 0; fixture->sync && met < ARMS; met++)
		assert_int_equal(next_wc(cq).status, IBV_WC_SUCCESS);
	assert_int_equal(ibv_poll_cq(cq, 1, &(struct ibv_wc){}), 0);
}

static struct peer *set_up(struct fixture *fixture)
{
	struct peer *peer;

	if (!peers_can_be_cut_off())
		skip();
	common = (struct common *)buffer_alloc(BUFFER_FILE, sizeof(*common));
	peer = peer_fork();
	chance_seed(1);
	if (fixture->stream->type == IBV_QPT_XRC_SEND)
		connect_over_xrc(fixture, peer);
	else
		connect_ends(fixture, peer);
	if (in_child())
		prepare_revocations(fixture);
	return peer;
}

TEST_EACH(each_request_takes_effect_once, streams)
{
	struct fixture fixture = { row };
	struct peer *peer = set_up(&fixture);

	for (uint32_t first = 0; first < ROUNDS * BATCH; first += BATCH) {
		if (in_parent())
			await_batch(&fixture, first);
		peer_sync(peer);
		if (in_child())
			send_batch(&fixture, first);
		peer_sync(peer);
		if (in_parent())
			check_batch(&fixture, first);
	}
}

/* The signal is slow to come, so the request waits too. */
static void revoke_within_next_request(const struct fixture *fixture)
{
	const struct itimerspec soon = { .it_value.tv_nsec = 1 + pick(8 * NSEC_PER_USEC) };
	uint64_t until = pick(8 * NSEC_PER_USEC);

	assert_ok(timer_settime(fixture->timer, 0, &soon, NULL));
	for (until += monotonic_ns(); monotonic_ns() < until;)
		continue;
}

/* It may come twice. */
static void expect_events(struct ibv_context *context, enum ibv_event_type type)
{
	do
		assert_int_equal(next_event(context).event_type, type);
	while (readable_within(context->async_fd, 0));
}

TEST(limit_of_an_srq_is_always_reported)
{
	struct fixture fixture = { &(const struct stream){ .uses_srq = true } };
	struct peer *peer = set_up(&fixture);

	for (int round = 0; round < 8 * ROUNDS; round++) {
		if (in_parent()) {
			offer_receive(&fixture, 0);
			assert_ok(ibv_modify_srq(fixture.ep->qp->srq,
						 &(struct ibv_srq_attr){ .srq_limit = 1 },
						 IBV_SRQ_LIMIT));
		}
		peer_sync(peer);
		if (in_child()) {
			revoke_within_next_request(&fixture);
			complete(fixture.ep, IBV_WR_SEND, .length = 40);
		}
		peer_sync(peer);
		if (in_parent()) {
			expect_wc(fixture.ep->cq, 0, IBV_WC_SUCCESS);
			expect_events(fixture.ep->context, IBV_EVENT_SRQ_LIMIT_REACHED);
		}
	}
}

TEST(refused_access_is_always_reported)
{
	struct fixture fixture = { &(const struct stream){} };
	struct peer *peer = set_up(&fixture);

	fixture.ep->remote.rkey = ~fixture.ep->remote.rkey;
	for (int round = 0; round < 8 * ROUNDS; round++) {
		if (in_child()) {
			revoke_within_next_request(&fixture);
			post(fixture.ep, IBV_WR_RDMA_WRITE, .length = 40);
			expect_wc(fixture.ep->cq, 0, IBV_WC_REM_ACCESS_ERR);
		}
		peer_sync(peer);
		if (in_parent())
			expect_events(fixture.ep->context, IBV_EVENT_QP_ACCESS_ERR);
		assert_ok(endpoint_modify(fixture.ep, IBV_QPS_RESET, 0));
		endpoint_connect(fixture.ep);
	}
}
