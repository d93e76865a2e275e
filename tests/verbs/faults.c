// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Protection and length faults on RC: the status at each end, the event, and no changed byte. */
#include "tests/support/verbs.h"

#define WORD 8

static const struct access {
	const char *name;
	enum ibv_wr_opcode opcode;
	unsigned int right;
	uint32_t length;
} accesses[] = {
	{ "write", IBV_WR_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE, WORD },
	{ "long_write", IBV_WR_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE, 20000 },
	{ "read", IBV_WR_RDMA_READ, IBV_ACCESS_REMOTE_READ, WORD },
	{ "long_read", IBV_WR_RDMA_READ, IBV_ACCESS_REMOTE_READ, 20000 },
	{ "fetch_add", IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_ACCESS_REMOTE_ATOMIC, WORD },
	{ "compare_swap", IBV_WR_ATOMIC_CMP_AND_SWP, IBV_ACCESS_REMOTE_ATOMIC, WORD },
};

#define BLANK_WORD (UINT64_C(0x0101010101010101) * BLANK)

/* The two buffers differ everywhere, so a byte that moves either way shows. */
static struct endpoint *faulty_pair(void)
{
	struct endpoint *ep = endpoint_pair(NULL);

	if (in_parent())
		fill_pattern(ep->buffer, ep->size, 1);
	return ep;
}

static void assert_untouched(const struct endpoint *ep)
{
	if (in_parent())
		assert_pattern(ep->buffer, ep->size, 1);
	else
		assert_blank(ep->buffer, ep->size);
}

static struct request request_for(const struct access *access)
{
	return (struct request){ .opcode = access->opcode,
				 .length = access->length,
				 .compare_add = BLANK_WORD };
}

/* A failure is reported though unsignalled, and the write behind it is flushed. */
static void expect_failure(struct endpoint *ep, struct request request, enum ibv_wc_status status)
{
	request.id = 1;
	request.unsignalled = true;
	assert_ok(post_request(ep, &request));
	post(ep, IBV_WR_RDMA_WRITE, .id = 2, .length = WORD);
	assert_int_equal(expect_wc(ep->cq, 1, status).qp_num, ep->qp->qp_num);
	expect_wc(ep->cq, 2, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(qp_state(ep->qp), IBV_QPS_ERR);
}

/* Both sides call it, with the key and address that the child gives out. Ends reconnected. */
static void expect_refusal(struct endpoint *ep, const struct access *access, uint32_t rkey,
			   const void *address, enum ibv_wc_status status)
{
	if (in_child())
		post_recv(ep, .id = 3, .length = WORD);
	ep->remote.rkey = peer_swap(ep->peer, rkey);
	ep->remote.buffer = peer_swap(ep->peer, (uintptr_t)address);
	if (in_parent()) {
		expect_failure(ep, request_for(access), status);
	} else {
		expect_event(ep->qp, status == IBV_WC_REM_ACCESS_ERR ? IBV_EVENT_QP_ACCESS_ERR :
								       IBV_EVENT_QP_REQ_ERR);
		expect_wc(ep->cq, 3, IBV_WC_WR_FLUSH_ERR);
		assert_int_equal(qp_state(ep->qp), IBV_QPS_ERR);
	}
	reconnect(ep);
	assert_untouched(ep);
}

static struct ibv_mr *register_again(struct endpoint *ep, struct ibv_pd *pd, unsigned int access)
{
	return own(ibv_reg_mr(pd, ep->buffer, ep->size, access));
}

TEST_EACH(unknown_rkey_is_an_access_error, accesses)
{
	struct endpoint *ep = faulty_pair();
	const uint32_t keys[] = { 0, BAD_KEY, UINT32_MAX, ep->mr->rkey ^ 1,
				  ep->mr->rkey ^ 1u << 31 };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		expect_refusal(ep, row, keys[i], ep->buffer, IBV_WC_REM_ACCESS_ERR);
}

TEST_EACH(deregistered_rkey_is_an_access_error, accesses)
{
	struct endpoint *ep = faulty_pair();
	struct ibv_mr *mr = register_again(ep, ep->pd, ACCESS_ALL);
	uint32_t rkey = mr->rkey;

	/* Used once, so that anything the requester remembers of it is stale too. */
	ep->remote.rkey = peer_swap(ep->peer, rkey);
	complete(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = WORD, .remote_offset = WORD);
	peer_sync(ep->peer);
	if (in_parent())
		fill_pattern(ep->buffer, WORD, 1);
	else
		memset(ep->buffer, BLANK, WORD);
	assert_ok(release(mr));
	register_again(ep, ep->pd, ACCESS_ALL);
	expect_refusal(ep, row, rkey, ep->buffer, IBV_WC_REM_ACCESS_ERR);
}

TEST_EACH(rkey_of_another_pd_is_an_access_error, accesses)
{
	struct endpoint *ep = faulty_pair();
	struct ibv_pd *pds[] = { own(ibv_alloc_pd(ep->context)), open_pd() };

	for (size_t i = 0; i < ARRAY_SIZE(pds); i++)
		expect_refusal(ep, row, register_again(ep, pds[i], ACCESS_ALL)->rkey, ep->buffer,
			       IBV_WC_REM_ACCESS_ERR);
}

TEST_EACH(region_without_the_right_is_an_access_error, accesses)
{
	struct endpoint *ep = faulty_pair();
	struct ibv_mr *mr = register_again(ep, ep->pd, ACCESS_ALL & ~row->right);

	expect_refusal(ep, row, mr->rkey, ep->buffer, IBV_WC_REM_ACCESS_ERR);
}

TEST_EACH(one_byte_outside_the_region_is_an_access_error, accesses)
{
	struct endpoint *ep = faulty_pair();
	uint8_t *start = ep->buffer + 4 * KIB;
	struct ibv_mr *late = own(ibv_reg_mr(ep->pd, start + 1, row->length, ACCESS_ALL));
	struct ibv_mr *early = own(ibv_reg_mr(ep->pd, start - 1, row->length, ACCESS_ALL));

	expect_refusal(ep, row, late->rkey, start, IBV_WC_REM_ACCESS_ERR);
	expect_refusal(ep, row, early->rkey, start, IBV_WC_REM_ACCESS_ERR);
	expect_refusal(ep, row, ep->mr->rkey, u64_to_ptr(-(uint64_t)WORD), IBV_WC_REM_ACCESS_ERR);
}

TEST_EACH(qp_without_the_right_is_an_invalid_request, accesses)
{
	struct endpoint *ep = faulty_pair();

	ep->attr.qp_access_flags &= ~row->right;
	assert_ok(endpoint_modify(ep, IBV_QPS_RTS, IBV_QP_ACCESS_FLAGS));
	expect_refusal(ep, row, ep->mr->rkey, ep->buffer, IBV_WC_REM_INV_REQ_ERR);
}

TEST_EACH(the_one_right_is_enough, accesses)
{
	struct endpoint *ep = faulty_pair();
	struct request request = request_for(row);
	struct ibv_mr *mr = own(
		ibv_reg_mr(ep->pd, ep->buffer, row->length, IBV_ACCESS_LOCAL_WRITE | row->right));

	ep->attr.qp_access_flags = row->right;
	assert_ok(endpoint_modify(ep, IBV_QPS_RTS, IBV_QP_ACCESS_FLAGS));
	ep->remote.rkey = peer_swap(ep->peer, mr->rkey);
	if (in_parent())
		complete_at(HERE, ep, &request);
}

TEST_EACH(only_a_write_needs_no_initiator_depth, accesses)
{
	struct endpoint *ep = faulty_pair();
	struct request request = request_for(row);

	ep->attr.max_rd_atomic = 0;
	reconnect(ep);
	if (in_parent() && row->opcode == IBV_WR_RDMA_WRITE)
		complete_at(HERE, ep, &request);
	if (row->opcode == IBV_WR_RDMA_WRITE)
		return;
	if (in_parent())
		expect_failure(ep, request, IBV_WC_LOC_QP_OP_ERR);
	peer_sync(ep->peer);
	assert_untouched(ep);
}

TEST(misaligned_atomic_is_an_invalid_request)
{
	struct endpoint *ep = faulty_pair();

	for (size_t i = 0; i < ARRAY_SIZE(accesses); i++)
		if (accesses[i].right == IBV_ACCESS_REMOTE_ATOMIC)
			expect_refusal(ep, &accesses[i], ep->mr->rkey, ep->buffer + 4,
				       IBV_WC_REM_INV_REQ_ERR);
}

TEST(differing_mtus_carry_one_packet_but_not_several)
{
	static const struct access several = { .opcode = IBV_WR_RDMA_WRITE, .length = 5000 };
	struct endpoint *ep = faulty_pair();

	ep->attr.path_mtu = in_parent() ? IBV_MTU_2048 : IBV_MTU_512;
	reconnect(ep);
	expect_refusal(ep, &several, ep->mr->rkey, ep->buffer, IBV_WC_REM_INV_REQ_ERR);
	assert_connection_works(ep);
}

/* Each way for an SGE to be wrong. The last is wrong only for one that the device writes. */
enum {
	UNKNOWN_KEY,
	STALE_KEY,
	OTHER_PD,
	TOO_EARLY,
	TOO_LATE,
	READ_ONLY,
	BAD_SGES
};

static struct ibv_sge bad_sge(struct endpoint *ep, int how, uint32_t length)
{
	struct ibv_sge sge = sge_at(ep, 0, length);
	struct ibv_pd *pd = how == OTHER_PD ? own(ibv_alloc_pd(ep->context)) : ep->pd;
	struct ibv_mr *mr =
		own(ibv_reg_mr(pd, ep->buffer + (how == TOO_EARLY), length - (how == TOO_LATE),
			       how == READ_ONLY ? 0 : IBV_ACCESS_LOCAL_WRITE));

	sge.lkey = how == UNKNOWN_KEY ? BAD_KEY : mr->lkey;
	if (how == STALE_KEY)
		assert_ok(release(mr));
	return sge;
}

TEST_EACH(bad_sge_is_a_local_protection_error, accesses)
{
	struct endpoint *ep = faulty_pair();
	struct request request = request_for(row);

	/* An atomic may have been applied by the time its result cannot be stored. */
	request.compare_add = 0;
	for (int how = 0; how < (row->opcode == IBV_WR_RDMA_WRITE ? READ_ONLY : BAD_SGES); how++) {
		struct ibv_sge sge = bad_sge(ep, how, row->length);

		request.sges = &sge;
		request.sge_count = 1;
		if (in_parent())
			expect_failure(ep, request, IBV_WC_LOC_PROT_ERR);
		peer_sync(ep->peer);
		if (in_child())
			assert_int_equal(qp_state(ep->qp), IBV_QPS_RTS);
		reconnect(ep);
		assert_untouched(ep);
	}
	expect_no_event(ep->context);
}

TEST(bad_last_sge_keeps_the_first_from_being_sent)
{
	struct endpoint *ep = faulty_pair();
	struct ibv_sge sges[] = { sge_at(ep, 0, 100), bad_sge(ep, UNKNOWN_KEY, 100) };

	if (in_parent())
		expect_failure(ep,
			       (struct request){
				       .opcode = IBV_WR_RDMA_WRITE, .sges = sges, .sge_count = 2 },
			       IBV_WC_LOC_PROT_ERR);
	peer_sync(ep->peer);
	assert_untouched(ep);
}

TEST(atomic_needs_eight_bytes_for_its_result)
{
	struct endpoint *ep = faulty_pair();
	struct request request = { .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
				   .length = 4,
				   .compare_add = 1 };

	if (in_parent())
		expect_rejected(ep, request, IBV_WC_LOC_LEN_ERR);
	peer_sync(ep->peer);
	assert_untouched(ep);
}

static const struct {
	const char *name;
	uint32_t length;
} sends[] = { { "short", WORD }, { "long", 20000 } };

/* Both sides call it. The receive behind the bad one is flushed. */
static void expect_bad_receive(struct endpoint *ep, struct ibv_sge sge, uint32_t length,
			       enum ibv_wc_status requester, enum ibv_wc_status responder)
{
	if (in_child()) {
		post_recv(ep, .id = 1, .sges = &sge, .sge_count = 1);
		post_recv(ep, .id = 2, .length = length);
	}
	peer_sync(ep->peer);
	if (in_parent()) {
		expect_failure(ep, (struct request){ .opcode = IBV_WR_SEND, .length = length },
			       requester);
	} else {
		assert_int_equal(expect_wc(ep->cq, 1, responder).qp_num, ep->qp->qp_num);
		expect_wc(ep->cq, 2, IBV_WC_WR_FLUSH_ERR);
		assert_int_equal(qp_state(ep->qp), IBV_QPS_ERR);
	}
	reconnect(ep);
}

TEST_EACH(receive_one_byte_short_is_a_length_error, sends)
{
	struct endpoint *ep = faulty_pair();
	const uint32_t room = row->length - 1;

	expect_bad_receive(ep, sge_at(ep, 0, room), row->length, IBV_WC_REM_INV_REQ_ERR,
			   IBV_WC_LOC_LEN_ERR);
	if (in_child())
		assert_blank(ep->buffer + room, ep->size - room);
}

TEST_EACH(refused_write_with_immediate_fails_its_receive_if_it_is_one_packet, sends)
{
	struct endpoint *ep = faulty_pair();
	bool one_packet = row->length == WORD;

	if (in_parent()) {
		expect_failure(ep,
			       (struct request){ .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
						 .length = row->length,
						 .remote_offset = ep->size },
			       IBV_WC_REM_ACCESS_ERR);
	} else {
		post_recv(ep, .length = WORD);
		expect_wc(ep->cq, 0, one_packet ? IBV_WC_LOC_ACCESS_ERR : IBV_WC_WR_FLUSH_ERR);
		assert_int_equal(qp_state(ep->qp), IBV_QPS_ERR);
		if (one_packet)
			expect_no_event(ep->context);
		else
			expect_event(ep->qp, IBV_EVENT_QP_ACCESS_ERR);
	}
	assert_untouched(ep);
}

TEST_EACH(bad_receive_sge_is_a_protection_error, sends)
{
	struct endpoint *ep;

	/* There the packets that fit have landed before the one that does not arrives. */
	skip_between_hosts_if(row->length > WORD);
	ep = faulty_pair();
	for (int how = 0; how < BAD_SGES; how++) {
		expect_bad_receive(ep, bad_sge(ep, how, row->length), row->length,
				   IBV_WC_REM_OP_ERR, IBV_WC_LOC_PROT_ERR);
		assert_untouched(ep);
	}
}

TEST(fault_spares_other_qps_on_the_same_cq)
{
	struct endpoint *ep = faulty_pair();
	struct endpoint *other = endpoint_to(ep->peer, OPTIONS(.pd = ep->pd, .cq = ep->cq));

	expect_refusal(ep, &accesses[0], BAD_KEY, ep->buffer, IBV_WC_REM_ACCESS_ERR);
	assert_connection_works(other);
}
