// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A receiver that polls copies part of a long send itself. These receivers poll without a pause. */
#include <signal.h>

#include "tests/support/chance.h"
#include "tests/support/process.h"
#include "tests/support/verbs.h"

#define LEAST (128 * KIB)
#define SIZE (3 * MIB)
#define STREAM_LENGTH MIB
#define ROUNDS 6

/* Pattern 1, in both processes. Each message is a different stretch of it. */
static const uint8_t *original;

static struct endpoint *open_pair(void)
{
	struct endpoint *ep = fork_impatient(OPTIONS(.size = SIZE));

	endpoint_connect(ep);
	return ep;
}

static void make_original(void)
{
	uint8_t *bytes = buffer_alloc(BUFFER_PAGES, SIZE);

	fill_pattern(bytes, SIZE, 1);
	original = bytes;
	chance_seed(1);
}

/* False if nothing came in time. */
static bool spin_for(struct ibv_cq *cq, struct ibv_wc *wc, unsigned int ms)
{
	uint64_t deadline = monotonic_ns() + ms * NSEC_PER_MSEC;
	int count;

	while (!(count = ibv_poll_cq(cq, 1, wc)) && monotonic_ns() < deadline)
		;
	assert_in_range(count, 0, 1);
	return count;
}

static struct ibv_wc spin(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	assert_true(spin_for(cq, &wc, PATIENCE_MS));
	return wc;
}

/* One to three pieces in ascending order, apart, with `length` bytes in all. */
static int pick_pieces(const struct endpoint *ep, struct ibv_sge *pieces, uint32_t length)
{
	int count = one_in(2) ? 1 : 1 + (int)pick(3);
	size_t offset = one_in(4) ? 0 : pick(2 * PAGE);

	for (int i = 0; i < count; i++) {
		uint32_t share = i + 1 < count ? 1 + pick(length - count + i) : length;

		pieces[i] = sge_at(ep, offset, share);
		offset += share + 1 + pick(PAGE);
		length -= share;
	}
	return count;
}

static void send_pieces(struct endpoint *ep, struct ibv_sge *pieces, int count, const uint8_t *data)
{
	for (int i = 0; i < count; data += pieces[i++].length)
		memcpy(u64_to_ptr(pieces[i].addr), data, pieces[i].length);
	peer_sync(ep->peer);
	complete(ep, IBV_WR_SEND, .sges = pieces, .sge_count = count);
	/* The buffer is ours again, and a receiver that still read it would show. */
	for (int i = 0; i < count; i++)
		memset(u64_to_ptr(pieces[i].addr), BLANK, pieces[i].length);
}

static void receive_pieces(struct endpoint *ep, struct ibv_sge *pieces, int count,
			   const uint8_t *data, uint32_t length)
{
	struct ibv_wc wc;

	post_recv(ep, .sges = pieces, .sge_count = count);
	peer_sync(ep->peer);
	wc = spin(ep->cq);
	assert_int_equal(wc.status, IBV_WC_SUCCESS);
	assert_int_equal(wc.byte_len, length);
	for (int i = 0; i < count; data += pieces[i++].length) {
		uint8_t *piece = u64_to_ptr(pieces[i].addr);

		assert_ok(memcmp(piece, data, pieces[i].length));
		assert_blank(piece + pieces[i].length, 1);
		assert_blank(piece - (piece > ep->buffer), piece > ep->buffer);
		memset(piece, BLANK, pieces[i].length);
	}
}

TEST(any_size_offset_and_scatter_list_gets_the_right_bytes)
{
	struct endpoint *ep;

	make_original();
	ep = open_pair();
	confine_to_cpu(in_child());
	for (int round = 0; round < 80; round++) {
		uint32_t length = LEAST - 2 + pick(one_in(3) ? 5 : one_in(4) ? 2 * MIB : LEAST);
		const uint8_t *data = original + pick(PAGE);
		struct ibv_sge from[3], to[3];
		int from_count = pick_pieces(ep, from, length);
		int to_count = pick_pieces(ep, to, length);

		if (in_parent())
			send_pieces(ep, from, from_count, data);
		else
			receive_pieces(ep, to, to_count, data, length);
	}
	assert_blank(ep->buffer, SIZE);
}

static size_t stream_offset(uint64_t message)
{
	return message * 1021 % MIB;
}

static void post_message(struct endpoint *ep, uint64_t message)
{
	post(ep, IBV_WR_SEND, .id = message, .offset = stream_offset(message),
	     .length = STREAM_LENGTH);
}

/* Returns the first failure. */
static enum ibv_wc_status send_stream(struct endpoint *ep)
{
	enum ibv_wc_status status = IBV_WC_SUCCESS;

	for (uint64_t message = 0; !status; message++) {
		post_message(ep, message);
		status = spin(ep->cq).status;
	}
	return status;
}

/*
 * Receives alternate between two slots, so that one is always posted. False if none
 * succeeded in time; one that did must hold its message.
 */
static bool receive_message(struct endpoint *ep, uint64_t message, unsigned int ms)
{
	size_t slot = message % 2 * STREAM_LENGTH;
	struct ibv_wc wc;

	if (!spin_for(ep->cq, &wc, ms) || wc.status)
		return false;
	assert_ok(memcmp(ep->buffer + slot, original + stream_offset(message), STREAM_LENGTH));
	post_recv(ep, .offset = slot, .length = STREAM_LENGTH);
	return true;
}

static void receive_stream(struct endpoint *ep)
{
	for (uint64_t message = 0; receive_message(ep, message, PATIENCE_MS); message++)
		;
}

/* Forks. The sender has its data, and the receiver its two receives. */
static struct endpoint *open_stream(bool child_sends)
{
	struct endpoint *ep = open_pair();

	if (in_child() != child_sends)
		post_recvs(ep, 2, STREAM_LENGTH);
	else
		memcpy(ep->buffer, original, SIZE);
	peer_sync(ep->peer);
	return ep;
}

TEST(killed_sender_completes_no_receive_with_wrong_bytes)
{
	make_original();
	for (int round = 0; round < ROUNDS; round++) {
		struct endpoint *ep = open_stream(true);
		uint64_t message = 0;

		if (in_child()) {
			send_stream(ep);
			return;
		}
		assert_true(receive_message(ep, message++, PATIENCE_MS));
		signal_after(ep->peer, SIGKILL, pick(1000));
		while (!signal_was_sent())
			message += receive_message(ep, message, 1);
		peer_kill(ep->peer);
		while (receive_message(ep, message, 1))
			message++;
		assert_ok(release(ep->qp));
		assert_ok(release(ep->mr));
	}
}

TEST(killed_receiver_fails_the_sender)
{
	make_original();
	for (int round = 0; round < ROUNDS; round++) {
		struct endpoint *ep = open_stream(false);

		if (in_child()) {
			receive_stream(ep);
			return;
		}
		signal_after(ep->peer, SIGKILL, 500 + pick(2000));
		assert_int_equal(send_stream(ep), IBV_WC_RETRY_EXC_ERR);
		peer_kill(ep->peer);
	}
}

/* Sends until the receiver is stopped and a send waits for it. Returns that send's number. */
static uint64_t send_until_stuck(struct endpoint *ep, uint64_t message)
{
	struct ibv_wc wc;

	signal_after(ep->peer, SIGSTOP, 200 + pick(1000));
	for (post_message(ep, message);;) {
		if (spin_for(ep->cq, &wc, 3)) {
			assert_int_equal(wc.status, IBV_WC_SUCCESS);
			post_message(ep, ++message);
		} else if (signal_was_sent()) {
			return message;
		}
	}
}

TEST(stopped_receiver_goes_on_where_it_was)
{
	struct endpoint *ep;
	uint64_t message = 0;

	make_original();
	ep = open_stream(false);
	if (in_child())
		receive_stream(ep);
	for (int round = 0; in_parent() && round < 4 * ROUNDS; round++) {
		message = send_until_stuck(ep, message);
		peer_continue(ep->peer);
		expect_wc(ep->cq, message++, IBV_WC_SUCCESS);
	}
	/* Too long for its receive, which ends the stream. */
	if (in_parent()) {
		post(ep, IBV_WR_SEND, .length = STREAM_LENGTH + 1);
		expect_wc(ep->cq, 0, IBV_WC_REM_INV_REQ_ERR);
	}
}

TEST(sender_may_give_up_and_reuse_its_buffer_while_the_receiver_is_stopped)
{
	make_original();
	for (int round = 0; round < ROUNDS; round++) {
		struct endpoint *ep = open_stream(false);
		uint64_t message = 0;

		if (in_child()) {
			while (!readable_within(ep->peer->socket, 0))
				message += receive_message(ep, message, 1);
			while (receive_message(ep, message, 1))
				message++;
			peer_sync(ep->peer);
			return;
		}
		send_until_stuck(ep, 0);
		assert_ok(release(ep->qp));
		assert_ok(release(ep->mr));
		memset(ep->buffer, BLANK, SIZE);
		peer_continue(ep->peer);
		peer_sync(ep->peer);
		peer_join(ep->peer);
	}
}

TEST(stopped_sender_goes_on_where_it_was)
{
	struct endpoint *ep;
	uint64_t message = 0;

	make_original();
	ep = open_stream(true);
	if (in_child()) {
		send_stream(ep);
		return;
	}
	for (int round = 0; round < 4 * ROUNDS; round++) {
		signal_after(ep->peer, SIGSTOP, pick(1000));
		while (!signal_was_sent())
			message += receive_message(ep, message, 1);
		while (receive_message(ep, message, 1))
			message++;
		peer_continue(ep->peer);
		assert_true(receive_message(ep, message++, PATIENCE_MS));
	}
	peer_kill(ep->peer);
}

TEST(nothing_lands_once_the_receiver_has_deregistered)
{
	make_original();
	for (int round = 0; round < ROUNDS; round++) {
		struct endpoint *ep = open_stream(true);
		struct ibv_sge stale;

		if (in_child()) {
			assert_int_equal(send_stream(ep), IBV_WC_REM_OP_ERR);
			peer_sync(ep->peer);
			return;
		}
		for (int message = 0; message <= round; message++)
			assert_true(receive_message(ep, message, PATIENCE_MS));
		stale = sge_at(ep, 0, STREAM_LENGTH);
		assert_ok(release(ep->mr));
		memset(ep->buffer, BLANK, SIZE);
		/* The others may have been filled, and the sender needs one to fail on. */
		post_recv(ep, .sges = &stale, .sge_count = 1);
		while (spin(ep->cq).status == IBV_WC_SUCCESS)
			;
		peer_sync(ep->peer);
		assert_blank(ep->buffer, 2 * STREAM_LENGTH);
	}
}
