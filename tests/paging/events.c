// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Page faults that the program takes on its own EQ, and answers. */
#include "tests/support/access.h"
#include "tests/support/paging.h"
#include "tests/support/window.h"

#define SIZE (16 * PAGE)
#define LENGTH (3 * PAGE)
#define SKEW 72 /* from a page's start */

#define EQE_ACCESS_SHIFT 27
#define EQE_NUMBER_MASK 0xffffff

/* A client, and an on-demand region of the server's whose faults come to an EQ. */
struct fixture {
	struct client *client;
	struct endpoint *server;
	struct ibv_context *context;
	uint8_t *data;
	struct ibv_mr *mr;
	struct arbeldv_eq *eq;
};

static struct fixture make_fixture(struct client *client)
{
	struct fixture fixture = { client, client->server, client->server->context,
				   .data = isolated_pages(SIZE) };

	fixture.mr = demand_region(fixture.server->pd, fixture.data, SIZE);
	fixture.eq = take_faults(fixture.context, 16);
	return fixture;
}

/* Has the client write pattern 1, and returns the fault that this raises. */
static struct arbeldv_page_fault provoke(const struct fixture *fixture, size_t offset,
					 uint32_t length)
{
	fill_pattern(fixture->client->buffer, length, 1);
	client_post(fixture->client, fixture->mr->rkey, IBV_WR_RDMA_WRITE, .length = length,
		    .remote_offset = (uintptr_t)fixture->data + offset);
	return next_fault(fixture->eq);
}

static void assert_raw_entry(const struct arbeldv_eqe *eqe, const struct arbeldv_page_fault *fault)
{
	assert_int_equal(eqe->type, 0x0b);
	assert_int_equal(be32toh(eqe->data[0]), fault->addr >> 32);
	assert_int_equal(be32toh(eqe->data[1]), (uint32_t)fault->addr);
	assert_int_equal(be32toh(eqe->data[2]), fault->key);
	assert_int_equal(be32toh(eqe->data[3]) >> EQE_ACCESS_SHIFT, fault->access);
	assert_int_equal(be32toh(eqe->data[3]) & EQE_NUMBER_MASK, fault->qp_num);
	assert_int_equal(be32toh(eqe->data[4]) & EQE_NUMBER_MASK, fault->pd_handle);
	assert_int_equal(be32toh(eqe->data[5]), fault->prefetch_len);
}

TEST_EACH(entry_describes_the_access_which_waits_for_the_answer, accesses)
{
	struct attempt *attempt = attempt_open(row);
	struct fixture fixture = make_fixture(attempt->client);
	struct arbeldv_page_fault fault;
	struct arbeldv_event event;

	attempt_aim(attempt, fixture.mr->lkey, fixture.data + PAGE + SKEW, LENGTH);
	attempt_fill(attempt);
	attempt_post(attempt);
	fault = next_fault_at(HERE, fixture.eq, &event);
	assert_int_equal(fault.addr, attempt->address);
	assert_int_equal(fault.key, attempt->key);
	assert_int_equal(fault.access, row->kind);
	assert_int_equal(fault.qp_num, fixture.server->qp->qp_num);
	assert_int_equal(fault.pd_handle, fixture.server->pd->handle);
	assert_int_equal(fault.prefetch_len, attempt->length);
	assert_ptr_equal(event.element.qp, fixture.server->qp);
	assert_raw_entry(&event.eqe, &fault);

	attempt_expect_waiting(attempt);
	assert_blank(attempt_destination(attempt), attempt->length);
	expect_empty_eq(fixture.eq);
	resume_fully(fixture.context, fault);
	attempt_complete(attempt);
	attempt_verify(attempt);

	attempt_succeed(attempt);
	expect_empty_eq(fixture.eq);
}

TEST_EACH(failed_fault_ends_the_request_as_a_bad_key_would, accesses)
{
	struct attempt *attempt = attempt_open(row);
	struct fixture fixture = make_fixture(attempt->client);
	uint64_t failed = paging_stats(fixture.context).failed_faults;
	struct arbeldv_page_fault fault;

	attempt_aim(attempt, fixture.mr->lkey, fixture.data, LENGTH);
	attempt_fill(attempt);
	attempt_post(attempt);
	fault = next_fault(fixture.eq);
	assert_ok(arbeldv_fail_page_fault(fixture.context, &fault));
	attempt_expect_refused(attempt);
	assert_int_equal(paging_stats(fixture.context).failed_faults, failed + 1);
	if (writes_to_server(row))
		assert_blank(fixture.data, attempt->length);
	else
		assert_pattern(fixture.data, attempt->length, attempt->seed);

	/* The verdict was on one request, not on the page. */
	attempt_post(attempt);
	fault = next_fault(fixture.eq);
	resume_fully(fixture.context, fault);
	attempt_complete(attempt);
}

TEST_EACH(region_may_be_deregistered_under_a_fault, accesses)
{
	struct attempt *attempt = attempt_open(row);
	struct fixture fixture = make_fixture(attempt->client);
	struct arbeldv_page_fault fault;
	int error;

	attempt_aim(attempt, fixture.mr->lkey, fixture.data, LENGTH);
	attempt_fill(attempt);
	attempt_post(attempt);
	fault = next_fault(fixture.eq);
	assert_ok(release(fixture.mr));
	error = arbeldv_resume_page_fault(fixture.context, &fault, fault.prefetch_len);
	assert_true(!error || error == ENOENT);
	attempt_expect_refused(attempt);
	if (writes_to_server(row))
		assert_blank(fixture.data, attempt->length);
}

TEST(reader_sees_what_the_program_supplied)
{
	struct fixture fixture = make_fixture(client_start(NULL));
	struct arbeldv_page_fault fault;

	assert_ok(munmap(fixture.data, SIZE));
	client_post(fixture.client, fixture.mr->rkey, IBV_WR_RDMA_READ, .length = LENGTH,
		    .remote_offset = (uintptr_t)fixture.data);
	fault = next_fault(fixture.eq);
	map_afresh(fixture.data, LENGTH);
	fill_pattern(fixture.data, LENGTH, 7);
	resume_fully(fixture.context, fault);
	client_expect(fixture.client, IBV_WC_SUCCESS);
	assert_pattern(fixture.client->buffer, LENGTH, 7);
}

static const struct eviction {
	const char *name;
	bool by_protection;
} evictions[] = { { "dontneed", false }, { "mprotect", true } };

/* The page goes at a different moment of each read. */
TEST_EACH(evicted_page_is_asked_for_again_and_never_read_as_zeros, evictions)
{
	struct endpoint *ep = endpoint_pair(OPTIONS(.size = SIZE));
	uint8_t *data = isolated_pages(SIZE);
	struct ibv_mr *mr = demand_region(ep->pd, data, SIZE);
	struct arbeldv_eq *eq = take_faults(ep->context, 16);

	ep->remote.buffer = peer_swap(ep->peer, (uintptr_t)data);
	ep->remote.rkey = peer_swap(ep->peer, mr->rkey);
	for (int round = 0; in_child() && round < 1000; round++) {
		complete(ep, IBV_WR_RDMA_READ, .length = SIZE);
		assert_filled(ep->buffer, SIZE, 'x');
	}
	for (unsigned int round = 0; in_parent() && !readable_within(ep->peer->socket, 0);) {
		struct arbeldv_page_fault fault;
		struct arbeldv_event event;

		if (arbeldv_poll_eq(eq, 1, &event) != 1) {
			sched_yield();
			continue;
		}
		arbeldv_update_eq_ci(eq);
		arbeldv_read_page_fault(&event.eqe, &fault);
		assert_ok(mprotect(data, SIZE, PROT_READ | PROT_WRITE));
		memset(data, 'x', SIZE);
		resume_fully(ep->context, fault);
		usleep(round++ % 32 * 20);
		assert_ok(row->by_protection ? mprotect(data, SIZE, PROT_NONE) :
					       madvise(data, SIZE, MADV_DONTNEED));
	}
	peer_sync(ep->peer);
}

TEST(partial_resume_faults_again_at_the_next_page)
{
	struct fixture fixture = make_fixture(client_start(NULL));
	struct arbeldv_page_fault fault = provoke(&fixture, SKEW, LENGTH);

	for (size_t offset = PAGE; offset < SKEW + LENGTH; offset += PAGE) {
		uint32_t ticket = fault.ticket;

		assert_ok(arbeldv_resume_page_fault(fixture.context, &fault, 1));
		fault = next_fault(fixture.eq);
		assert_int_equal(fault.addr, (uintptr_t)fixture.data + offset);
		assert_int_equal(fault.prefetch_len, SKEW + LENGTH - offset);
		assert_int_not_equal(fault.ticket, ticket);
		assert_filled(fixture.data + offset, SIZE - offset, 0);
	}
	resume_fully(fixture.context, fault);
	client_expect(fixture.client, IBV_WC_SUCCESS);
	assert_pattern(fixture.data + SKEW, LENGTH, 1);
}

TEST_EACH(prefetch_length_spans_a_message_of_many_fragments, accesses)
{
	struct attempt *attempt = attempt_open(row);
	struct endpoint *server = attempt->client->server;
	uint8_t *data = isolated_pages(4 * MIB);
	struct ibv_mr *mr = demand_region(server->pd, data, 4 * MIB);
	struct arbeldv_eq *eq = take_faults(server->context, 4);
	struct arbeldv_page_fault fault;

	attempt_aim(attempt, mr->lkey, data, 2 * MIB + PAGE);
	attempt_fill(attempt);
	attempt_post(attempt);
	fault = next_fault(eq);
	assert_int_equal(fault.prefetch_len, attempt->length);
	resume_fully(server->context, fault);
	attempt_complete(attempt);
	attempt_verify(attempt);
}

TEST(fault_of_a_receive_covers_the_message_and_not_the_buffer)
{
	struct fixture fixture = make_fixture(client_start(NULL));

	post_recv(fixture.server, THROUGH(fixture.mr->lkey, fixture.data, SIZE));
	client_post(fixture.client, 0, IBV_WR_SEND, .length = PAGE + 1);
	assert_int_equal(next_fault(fixture.eq).prefetch_len, PAGE + 1);
}

TEST(each_absent_entry_of_a_gather_list_faults)
{
	struct fixture fixture = make_fixture(client_start(NULL));
	struct ibv_sge sges[] = { sge_of(fixture.mr->lkey, fixture.data + 5 * PAGE, 100),
				  sge_at(fixture.server, 0, 100),
				  sge_of(fixture.mr->lkey, fixture.data + SKEW, 200) };

	post(fixture.server, IBV_WR_RDMA_WRITE, .sges = sges, .sge_count = 3);
	for (size_t i = 0; i < ARRAY_SIZE(sges); i += 2) {
		struct arbeldv_page_fault fault = next_fault(fixture.eq);

		assert_int_equal(fault.addr, sges[i].addr);
		assert_int_equal(fault.prefetch_len, sges[i].length);
		fill_pattern(u64_to_ptr(fault.addr), fault.prefetch_len, i);
		resume_fully(fixture.context, fault);
	}
	server_expect(fixture.client, IBV_WC_SUCCESS);
	assert_pattern(fixture.client->buffer, 100, 0);
	assert_blank(fixture.client->buffer + 100, 100);
	assert_pattern(fixture.client->buffer + 200, 200, 2);
}

TEST(fault_through_a_window_gives_its_key_and_its_address)
{
	struct fixture fixture = make_fixture(client_start(NULL));
	struct ibv_mr *mr = own(ibv_reg_mr(fixture.server->pd, fixture.data, SIZE,
					   BINDABLE | IBV_ACCESS_ON_DEMAND));
	struct ibv_mw *mw = make_window(fixture.server->pd, IBV_MW_TYPE_2);
	struct arbeldv_page_fault fault;

	bind_window(
		fixture.server, mw,
		VIEW(mr, fixture.data + 2 * PAGE, LENGTH, ACCESS_REMOTE | IBV_ACCESS_ZERO_BASED));
	fill_pattern(fixture.client->buffer, PAGE, 1);
	client_post(fixture.client, mw->rkey, IBV_WR_RDMA_WRITE, .remote_offset = SKEW,
		    .length = PAGE);
	fault = next_fault(fixture.eq);
	assert_int_equal(fault.key, mw->rkey);
	assert_int_equal(fault.addr, SKEW);
	resume_fully(fixture.context, fault);
	client_expect(fixture.client, IBV_WC_SUCCESS);
	assert_pattern(fixture.data + 2 * PAGE + SKEW, PAGE, 1);
}

TEST(refused_or_empty_request_raises_no_fault)
{
	struct fixture fixture = make_fixture(client_start(NULL));
	struct ibv_mr *read_only = own(ibv_reg_mr(fixture.server->pd, fixture.data, SIZE,
						  IBV_ACCESS_REMOTE_READ | IBV_ACCESS_ON_DEMAND));

	expect_denied(fixture.client, IBV_WR_RDMA_WRITE, read_only->rkey, fixture.data, 8);
	expect_denied(fixture.client, IBV_WR_RDMA_READ, fixture.mr->rkey, fixture.data + SIZE - 4,
		      8);
	expect_granted(fixture.client, IBV_WR_RDMA_WRITE, fixture.mr->rkey, fixture.data, 0);
	post(fixture.server, IBV_WR_RDMA_WRITE, .flags = IBV_SEND_INLINE,
	     THROUGH(fixture.mr->lkey, fixture.data, 8));
	server_expect(fixture.client, IBV_WC_SUCCESS);
	expect_empty_eq(fixture.eq);
}

TEST(later_requests_wait_in_order_while_another_qp_runs)
{
	struct fixture fixture = make_fixture(client_start(NULL));
	struct client *other = client_start(OPTIONS(.pd = fixture.server->pd));
	struct arbeldv_page_fault fault = provoke(&fixture, 0, PAGE);

	client_post(fixture.client, fixture.server->mr->rkey, IBV_WR_RDMA_WRITE, .id = 1,
		    .length = 8, .remote_offset = (uintptr_t)fixture.server->buffer);
	expect_granted(other, IBV_WR_RDMA_WRITE, other->server->mr->rkey, other->server->buffer, 8);
	/* Nor is the other direction of the same QP held up. */
	complete(fixture.server, IBV_WR_RDMA_READ, .offset = 64, .length = 8);
	client_expect_no_wc(fixture.client);
	assert_blank(fixture.server->buffer, 8);

	resume_fully(fixture.context, fault);
	assert_int_equal(client_next_wc(fixture.client).wr_id, 0);
	assert_int_equal(client_next_wc(fixture.client).wr_id, 1);
	assert_pattern(fixture.server->buffer, 8, 1);
}

TEST(both_directions_of_a_qp_may_fault_at_once)
{
	struct fixture fixture = make_fixture(client_start(NULL));
	struct arbeldv_page_fault remote = provoke(&fixture, 0, PAGE), local;

	post(fixture.server, IBV_WR_RDMA_WRITE, .remote_offset = PAGE,
	     THROUGH(fixture.mr->lkey, fixture.data + PAGE, PAGE));
	local = next_fault(fixture.eq);
	assert_int_equal(local.access, ARBELDV_FAULT_LOCAL_READ);
	resume_fully(fixture.context, local);
	server_expect(fixture.client, IBV_WC_SUCCESS);
	client_expect_no_wc(fixture.client);
	resume_fully(fixture.context, remote);
	client_expect(fixture.client, IBV_WC_SUCCESS);
}

TEST(slow_answer_spends_no_retries)
{
	struct peer *peer = peer_fork();
	struct endpoint *ep = endpoint_open(NULL);

	page_on_demand(ep, false);
	endpoint_meet(ep, peer);
	ep->attr.timeout = 1;
	ep->attr.retry_cnt = ep->attr.rnr_retry = 0;
	if (in_parent()) {
		struct arbeldv_eq *eq = take_faults(ep->context, 4);
		struct arbeldv_page_fault fault;

		endpoint_connect(ep);
		fault = next_fault(eq);
		sleep_ms(100);
		resume_fully(ep->context, fault);
	} else {
		endpoint_connect(ep);
		complete(ep, IBV_WR_RDMA_WRITE, .length = 8);
	}
}

TEST(answer_counts_once_and_only_for_its_own_fault)
{
	struct fixture fixture = make_fixture(client_start(NULL));
	struct arbeldv_page_fault first = provoke(&fixture, 0, PAGE), second, forged;

	resume_fully(fixture.context, first);
	assert_int_equal(arbeldv_fail_page_fault(fixture.context, &first), ENOENT);
	client_expect(fixture.client, IBV_WC_SUCCESS);

	/* The same QP, key and address again. */
	assert_ok(madvise(fixture.data, PAGE, MADV_DONTNEED));
	second = provoke(&fixture, 0, PAGE);
	assert_int_equal(arbeldv_resume_page_fault(fixture.context, &first, PAGE), ENOENT);
	assert_int_equal(arbeldv_fail_page_fault(fixture.context, &first), ENOENT);
	forged = second;
	forged.qp_num = ABSENT_QPN;
	assert_int_equal(arbeldv_fail_page_fault(fixture.context, &forged), ENOENT);
	assert_int_equal(arbeldv_fail_page_fault(open_device(), &second), ENOENT);
	assert_int_equal(arbeldv_resume_page_fault(fixture.context, &second, PAGE + 1), EINVAL);
	assert_int_equal(arbeldv_resume_page_fault(fixture.context, &second, 0), EINVAL);
	client_expect_no_wc(fixture.client);

	resume_fully(fixture.context, second);
	client_expect(fixture.client, IBV_WC_SUCCESS);
}

TEST(resuming_without_the_pages_fails_the_request)
{
	struct fixture fixture = make_fixture(client_start(NULL));
	struct arbeldv_page_fault fault;

	assert_ok(munmap(fixture.data, SIZE));
	fault = provoke(&fixture, 0, PAGE);
	resume_fully(fixture.context, fault);
	client_expect(fixture.client, IBV_WC_REM_ACCESS_ERR);
}

TEST(reset_forgets_a_fault)
{
	struct fixture fixture = make_fixture(client_start(NULL));
	struct arbeldv_page_fault stale = provoke(&fixture, 0, PAGE), fresh;

	client_reconnect(fixture.client);
	assert_int_equal(arbeldv_resume_page_fault(fixture.context, &stale, PAGE), ENOENT);
	fresh = provoke(&fixture, PAGE, PAGE);
	assert_int_equal(fresh.addr, (uintptr_t)fixture.data + PAGE);
	assert_int_equal(arbeldv_fail_page_fault(fixture.context, &stale), ENOENT);
	resume_fully(fixture.context, fresh);
	client_expect(fixture.client, IBV_WC_SUCCESS);
	assert_filled(fixture.data, PAGE, 0);
}

TEST(error_state_flushes_a_request_that_waits)
{
	struct fixture fixture = make_fixture(client_start(NULL));

	post(fixture.server, IBV_WR_RDMA_WRITE, THROUGH(fixture.mr->lkey, fixture.data, PAGE));
	post(fixture.server, IBV_WR_RDMA_WRITE, .id = 1, .length = 8);
	next_fault(fixture.eq);
	assert_ok(endpoint_modify(fixture.server, IBV_QPS_ERR, 0));
	expect_wcs(fixture.server->cq, 0, 2, IBV_WC_WR_FLUSH_ERR);
}

TEST(sender_stops_waiting_for_a_qp_that_is_destroyed)
{
	struct fixture fixture = make_fixture(client_start(NULL));
	struct arbeldv_page_fault fault = provoke(&fixture, 0, PAGE);

	assert_ok(release(fixture.server->qp));
	assert_int_equal(arbeldv_resume_page_fault(fixture.context, &fault, PAGE), ENOENT);
	client_expect(fixture.client, IBV_WC_RETRY_EXC_ERR);
	assert_filled(fixture.data, PAGE, 0);
}

TEST(sender_stops_waiting_for_a_pager_that_is_killed)
{
	struct peer *peer = peer_fork();
	struct endpoint *ep = endpoint_open(NULL);
	struct arbeldv_eq *eq = NULL;

	if (in_child()) {
		page_on_demand(ep, false);
		eq = take_faults(ep->context, 4);
	}
	endpoint_meet(ep, peer);
	ep->attr.timeout = 8;
	endpoint_connect(ep);
	if (in_parent())
		post(ep, IBV_WR_RDMA_WRITE, .length = 8);
	else
		next_fault(eq);
	peer_sync(peer);
	if (in_parent()) {
		peer_kill(peer);
		expect_wc(ep->cq, 0, IBV_WC_RETRY_EXC_ERR);
	}
}

TEST(full_eq_loses_no_fault)
{
	struct ibv_pd *pd = open_pd();
	struct ibv_cq *cq = own(ibv_create_cq(pd->context, 16, NULL, NULL, 0));
	uint8_t *data = isolated_pages(SIZE);
	struct ibv_mr *mr = demand_region(pd, data, SIZE);
	struct arbeldv_eq *eq = take_faults(pd->context, 4);
	const unsigned int count = 10;
	unsigned int seen = 0;

	for (unsigned int i = 0; i < count; i++) {
		struct endpoint *a, *b;

		endpoint_loopback(OPTIONS(.pd = pd, .cq = cq, .size = PAGE), &a, &b);
		a->remote = (struct address){ .buffer = (uintptr_t)data, .rkey = mr->rkey };
		if (i % 2)
			post(a, IBV_WR_RDMA_WRITE, .id = i, .length = 8, .remote_offset = i * PAGE);
		else
			post(a, IBV_WR_SEND, .id = i, THROUGH(mr->lkey, data + i * PAGE, 8));
		post_recv(b, .id = i, .length = 8);
	}
	sleep_ms(QUIET_MS);
	for (unsigned int i = 0; i < count; i++) {
		struct arbeldv_page_fault fault = next_fault(eq);

		seen |= BIT((fault.addr - (uintptr_t)data) / PAGE);
		resume_fully(pd->context, fault);
	}
	assert_int_equal(seen, BIT(count) - 1);
	for (unsigned int i = 0; i < count + count / 2; i++)
		assert_int_equal(next_wc(cq).status, IBV_WC_SUCCESS);
	expect_empty_eq(eq);
}

static const struct ending {
	const char *name;
	bool destroy;
} endings[] = { { "unsubscribed", false }, { "destroyed", true } };

TEST_EACH(device_takes_over_the_faults_of_an_eq_that_is, endings)
{
	struct fixture fixture = make_fixture(client_start(NULL));

	provoke(&fixture, 0, PAGE);
	/* This one is never polled. */
	post(fixture.server, IBV_WR_RDMA_READ,
	     THROUGH(fixture.mr->lkey, fixture.data + PAGE, PAGE));
	assert_ok(arbeldv_wait_eq(fixture.eq, PATIENCE_MS));
	assert_ok(row->destroy ? release(fixture.eq) : arbeldv_subscribe_eq(fixture.eq, 0));
	client_expect(fixture.client, IBV_WC_SUCCESS);
	server_expect(fixture.client, IBV_WC_SUCCESS);
	assert_pattern(fixture.data, PAGE, 1);
	assert_pattern(fixture.data + PAGE, PAGE, 1);
	expect_granted(fixture.client, IBV_WR_RDMA_WRITE, fixture.mr->rkey, fixture.data + 2 * PAGE,
		       8);
	expect_no_event(fixture.context);
}

TEST(subscription_is_for_one_eq_of_one_context)
{
	struct fixture fixture = make_fixture(client_start(NULL));
	struct arbeldv_eq *lossy =
		make_eq(open_device(), .entries = 4, .flags = ARBELDV_EQ_OVERRUN_IGNORE);
	struct client *stranger = client_start(NULL);
	struct ibv_mr *mr = demand_region(stranger->server->pd, isolated_pages(PAGE), PAGE);

	assert_int_equal(arbeldv_subscribe_eq(lossy, FAULT_EVENTS), EINVAL);
	assert_int_equal(arbeldv_subscribe_eq(make_eq(fixture.context, .entries = 4), FAULT_EVENTS),
			 EBUSY);
	expect_granted(stranger, IBV_WR_RDMA_WRITE, mr->rkey, mr->addr, PAGE);
	expect_empty_eq(fixture.eq);
}

TEST(waiting_fault_follows_the_subscription_to_another_eq_or_is_resolved)
{
	struct fixture fixture = make_fixture(client_start(NULL));
	struct arbeldv_eq *other = make_eq(fixture.context, .entries = 4);
	struct arbeldv_page_fault fault;
	struct arbeldv_event event;

	provoke(&fixture, 0, PAGE);
	assert_ok(release(fixture.eq));
	assert_ok(arbeldv_subscribe_eq(other, FAULT_EVENTS));
	wait_until(resident_pages(fixture.data, PAGE) || eq_attr(other).producer_index);
	if (arbeldv_poll_eq(other, 1, &event)) {
		arbeldv_read_page_fault(&event.eqe, &fault);
		resume_fully(fixture.context, fault);
	}
	client_expect(fixture.client, IBV_WC_SUCCESS);
}

/* The client is not polling meanwhile, so only its timers retry. */
TEST(long_message_may_be_supplied_a_page_at_a_time)
{
	struct client *client = client_start(NULL);
	const size_t count = 100;
	uint8_t *data = isolated_pages(count * PAGE);
	struct ibv_mr *mr = demand_region(client->server->pd, data, count * PAGE);
	struct arbeldv_eq *eq = take_faults(mr->context, 4);

	client_post(client, mr->rkey, IBV_WR_RDMA_READ, .remote_offset = (uintptr_t)data,
		    .length = count * PAGE);
	for (size_t i = 0; i < count; i++) {
		struct arbeldv_page_fault fault = next_fault(eq);

		fill_pattern(data + i * PAGE, 8, i);
		assert_ok(arbeldv_resume_page_fault(mr->context, &fault, PAGE));
	}
	client_expect(client, IBV_WC_SUCCESS);
	for (size_t i = 0; i < count; i++)
		assert_pattern(client->buffer + i * PAGE, 8, i);
}
