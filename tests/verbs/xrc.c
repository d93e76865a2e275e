// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* XRC within one process: its objects, requests and refusals. */
#include <stdlib.h>

#include "tests/support/paging.h"
#include "tests/support/window.h"
#include "tests/support/xrc.h"

#define SIZE (64 * KIB)

struct fixture {
	struct inbox *inbox;
	struct endpoint *sender;
	struct ibv_qp *target;
};

static struct fixture make_fixture(void)
{
	struct fixture fixture = { inbox_open(NO_FILE, SIZE), .sender = sender_open(SIZE) };

	fixture.target = xrc_link(fixture.sender, fixture.inbox->xrcd);
	return fixture;
}

static void relink(const struct fixture *fixture)
{
	xrc_connect(fixture->target, fixture->sender->qp->qp_num);
	xrc_connect(fixture->sender->qp, fixture->target->qp_num);
}

static void expect_outcome(const struct fixture *fixture, struct inbox_address to,
			   enum ibv_wr_opcode opcode, enum ibv_wc_status status)
{
	xrc_post(fixture->sender, to, opcode, .length = 8);
	expect_wc(fixture->sender->cq, 0, status);
	if (status != IBV_WC_SUCCESS)
		relink(fixture);
}

TEST(domain_of_a_file_is_opened_as_the_flags_say)
{
	struct ibv_context *context = open_device();
	int fd = domain_file();
	struct ibv_xrcd *first, *second;

	assert_refused(try_domain(context, fd, 0), EAGAIN);
	assert_refused(try_domain(context, INT32_MAX, O_CREAT), EBADF);
	first = own_with(try_domain(context, fd, O_CREAT | O_EXCL), destroy_xrcd);
	assert_refused(try_domain(open_device(), fd, O_CREAT | O_EXCL), EINVAL);
	second = own_with(try_domain(open_device(), fd, 0), destroy_xrcd);
	assert_ok(release(first));
	assert_refused(try_domain(context, fd, O_CREAT | O_EXCL), EINVAL);
	assert_ok(release(second));
	assert_refused(try_domain(context, fd, 0), EAGAIN);
}

/* File systems hand out the inode number of a deleted file again at once. */
TEST(new_file_does_not_inherit_the_domain_of_a_deleted_one)
{
	struct ibv_context *context = open_device();

	for (int i = 0; i < 8; i++) {
		int fd = open(getenv("TMPDIR") ?: "/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

		own_with(try_domain(context, fd, O_CREAT | O_EXCL), destroy_xrcd);
		assert_ok(close(fd));
	}
}

TEST(domain_and_cq_are_held_by_what_uses_them)
{
	struct fixture fixture = make_fixture();
	struct ibv_xrcd *xrcd = fixture.inbox->xrcd;
	struct ibv_qp *opened = own(try_opening(xrcd, fixture.target->qp_num));

	assert_ok(release(fixture.inbox->ep->qp));
	assert_int_equal(release(fixture.inbox->ep->cq), EBUSY);
	assert_int_equal(release(xrcd), EBUSY);
	assert_ok(release(fixture.inbox->srq));
	assert_ok(release(fixture.inbox->ep->cq));
	assert_ok(release(fixture.target));
	assert_int_equal(release(xrcd), EBUSY);
	assert_ok(release(opened));
	assert_ok(release(xrcd));
}

TEST(only_a_target_of_the_same_domain_can_be_opened)
{
	struct fixture fixture = make_fixture();
	struct ibv_xrcd *xrcd = fixture.inbox->xrcd;
	uint32_t qpn = fixture.target->qp_num;

	assert_refused(try_opening(open_domain(xrcd->context, NO_FILE), qpn), EINVAL);
	assert_refused(try_opening(xrcd, fixture.sender->qp->qp_num), EINVAL);
	assert_refused(try_opening(xrcd, ABSENT_QPN), EINVAL);
	assert_ok(release(fixture.target));
	assert_refused(try_opening(xrcd, qpn), EINVAL);
}

TEST(each_end_lacks_the_other_s_queue)
{
	struct fixture fixture = make_fixture();
	struct ibv_qp_init_attr attr = smallest_qp(fixture.inbox->ep->cq, IBV_QPT_RC);
	struct ibv_mw *mw = make_window(fixture.sender->pd, IBV_MW_TYPE_2);
	struct endpoint target = *fixture.inbox->ep;
	uint32_t number;

	target.qp = fixture.target;
	assert_int_equal(try_post(&target, IBV_WR_SEND), EINVAL);
	assert_int_equal(try_post_recv(&target, .length = 8), EINVAL);
	assert_int_equal(try_post_recv(fixture.sender, .length = 8), EINVAL);
	assert_int_equal(post_bind(fixture.sender, mw, VIEW(fixture.sender->mr, 0, 0, 0)), EINVAL);
	assert_int_not_equal(ibv_get_srq_num(own(create_srq(target.pd, 1, 1)), &number), 0);
	attr.srq = fixture.inbox->srq;
	assert_refused(ibv_create_qp(target.pd, &attr), EINVAL);
}

TEST(target_reports_its_attributes_and_keeps_to_the_state_machine)
{
	struct fixture fixture = make_fixture();
	struct ibv_qp *fresh = own(try_target(fixture.inbox->xrcd));
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTS, .timeout = 14, .sq_psn = 5 };
	const int to_rts = IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_SQ_PSN;
	struct ibv_qp_init_attr init;

	assert_int_equal(qp_state(fresh), IBV_QPS_RESET);
	assert_int_equal(ibv_modify_qp(fresh, &attr, to_rts), EINVAL);
	assert_ok(ibv_modify_qp(fixture.target, &attr, to_rts));
	assert_ok(ibv_query_qp(fixture.target, &attr, IBV_QP_STATE | IBV_QP_DEST_QPN, &init));
	assert_int_equal(attr.qp_state, IBV_QPS_RTS);
	assert_int_equal(attr.dest_qp_num, fixture.sender->qp->qp_num);
	assert_int_equal(attr.min_rnr_timer, 12);
	assert_int_equal(init.qp_type, IBV_QPT_XRC_RECV);
	expect_outcome(&fixture, fixture.inbox->address, IBV_WR_RDMA_WRITE, IBV_WC_SUCCESS);

	attr.qp_access_flags = IBV_ACCESS_REMOTE_READ;
	assert_ok(ibv_modify_qp(fixture.target, &attr, IBV_QP_STATE | IBV_QP_ACCESS_FLAGS));
	xrc_post(fixture.sender, fixture.inbox->address, IBV_WR_RDMA_WRITE, .length = 8);
	assert_int_not_equal(next_wc(fixture.sender->cq).status, IBV_WC_SUCCESS);
}

TEST(request_needs_an_xrc_srq_of_the_target_s_domain)
{
	struct fixture fixture = make_fixture();
	struct inbox *ours = fixture.inbox, *gone = inbox_create(ours->ep, ours->xrcd);
	struct inbox *foreign = inbox_create(ours->ep, open_domain(ours->ep->context, NO_FILE));
	const uint32_t numbers[] = { foreign->address.srq_num, gone->address.srq_num, 0, 0xfffffe,
				     fixture.target->qp_num };

	assert_ok(release(gone->srq));
	inbox_post(foreign, 0, 0, 8);
	memset(fixture.sender->buffer, 0, 8);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		struct inbox_address to = ours->address;

		if (numbers[i] == to.srq_num)
			continue;
		to.srq_num = numbers[i];
		expect_outcome(&fixture, to, IBV_WR_SEND, IBV_WC_REM_INV_REQ_ERR);
		expect_outcome(&fixture, to, IBV_WR_RDMA_WRITE, IBV_WC_REM_INV_REQ_ERR);
	}
	assert_blank(ours->ep->buffer, 8);
	expect_no_wc(ours->ep->cq);
}

TEST(remote_key_is_checked_in_the_domain_of_the_named_srq)
{
	struct fixture fixture = make_fixture();
	struct inbox *first = fixture.inbox, *second;
	struct inbox_address mixed = first->address;

	second = inbox_create(endpoint_open(OPTIONS(.pd = own(ibv_alloc_pd(first->ep->context)))),
			      first->xrcd);
	for (int i = 0; i < 4; i++) {
		expect_outcome(&fixture, second->address, IBV_WR_RDMA_WRITE, IBV_WC_SUCCESS);
		expect_outcome(&fixture, first->address, IBV_WR_RDMA_WRITE, IBV_WC_SUCCESS);
	}
	mixed.srq_num = second->address.srq_num;
	expect_outcome(&fixture, mixed, IBV_WR_RDMA_WRITE, IBV_WC_REM_ACCESS_ERR);
}

TEST(target_ignores_any_sender_but_its_own)
{
	struct fixture fixture = make_fixture(), intruder = fixture;
	struct endpoint *rc = endpoint_open(NULL);

	intruder.sender = sender_open(SIZE);
	xrc_connect(intruder.sender->qp, fixture.target->qp_num);
	expect_outcome(&intruder, fixture.inbox->address, IBV_WR_RDMA_WRITE, IBV_WC_RETRY_EXC_ERR);

	/* Nor do the two transports mix. */
	xrc_connect(fixture.target, rc->qp->qp_num);
	endpoint_aim(rc, &fixture.inbox->ep->local);
	rc->attr.dest_qp_num = fixture.target->qp_num;
	rc->attr.timeout = 8;
	rc->attr.sq_psn = 0;
	endpoint_connect(rc);
	post(rc, IBV_WR_RDMA_WRITE, .length = 8);
	expect_wc(rc->cq, 0, IBV_WC_RETRY_EXC_ERR);
}

TEST(send_waits_for_a_receive_and_fails_on_a_short_one)
{
	struct fixture fixture = make_fixture();
	struct inbox *inbox = fixture.inbox;

	xrc_post(fixture.sender, inbox->address, IBV_WR_SEND, .length = 8);
	expect_no_wc(fixture.sender->cq);
	inbox_post(inbox, 1, 0, 8);
	expect_wc(fixture.sender->cq, 0, IBV_WC_SUCCESS);
	expect_wc(inbox->ep->cq, 1, IBV_WC_SUCCESS);

	inbox_post(inbox, 2, 0, 7);
	inbox_post(inbox, 3, 0, 8);
	xrc_post(fixture.sender, inbox->address, IBV_WR_SEND, .length = 8);
	expect_wc(fixture.sender->cq, 0, IBV_WC_REM_INV_REQ_ERR);
	expect_wc(inbox->ep->cq, 2, IBV_WC_LOC_LEN_ERR);
	assert_int_equal(qp_state(fixture.target), IBV_QPS_ERR);

	/* The SRQ is not the worse for it. */
	relink(&fixture);
	expect_outcome(&fixture, inbox->address, IBV_WR_SEND, IBV_WC_SUCCESS);
	expect_wc(inbox->ep->cq, 3, IBV_WC_SUCCESS);
}

TEST(atomic_write_reaches_the_srq_s_process)
{
	struct fixture fixture = make_fixture();

	fill_pattern(fixture.sender->buffer, 8, 1);
	expect_outcome(&fixture, fixture.inbox->address, IBV_WR_ATOMIC_WRITE, IBV_WC_SUCCESS);
	assert_pattern(fixture.inbox->ep->buffer, 8, 1);
}

TEST(extended_batch_names_an_srq_for_each_request)
{
	struct fixture fixture = make_fixture();
	struct inbox *inboxes[] = { fixture.inbox,
				    inbox_create(fixture.inbox->ep, fixture.inbox->xrcd) };
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(fixture.sender->qp);
	uint32_t length = fixture.sender->cap.max_inline_data;

	ibv_wr_start(qp);
	for (uint32_t i = 0; i < 2; i++) {
		inbox_post(inboxes[i], i, (size_t)i * length, length);
		fill_pattern(fixture.sender->buffer, length, i);
		qp->wr_flags = 0;
		ibv_wr_send(qp);
		/* The setters may come in either order. */
		if (i)
			ibv_wr_set_xrc_srqn(qp, inboxes[i]->address.srq_num);
		ibv_wr_set_inline_data(qp, fixture.sender->buffer, length);
		if (!i)
			ibv_wr_set_xrc_srqn(qp, inboxes[i]->address.srq_num);
	}
	assert_ok(ibv_wr_complete(qp));
	for (uint32_t i = 0; i < 2; i++) {
		expect_wc(fixture.inbox->ep->cq, i, IBV_WC_SUCCESS);
		assert_pattern(fixture.inbox->ep->buffer + (size_t)i * length, length, i);
	}
}

TEST(completions_of_a_destroyed_srq_are_dropped_and_a_destroyed_target_s_are_not)
{
	struct fixture fixture = make_fixture();
	struct inbox *doomed = inbox_create(fixture.inbox->ep, fixture.inbox->xrcd);

	inbox_post(doomed, 1, 0, 8);
	inbox_post(fixture.inbox, 2, 0, 8);
	expect_outcome(&fixture, doomed->address, IBV_WR_SEND, IBV_WC_SUCCESS);
	expect_outcome(&fixture, fixture.inbox->address, IBV_WR_SEND, IBV_WC_SUCCESS);
	assert_ok(release(doomed->srq));
	assert_ok(release(fixture.target));
	expect_wc(fixture.inbox->ep->cq, 2, IBV_WC_SUCCESS);
	expect_no_wc(fixture.inbox->ep->cq);
}

TEST(srq_limit_raises_its_event)
{
	struct fixture fixture = make_fixture();

	inbox_post(fixture.inbox, 0, 0, 8);
	inbox_post(fixture.inbox, 1, 0, 8);
	assert_ok(ibv_modify_srq(fixture.inbox->srq, &(struct ibv_srq_attr){ .srq_limit = 2 },
				 IBV_SRQ_LIMIT));
	expect_outcome(&fixture, fixture.inbox->address, IBV_WR_RDMA_READ, IBV_WC_SUCCESS);
	expect_event(fixture.target, IBV_EVENT_COMM_EST);
	expect_outcome(&fixture, fixture.inbox->address, IBV_WR_SEND, IBV_WC_SUCCESS);
	expect_event(fixture.inbox->srq, IBV_EVENT_SRQ_LIMIT_REACHED);
	expect_no_event(fixture.target->context);
}

static const struct touch {
	const char *name;
	enum ibv_wr_opcode opcode;
	bool fetches;
	uint32_t at_inbox, length;
} touches[] = {
	{ "send", IBV_WR_SEND, false, ARBELDV_FAULT_LOCAL_WRITE, 9000 },
	{ "write", IBV_WR_RDMA_WRITE, false, ARBELDV_FAULT_REMOTE_WRITE, 9000 },
	{ "read", IBV_WR_RDMA_READ, true, ARBELDV_FAULT_REMOTE_READ, 9000 },
	{ "atomic", IBV_WR_ATOMIC_FETCH_AND_ADD, true, ARBELDV_FAULT_ATOMIC, 8 },
};

TEST_EACH(fault_at_the_target_names_the_srq_and_its_domain, touches)
{
	struct endpoint *sender = sender_open(SIZE), *ep = endpoint_open(NULL);

	struct arbeldv_eq *eq = take_faults(ep->context, 4);
	struct arbeldv_page_fault fault;
	struct inbox *inbox;

	page_on_demand(sender, false);
	page_on_demand(ep, true);
	inbox = inbox_create(ep, open_domain(ep->context, NO_FILE));
	xrc_link(sender, inbox->xrcd);
	inbox_post(inbox, 0, 0, SIZE);
	fill_pattern((row->fetches ? ep : sender)->buffer, row->length, 1);
	xrc_post(sender, inbox->address, row->opcode, .length = row->length);

	fault = next_fault(eq);
	assert_int_equal(fault.addr, inbox->address.buffer);
	assert_int_equal(fault.key, inbox->address.rkey);
	assert_int_equal(fault.qp_num, inbox->address.srq_num);
	assert_int_equal(fault.pd_handle, ep->pd->handle);
	assert_int_equal(fault.access, row->at_inbox);
	assert_int_equal(fault.prefetch_len, row->length);
	expect_no_wc(sender->cq);
	resume_fully(ep->context, fault);
	expect_wc(sender->cq, 0, IBV_WC_SUCCESS);
	assert_pattern((row->fetches ? sender : ep)->buffer, row->length, 1);

	assert_ok(munmap(ep->buffer, SIZE));
	assert_ok(arbeldv_subscribe_eq(eq, 0));
	inbox_post(inbox, 0, 0, SIZE);
	xrc_post(sender, inbox->address, row->opcode, .length = row->length);
	expect_wc(sender->cq, 0,
		  row->opcode == IBV_WR_SEND ? IBV_WC_REM_OP_ERR : IBV_WC_REM_ACCESS_ERR);
}

/* The first sender's own page fault stops it between two fragments of its message. */
TEST(sender_that_stalls_in_mid_message_neither_blocks_nor_spoils_another_s)
{
	const uint32_t length = MIB + 100;
	struct inbox *inbox = inbox_open(NO_FILE, 2 * length);
	struct endpoint *slow = sender_open(length), *quick = sender_open(length);
	uint32_t targets[] = { xrc_link(quick, inbox->xrcd)->qp_num,
			       xrc_link(slow, inbox->xrcd)->qp_num };
	struct arbeldv_eq *eq = take_faults(slow->context, 4);
	struct arbeldv_page_fault fault;

	page_on_demand(slow, false);
	fill_pattern(quick->buffer, length, 0);
	fill_pattern(slow->buffer, length, 1);
	for (uint32_t i = 0; i < 2; i++)
		inbox_post(inbox, i, i * length, length);
	xrc_post(slow, inbox->address, IBV_WR_SEND, .length = length);
	fault = next_fault(eq);
	assert_ok(arbeldv_resume_page_fault(slow->context, &fault, MIB));
	fault = next_fault(eq);
	xrc_post(quick, inbox->address, IBV_WR_SEND, .length = length);
	expect_wc(quick->cq, 0, IBV_WC_SUCCESS);
	resume_fully(slow->context, fault);
	expect_wc(slow->cq, 0, IBV_WC_SUCCESS);
	for (uint32_t i = 0; i < 2; i++) {
		struct ibv_wc wc = next_wc(inbox->ep->cq);

		assert_int_equal(wc.qp_num, targets[i]);
		assert_pattern(inbox->ep->buffer + wc.wr_id * length, length, i);
	}
}

TEST(verdict_on_a_sender_that_has_gone_does_not_fall_on_the_next)
{
	struct endpoint *ep = endpoint_open(NULL), *first = sender_open(SIZE);
	struct endpoint *second = sender_open(SIZE);
	struct arbeldv_eq *eq = take_faults(ep->context, 4);
	struct arbeldv_page_fault fault;
	struct inbox *inbox;

	page_on_demand(ep, false);
	inbox = inbox_create(ep, open_domain(ep->context, NO_FILE));
	xrc_link(first, inbox->xrcd);
	xrc_link(second, inbox->xrcd);
	xrc_post(first, inbox->address, IBV_WR_RDMA_READ, .length = 8);
	fault = next_fault(eq);
	assert_ok(release(first->qp));
	assert_ok(arbeldv_fail_page_fault(ep->context, &fault));
	assert_ok(arbeldv_subscribe_eq(eq, 0));
	xrc_post(second, inbox->address, IBV_WR_RDMA_READ, .length = 8);
	expect_wc(second->cq, 0, IBV_WC_SUCCESS);
}
