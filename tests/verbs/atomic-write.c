// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Atomic write: eight aligned bytes, stored at once, under the right to write. */
#include "tests/support/client.h"
#include "tests/support/dv.h"

#define WRITER .send_ops = IBV_QP_EX_WITH_ATOMIC_WRITE
#define VALUE UINT64_C(0x0102030405060708)

static void write_word(struct endpoint *ep, uint32_t key, uint64_t address, uint64_t value)
{
	assert_ok(post_atomic_write(ep, key, address, value));
	assert_int_equal(expect_wc(ep->cq, 0, IBV_WC_SUCCESS).opcode, IBV_WC_ATOMIC_WRITE);
}

TEST_EACH(reader_never_sees_half_a_word, buffer_kinds)
{
	struct endpoint *ep = endpoint_pair(OPTIONS(WRITER, .kind = row->kind));
	const size_t offset = 2 * PAGE;
	uint64_t *word = (uint64_t *)(ep->buffer + offset), seen;

	if (in_child()) {
		for (int i = 0; i < 300; i++)
			write_word(ep, ep->remote.rkey, ep->remote.buffer + offset, -(i % 2));
		write_word(ep, ep->remote.rkey, ep->remote.buffer + offset, VALUE);
		return;
	}
	for (uint64_t end = monotonic_ns() + PATIENCE_MS * NSEC_PER_MSEC;
	     (seen = load_relaxed(word)) != VALUE && monotonic_ns() < end;)
		assert_filled(&seen, sizeof(seen), (uint8_t)seen);
	assert_int_equal(seen, VALUE);
	assert_blank(word - 1, 8);
	assert_blank(word + 1, 8);
	expect_no_wc(ep->cq);
}

TEST(it_takes_the_right_to_write_and_an_aligned_address)
{
	struct client *client = client_start(OPTIONS(WRITER));
	uint8_t *data = client->server->buffer;
	struct ibv_pd *pd = client->server->pd;
	uint32_t writable =
		own(ibv_reg_mr(pd, data, 20, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE))
			->rkey;
	uint32_t other = own(ibv_reg_mr(pd, data, 20, ACCESS_ALL & ~IBV_ACCESS_REMOTE_WRITE))->rkey;

	expect_denied(client, IBV_WR_ATOMIC_WRITE, other, data, 8);
	expect_denied(client, IBV_WR_ATOMIC_WRITE, writable, data + 16, 8);
	assert_int_equal(
		client_access(client, IBV_WR_ATOMIC_WRITE, writable, (uintptr_t)data + 4, 8),
		IBV_WC_REM_INV_REQ_ERR);
	assert_blank(data, 24);

	client->server->attr.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
	client->server->attr.max_dest_rd_atomic = 0;
	client_reconnect(client);
	expect_granted(client, IBV_WR_ATOMIC_WRITE, writable, data + 8, 8);
	assert_filled(data + 8, 8, 0);

	client->server->attr.qp_access_flags = IBV_ACCESS_REMOTE_ATOMIC;
	client_reconnect(client);
	assert_int_not_equal(
		client_access(client, IBV_WR_ATOMIC_WRITE, writable, (uintptr_t)data, 8),
		IBV_WC_SUCCESS);
	assert_blank(data, 8);
}

TEST(it_lands_after_the_requests_before_it)
{
	struct endpoint *a, *b;

	endpoint_loopback(OPTIONS(WRITER, .kind = BUFFER_MALLOC), &a, &b);
	post(a, IBV_WR_SEND, .length = 16, .unsignalled = true);
	assert_ok(post_atomic_write(a, a->remote.rkey, a->remote.buffer, VALUE));
	expect_no_wc(a->cq);
	assert_blank(b->buffer, 8);
	post_recv(b, .length = 16);
	expect_wc(a->cq, 0, IBV_WC_SUCCESS);
	expect_wc(b->cq, 0, IBV_WC_SUCCESS);
	assert_int_equal(*(uint64_t *)b->buffer, VALUE);
}

TEST(it_meets_the_condition_of_a_sync_event)
{
	struct client *client = client_start(OPTIONS(WRITER));
	struct arbeldv_sync *sync = make_sync(client->server->pd, .cq = client->server->cq,
					      .access = IBV_ACCESS_REMOTE_WRITE);
	struct arbeldv_sync_handle handle;

	assert_ok(arbeldv_sync_export(sync, &handle));
	assert_ok(arbeldv_sync_arm(sync, ALL_BITS, ARBELDV_SYNC_GT, 0, 3));
	client_post(client, be32toh(handle.rkey), IBV_WR_ATOMIC_WRITE,
		    .remote_offset = be64toh(handle.addr), .swap = VALUE);
	expect_met(client->server->cq, 3, VALUE);
}

TEST_EACH(it_is_not_for, unreliable)
{
	struct endpoint *ep = endpoint_open(NULL);
	struct ibv_qp_init_attr_ex attr = {
		.qp_type = row->type,
		.send_cq = ep->cq,
		.recv_cq = ep->cq,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = ep->pd,
		.send_ops_flags = IBV_QP_EX_WITH_ATOMIC_WRITE,
	};

	assert_refused(ibv_create_qp_ex(ep->context, &attr), EOPNOTSUPP);
}
