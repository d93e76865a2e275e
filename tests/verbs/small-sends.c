// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A short message for a buffer that its sender cannot map may wait beside its CQE until it is
 * polled. Whatever its QP, CQ or region does in between, memory must end as if it had been
 * written at once. Nothing orders it against the requests of another QP.
 */
#include "tests/support/verbs.h"

#define ROOM 2048
#define SMALL_SEED 1
#define LATER_SEED 2

static const struct {
	const char *name;
	uint32_t length;
} sizes[] = { { "8", 8 }, { "9", 9 }, { "512", 512 } };

/* Less than a page of the heap, so no part of it can be mapped. */
static struct endpoint *heap_pair(void)
{
	return endpoint_pair(OPTIONS(.kind = BUFFER_MALLOC, .size = ROOM, .cqe = 7));
}

/* Both sides call it. The child is left with the completion, unpolled, whose id is the seed. */
static void send_to(struct endpoint *ep, size_t offset, uint32_t length, uint32_t seed)
{
	if (in_child())
		post_recv(ep, .id = seed, .offset = offset, .length = length);
	peer_sync(ep->peer);
	if (in_parent()) {
		fill_pattern(ep->buffer, length, seed);
		complete(ep, IBV_WR_SEND, .length = length);
	}
	peer_sync(ep->peer);
}

TEST_EACH(payloads_survive_a_resize, sizes)
{
	struct endpoint *ep = heap_pair();

	for (uint32_t round = 0; round < 4; round++) {
		for (size_t i = 0; i < 3; i++)
			send_to(ep, i * row->length, row->length, round + i);
		assert_ok(ibv_resize_cq(ep->cq, round % 2 ? 3 : 100));
		for (size_t i = 0; in_child() && i < 3; i++) {
			expect_wc(ep->cq, round + i, IBV_WC_SUCCESS);
			assert_pattern(ep->buffer + i * row->length, row->length, round + i);
		}
	}
}

TEST_EACH(payloads_survive_another_qps_clean_up, sizes)
{
	struct endpoint *ep = heap_pair();
	struct endpoint *goes = endpoint_to(
		ep->peer, OPTIONS(.kind = BUFFER_MALLOC, .size = ROOM, .pd = ep->pd, .cq = ep->cq));

	for (size_t i = 0; i < 3; i++) {
		send_to(ep, i * row->length, row->length, i);
		send_to(goes, 0, row->length, 100);
	}
	assert_ok(release(goes->qp));
	memset(goes->buffer, BLANK, ROOM);
	for (size_t i = 0; in_child() && i < 3; i++) {
		expect_wc(ep->cq, i, IBV_WC_SUCCESS);
		assert_pattern(ep->buffer + i * row->length, row->length, i);
	}
	expect_no_wc(ep->cq);
	assert_blank(goes->buffer, ROOM);
}

TEST_EACH(payload_lands_before_deregistration_and_never_after, sizes)
{
	struct endpoint *ep = heap_pair();

	send_to(ep, 0, row->length, SMALL_SEED);
	assert_ok(release(ep->mr));
	assert_pattern(ep->buffer, row->length, SMALL_SEED);
	memset(ep->buffer, BLANK, ROOM);
	if (in_child())
		expect_wc(ep->cq, SMALL_SEED, IBV_WC_SUCCESS);
	assert_blank(ep->buffer, ROOM);
}

/* The later data covers all but the first four bytes of the small message. */
static void assert_overwritten(struct endpoint *ep, uint32_t later_length)
{
	assert_pattern(ep->buffer, 4, SMALL_SEED);
	assert_pattern(ep->buffer + 4, later_length, LATER_SEED);
}

static void check_later_write(struct endpoint *ep, uint32_t length)
{
	send_to(ep, 0, length, SMALL_SEED);
	if (in_parent()) {
		fill_pattern(ep->buffer, length, LATER_SEED);
		complete(ep, IBV_WR_RDMA_WRITE, .length = length, .remote_offset = 4);
	}
	peer_sync(ep->peer);
	if (in_child()) {
		expect_wc(ep->cq, SMALL_SEED, IBV_WC_SUCCESS);
		assert_overwritten(ep, length);
	}
}

TEST_EACH(later_write_wins, sizes)
{
	struct endpoint *ep = heap_pair();

	check_later_write(ep, row->length);
}

TEST_EACH(later_write_through_another_region_wins, sizes)
{
	struct endpoint *ep = heap_pair();

	ep->remote.rkey =
		peer_swap(ep->peer, own(ibv_reg_mr(ep->pd, ep->buffer, ROOM, ACCESS_ALL))->rkey);
	check_later_write(ep, row->length);
}

TEST_EACH(later_send_wins_whether_small_or_large, sizes)
{
	struct endpoint *ep = heap_pair();
	const uint32_t lengths[] = { row->length, ROOM - 4 };

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		send_to(ep, 0, row->length, SMALL_SEED);
		send_to(ep, 4, lengths[i], LATER_SEED);
		if (in_child()) {
			expect_wcs(ep->cq, SMALL_SEED, 2, IBV_WC_SUCCESS);
			assert_overwritten(ep, lengths[i]);
		}
	}
}

TEST_EACH(later_read_sees_the_payload, sizes)
{
	struct endpoint *ep = heap_pair();

	send_to(ep, 0, row->length, SMALL_SEED);
	if (in_parent()) {
		complete(ep, IBV_WR_RDMA_READ, .offset = ROOM / 2, .length = row->length);
		assert_pattern(ep->buffer + ROOM / 2, row->length, SMALL_SEED);
	}
}

TEST_EACH(later_atomic_acts_on_the_payload, sizes)
{
	struct endpoint *ep = heap_pair();
	uint64_t sent;

	fill_pattern(&sent, sizeof(sent), SMALL_SEED);
	send_to(ep, 0, row->length, SMALL_SEED);
	if (in_parent()) {
		memset(ep->buffer, BLANK, sizeof(sent));
		complete(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = sizeof(sent), .compare_add = 1);
	}
	peer_sync(ep->peer);
	if (in_child())
		expect_wc(ep->cq, SMALL_SEED, IBV_WC_SUCCESS);
	assert_int_equal(*(uint64_t *)ep->buffer, sent + in_child());
}

TEST_EACH(payload_is_written_once, sizes)
{
	struct endpoint *ep = heap_pair();

	send_to(ep, 0, row->length, SMALL_SEED);
	if (in_child())
		expect_wc(ep->cq, SMALL_SEED, IBV_WC_SUCCESS);
	memset(ep->buffer, BLANK, ROOM);
	assert_ok(ibv_resize_cq(ep->cq, 100));
	assert_ok(release(ep->mr));
	assert_ok(release(ep->qp));
	assert_blank(ep->buffer, ROOM);
}

TEST(payload_outlives_its_sender)
{
	struct endpoint *ep = heap_pair();

	if (in_parent())
		post_recv(ep, .length = 100);
	peer_sync(ep->peer);
	if (in_child()) {
		fill_pattern(ep->buffer, 100, SMALL_SEED);
		complete(ep, IBV_WR_SEND, .length = 100);
	}
	peer_sync(ep->peer);
	if (in_parent()) {
		peer_kill(ep->peer);
		expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
		assert_pattern(ep->buffer, 100, SMALL_SEED);
	}
}
