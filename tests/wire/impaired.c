// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Exact data and exact totals on a network that loses, copies and reorders packets. */
#include <endian.h>

#include "tests/support/chance.h"
#include "tests/support/harness.h"
#include "tests/wire/counter.h"

#define STEPS 500
#define DEPTH 16 /* steps in flight, of one or two requests each */
#define RECEIVES 2 /* so few that the sender often finds none */
#define SLOT (40 * KIB)
#define LIBRARY_SEED STEPS

/* Both ends have one, and each drives the other's while its own is driven. */
struct memory {
	uint64_t sum, ticket;
	uint8_t library[SLOT]; /* never changes */
	uint8_t out[DEPTH][SLOT], in[DEPTH][SLOT];
	uint8_t scratch[DEPTH][SLOT], inbox[DEPTH][SLOT];
};

enum kind {
	SEND,
	WRITE_WITH_IMMEDIATE,
	READ_THEN_FENCED_SEND,
	MESSAGE_KINDS,
	WRITE_THEN_READ_BACK = MESSAGE_KINDS,
	ADD,
	SWAP,
	KINDS,
};

static struct step {
	enum kind kind;
	uint32_t length;
	uint32_t place; /* among the messages, the adds or the swaps */
} steps[STEPS];
static uint32_t message_steps[STEPS], totals[KINDS];

static void plan(uint32_t mtu)
{
	for (uint32_t n = 0; n < STEPS; n++) {
		const uint32_t lengths[] = { pick(70), (1 + pick(3)) * mtu - 1 + pick(3),
					     pick(5 * mtu), pick(min_u64(SLOT, 50 * mtu)) };
		enum kind kind = pick(KINDS);

		steps[n] = (struct step){ kind, lengths[pick(ARRAY_SIZE(lengths))],
					  totals[kind < MESSAGE_KINDS ? SEND : kind]++ };
		if (kind < MESSAGE_KINDS)
			message_steps[steps[n].place] = n;
	}
}

static struct ibv_sge *cut_in_three(const struct endpoint *ep, const uint8_t *data, uint32_t length,
				    struct ibv_sge sges[3])
{
	uint32_t first = pick(length + 1), second = pick(length - first + 1);
	const uint32_t pieces[] = { first, second, length - first - second };
	size_t offset = data - ep->buffer;

	for (int i = 0; i < 3; offset += pieces[i++])
		sges[i] = sge_at(ep, offset, pieces[i]);
	return sges;
}

#define SCATTERED(data, length) \
	.sges = cut_in_three(ep, data, length, (struct ibv_sge[3]){}), .sge_count = 3
#define REMOTE(field) .remote_offset = ((uint8_t *)&memory->field - ep->buffer)

static void start_step(struct endpoint *ep, uint32_t n)
{
	struct memory *memory = (struct memory *)ep->buffer;
	uint8_t *out = memory->out[n % DEPTH], *in = memory->in[n % DEPTH];
	uint32_t length = steps[n].length, place = steps[n].place;

	fill_pattern(out, length, n);
	memset(in, BLANK, length + 1);
	switch (steps[n].kind) {
	case SEND:
		post(ep, IBV_WR_SEND_WITH_IMM, .id = n, .immediate = n, SCATTERED(out, length));
		break;
	case WRITE_WITH_IMMEDIATE:
		post(ep, IBV_WR_RDMA_WRITE_WITH_IMM, .id = n, .immediate = n,
		     SCATTERED(out, length), REMOTE(inbox[place % DEPTH]));
		break;
	case READ_THEN_FENCED_SEND:
		post(ep, IBV_WR_RDMA_READ, .unsignalled = true, SCATTERED(in, length),
		     REMOTE(library));
		post(ep, IBV_WR_SEND_WITH_IMM, .id = n, .immediate = n, .flags = IBV_SEND_FENCE,
		     SCATTERED(in, length));
		break;
	case WRITE_THEN_READ_BACK:
		post(ep, IBV_WR_RDMA_WRITE, .unsignalled = true, SCATTERED(out, length),
		     REMOTE(scratch[n % DEPTH]));
		post(ep, IBV_WR_RDMA_READ, .id = n, SCATTERED(in, length),
		     REMOTE(scratch[n % DEPTH]));
		break;
	case ADD:
		post(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .id = n, .offset = in - ep->buffer,
		     .length = 8, .compare_add = 1, REMOTE(sum));
		break;
	default:
		post(ep, IBV_WR_ATOMIC_CMP_AND_SWP, .id = n, .offset = in - ep->buffer, .length = 8,
		     .compare_add = place, .swap = place + 1, REMOTE(ticket));
	}
}

static void check_step(const struct memory *memory, uint32_t n)
{
	const uint8_t *in = memory->in[n % DEPTH];

	if (steps[n].kind == WRITE_THEN_READ_BACK) {
		assert_pattern(in, steps[n].length, n);
		assert_blank(in + steps[n].length, 1);
	} else if (steps[n].kind >= ADD) {
		assert_int_equal(*(const uint64_t *)in, steps[n].place);
	}
}

static void offer_receive(struct endpoint *ep, uint32_t place)
{
	struct memory *memory = (struct memory *)ep->buffer;

	post_recv(ep, .id = STEPS + place, SCATTERED(memory->inbox[place % DEPTH], SLOT));
}

static void check_message(struct memory *memory, uint32_t place, const struct ibv_wc *wc)
{
	uint32_t n = message_steps[place];
	uint8_t *data = memory->inbox[place % DEPTH];

	assert_int_equal(wc->wr_id, STEPS + place);
	assert_int_equal(be32toh(wc->imm_data), n);
	assert_int_equal(wc->byte_len, steps[n].length);
	assert_pattern(data, wc->byte_len,
		       steps[n].kind == READ_THEN_FENCED_SEND ? LIBRARY_SEED : n);
	assert_blank(data + wc->byte_len, 1);
	memset(data, BLANK, wc->byte_len);
}

static void run_steps(struct endpoint *ep)
{
	struct memory *memory = (struct memory *)ep->buffer;
	uint32_t started = 0, done = 0, offered = 0, received = 0;

	while (done < STEPS || received < totals[SEND]) {
		struct ibv_wc wc;

		while (started < STEPS && started - done < DEPTH)
			start_step(ep, started++);
		while (offered - received < RECEIVES)
			offer_receive(ep, offered++);
		wc = next_wc(ep->cq);
		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		if (wc.opcode & IBV_WC_RECV) {
			check_message(memory, received++, &wc);
		} else {
			assert_int_equal(wc.wr_id, done);
			check_step(memory, done++);
		}
	}
}

static const struct path {
	const char *name;
	enum ibv_mtu mtu;
} paths[] = {
	{ "256", IBV_MTU_256 },	  { "512", IBV_MTU_512 },   { "1024", IBV_MTU_1024 },
	{ "2048", IBV_MTU_2048 }, { "4096", IBV_MTU_4096 },
};

TEST_EACH(mixed_requests_run_once_and_in_order, paths)
{
	struct endpoint *ep = endpoint_fork(OPTIONS(.size = sizeof(struct memory)));
	struct memory *memory = (struct memory *)ep->buffer;
	uint64_t copies = counter(DUPLICATES), gaps = counter(OUT_OF_SEQUENCE);

	chance_seed(row->mtu);
	plan(128 << row->mtu);
	memory->sum = memory->ticket = 0;
	fill_pattern(memory->library, SLOT, LIBRARY_SEED);
	ep->attr.path_mtu = row->mtu;
	ep->attr.sq_psn = ep->attr.rq_psn = 0xffffff - pick(STEPS);
	ep->attr.min_rnr_timer = 1;
	ep->attr.timeout = 17;
	endpoint_connect(ep);

	run_steps(ep);
	peer_sync(ep->peer);
	expect_no_wc(ep->cq);
	assert_int_equal(memory->sum, totals[ADD]);
	assert_int_equal(memory->ticket, totals[SWAP]);
	assert_true(counter(DUPLICATES) > copies && counter(OUT_OF_SEQUENCE) > gaps);
}

#define ADDERS 4
#define ADDS 500

/* Returns the sum of what the adds found. */
static uint64_t add_ones(struct endpoint *ep)
{
	uint64_t found = 0;

	for (uint32_t started = 0, done = 0; done < ADDS; done++) {
		for (; started < ADDS && started - done < DEPTH; started++)
			post(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .id = started, .compare_add = 1,
			     .offset = sizeof(uint64_t) * started, .length = sizeof(uint64_t));
		expect_wc(ep->cq, done, IBV_WC_SUCCESS);
		found += ((uint64_t *)ep->buffer)[done];
	}
	return found;
}

/* One adder shares the counter's host, and two share another's port. */
TEST(adds_from_three_hosts_each_count_once)
{
	static const unsigned int hosts[ADDERS] = { 1, 2, 2, 3 };
	const uint64_t total = (uint64_t)ADDERS * ADDS;
	struct peer *adders[ADDERS];
	struct endpoint *first;
	uint64_t found = 0;

	for (int i = 0; i < ADDERS; i++) {
		adders[i] = peer_fork_on(hosts[i]);
		if (in_child()) {
			struct endpoint *ep = endpoint_to(adders[i], NULL);

			peer_sync(ep->peer);
			peer_swap(ep->peer, add_ones(ep));
			return;
		}
	}
	first = endpoint_open(NULL);
	*(uint64_t *)first->buffer = 0;
	for (int i = 0; i < ADDERS; i++) {
		struct endpoint *ep = endpoint_open(OPTIONS(.pd = first->pd));

		ep->local.rkey = first->local.rkey;
		ep->local.buffer = first->local.buffer;
		endpoint_meet(ep, adders[i]);
		endpoint_connect(ep);
	}
	for (int i = 0; i < ADDERS; i++)
		peer_sync(adders[i]);
	for (int i = 0; i < ADDERS; i++)
		found += peer_swap(adders[i], 0);
	assert_int_equal(*(uint64_t *)first->buffer, total);
	assert_int_equal(found, total * (total - 1) / 2);
}

#define MESSAGES 600
#define ROOM (4 * KIB)

static const struct unreliable {
	const char *name;
	enum ibv_qp_type type;
	enum ibv_wr_opcode opcode;
	uint32_t header, longest;
} unreliables[] = {
	{ "uc_send", IBV_QPT_UC, IBV_WR_SEND_WITH_IMM, 0, ROOM },
	{ "uc_write", IBV_QPT_UC, IBV_WR_RDMA_WRITE_WITH_IMM, 0, ROOM },
	{ "ud", IBV_QPT_UD, IBV_WR_SEND_WITH_IMM, GRH_SIZE, KIB },
};

static uint32_t length_of(const struct unreliable *row, uint32_t n)
{
	return n * 397 % row->longest;
}

static void send_unreliably(struct endpoint *ep, const struct unreliable *row)
{
	for (uint32_t n = 0; n < MESSAGES; n++) {
		fill_pattern(ep->buffer, length_of(row, n), n);
		complete(ep, row->opcode, .length = length_of(row, n), .immediate = n,
			 .remote_offset = n * ROOM);
		/* Nothing else holds the sender back. */
		if (n % 8 == 0)
			sleep_ms(1);
	}
}

TEST_EACH(unreliable_message_arrives_whole_or_not_at_all, unreliables)
{
	struct endpoint *ep = endpoint_fork(
		OPTIONS(.type = row->type, .size = MESSAGES * ROOM, .cap.max_recv_wr = MESSAGES));
	uint32_t next = 0, skips = 0;

	ep->attr.sq_psn = ep->attr.rq_psn = 0xffffff - MESSAGES / 2;
	endpoint_connect(ep);
	if (in_child())
		post_recvs(ep, MESSAGES, ROOM);
	peer_sync(ep->peer);
	if (in_parent()) {
		send_unreliably(ep, row);
		return;
	}
	for (uint32_t count = 0; count < MESSAGES / 4; count++) {
		struct ibv_wc wc = expect_wc(ep->cq, count, IBV_WC_SUCCESS);
		uint32_t n = be32toh(wc.imm_data);
		uint32_t slot = row->opcode == IBV_WR_SEND_WITH_IMM ? count : n;

		assert_in_range(n, row->type == IBV_QPT_UC ? next : 0, MESSAGES - 1);
		assert_int_equal(wc.byte_len, row->header + length_of(row, n));
		assert_pattern(ep->buffer + slot * ROOM + row->header, length_of(row, n), n);
		skips += n != next;
		next = n + 1;
	}
	assert_true(skips);
}
