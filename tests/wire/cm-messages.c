// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The connection manager's messages as another host sees them: lost, repeated, wrong and many. */
#include <stdlib.h>

#include "tests/support/process.h"
#include "tests/wire/counter.h"
#include "tests/wire/manager.h"

#define WORD 0x61626364
#define DATA WITH_DATA("abcd", 4)
#define SIDR_NO_LISTENER 1
#define OF_REQ (0 << 6)
#define OF_REP (1 << 6)

/* A connection with the manager, and the messages that made it. */
struct call {
	struct manager *manager;
	struct rdma_cm_id *listener, *id;
	struct mad req, rep, rtu;
};

static struct call listening(int backlog)
{
	struct call call = { .manager = manager_open(PEER_HOST),
			     .listener = listener_at(RDMA_PS_TCP, "0.0.0.0", backlog) };

	call.req = req_for(call.manager, port_of(call.listener));
	return call;
}

static struct call requested(void)
{
	struct call call = listening(0);

	send_mad(call.manager, call.req);
	call.id = expect_cm(call.listener, CONNECT_REQUEST, 0)->id;
	return call;
}

static void accept_call(struct call *call)
{
	give_qp(call->id);
	assert_ok(rdma_accept(call->id, DATA));
	call->rep = expect_mad(call->manager, REP);
	call->rtu = answer_to(&call->rep, RTU);
}

static struct call accepted(void)
{
	struct call call = requested();

	accept_call(&call);
	return call;
}

static struct call established(void)
{
	struct call call = accepted();

	send_mad(call.manager, call.rtu);
	expect_cm(call.id, ESTABLISHED, 0);
	return call;
}

static struct call connecting(void)
{
	struct call call = { .manager = manager_open(PEER_HOST),
			     .id = start_connecting(host_address(PEER_HOST), MANAGER_PORT) };

	call.req = expect_mad(call.manager, REQ);
	call.rep = rep_to(call.manager, &call.req);
	return call;
}

/* Of a call that the manager made. */
static struct mad dreq_of(const struct call *call)
{
	struct mad dreq = answer_to(&call->rep, DREQ);

	mad_set(&dreq, MAD_TRANSACTION, 0xd15c);
	mad_set(&dreq, DREQ_QPN, mad_get(&call->rep, REP_QPN));
	return dreq;
}

static void assert_answers(const struct mad *answer, const struct mad *question)
{
	assert_int_equal(mad_get(answer, MAD_TRANSACTION), mad_get(question, MAD_TRANSACTION));
	assert_int_equal(mad_get(answer, RECEIVER), mad_get(question, SENDER));
}

static struct mad expect_rejection(struct manager *manager, const struct mad *req, uint32_t reason)
{
	struct mad rej = expect_mad(manager, REJ);

	assert_answers(&rej, req);
	assert_int_equal(mad_get(&rej, SUBJECT), OF_REQ);
	assert_int_equal(mad_get(&rej, REJ_REASON), reason);
	return rej;
}

static struct ibv_qp_attr attributes_of(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr initial;
	struct ibv_qp_attr attributes;

	assert_ok(ibv_query_qp(id->qp, &attributes, IBV_QP_AV | IBV_QP_RQ_PSN | IBV_QP_SQ_PSN,
			       &initial));
	return attributes;
}

TEST(req_says_what_the_program_asked)
{
	struct manager *manager = manager_open(PEER_HOST);
	struct rdma_cm_id *id = routed_id(RDMA_PS_TCP, host_address(PEER_HOST), MANAGER_PORT);
	struct mad req, rep, rtu;

	give_qp(id);
	assert_ok(rdma_connect(id, PARAMETERS(.private_data = "abcd", .private_data_len = 4,
					      .responder_resources = 2, .initiator_depth = 3,
					      .retry_count = 4, .rnr_retry_count = 5)));
	req = expect_mad(manager, REQ);
	assert_int_equal(mad_get(&req, SERVICE), RDMA_PS_TCP << 16 | MANAGER_PORT);
	assert_int_equal(mad_get(&req, REQ_GUID), be64toh(ibv_get_device_guid(id->verbs->device)));
	assert_int_equal(mad_get(&req, REQ_QPN), id->qp->qp_num);
	assert_int_equal(mad_get(&req, REQ_RESOURCES), 2);
	assert_int_equal(mad_get(&req, REQ_DEPTH), 3);
	assert_int_equal(mad_get(&req, REQ_TIMEOUT_AND_RETRY) & 7, 4);
	assert_int_equal(mad_get(&req, REQ_MTU_AND_RNR), IBV_MTU_1024 << 4 | 5);
	assert_int_equal(mad_get(&req, REQ_SGID_IPV4), ipv4_of_host(1));
	assert_int_equal(mad_get(&req, REQ_DGID_IPV4), ipv4_of_host(PEER_HOST));
	assert_int_equal(mad_get(&req, REQ_IP_VERSION), 4 << 4);
	assert_int_equal(mad_get(&req, REQ_SOURCE_PORT), port_of(id));
	assert_int_equal(mad_get(&req, REQ_SOURCE_IPV4), ipv4_of_host(1));
	assert_int_equal(mad_get(&req, REQ_DESTINATION_IPV4), ipv4_of_host(PEER_HOST));
	assert_int_equal(mad_get(&req, REQ_DATA), WORD);

	rep = rep_to(manager, &req);
	mad_set(&rep, REP_DATA, WORD);
	send_mad(manager, rep);
	assert_memory_equal(expect_cm(id, ESTABLISHED, 0)->param.conn.private_data, "abcd", 4);
	rtu = expect_mad(manager, RTU);
	assert_answers(&rtu, &rep);
	assert_int_equal(attributes_of(id).dest_qp_num, MANAGER_QPN);
	assert_int_equal(attributes_of(id).sq_psn, MANAGER_PSN);
	assert_int_equal(attributes_of(id).rq_psn, mad_get(&req, REQ_PSN));
}

TEST(accepted_qp_follows_the_req)
{
	struct call call = established();
	struct ibv_qp_attr attributes = attributes_of(call.id);
	struct sockaddr *client = rdma_get_peer_addr(call.id);

	assert_answers(&call.rep, &call.req);
	assert_int_equal(mad_get(&call.rep, REP_QPN), call.id->qp->qp_num);
	assert_int_equal(mad_get(&call.rep, REP_DATA), WORD);
	assert_string_equal(host_of(client), host_address(PEER_HOST));
	assert_int_equal(be16toh(rdma_get_dst_port(call.id)), MANAGER_PORT);
	assert_int_equal(attributes.dest_qp_num, MANAGER_QPN);
	assert_int_equal(attributes.sq_psn, MANAGER_PSN);
	assert_int_equal(attributes.rq_psn, mad_get(&call.rep, REP_PSN));
	assert_int_equal(attributes.path_mtu, IBV_MTU_1024);
	assert_int_equal(attributes.timeout, 19);
	assert_int_equal(attributes.retry_cnt, 6);
	assert_int_equal(attributes.rnr_retry, 5);
}

TEST(lost_req_and_rtu_are_sent_again)
{
	struct call call = connecting();

	expect_repeat(call.manager, &call.req);
	send_mad(call.manager, call.rep);
	expect_cm(call.id, ESTABLISHED, 0);
	call.rtu = expect_mad(call.manager, RTU);
	send_mad(call.manager, call.rep);
	expect_repeat(call.manager, &call.rtu);
	expect_no_cm(call.id);
}

TEST(lost_rep_and_dreq_are_sent_again)
{
	struct call call = accepted();
	struct mad dreq;

	expect_repeat(call.manager, &call.rep);
	send_mad(call.manager, call.rtu);
	expect_cm(call.id, ESTABLISHED, 0);
	assert_ok(rdma_disconnect(call.id));
	dreq = expect_mad(call.manager, DREQ);
	assert_int_equal(mad_get(&dreq, DREQ_QPN), MANAGER_QPN);
	expect_repeat(call.manager, &dreq);
	send_mad(call.manager, answer_to(&dreq, DREP));
	expect_cm(call.id, DISCONNECTED, 0);
}

TEST(destroyed_id_goes_on_sending_its_dreq)
{
	struct call call = established();
	struct mad dreq;

	assert_ok(release(call.id));
	dreq = expect_mad(call.manager, DREQ);
	expect_repeat(call.manager, &dreq);
}

TEST(lost_drep_is_sent_again_in_timewait_and_after)
{
	struct call call = established();
	struct mad dreq = dreq_of(&call), drep;

	send_mad(call.manager, dreq);
	expect_cm(call.id, DISCONNECTED, 0);
	send_mad(call.manager, dreq);
	expect_no_mad(call.manager);
	assert_ok(rdma_disconnect(call.id));
	drep = expect_mad(call.manager, DREP);
	assert_answers(&drep, &dreq);
	send_mad(call.manager, dreq);
	expect_repeat(call.manager, &drep);
	send_mad(call.manager, call.req);
	expect_rejection(call.manager, &call.req, REJECT_STALE);
	expect_cm(call.id, TIMEWAIT_EXIT, 0);
	assert_ok(release(call.id));
	send_mad(call.manager, dreq);
	expect_repeat(call.manager, &drep);
	expect_no_cm(call.listener);
}

TEST(lost_rej_is_sent_again_without_a_second_request)
{
	struct call call = requested();
	struct mad rej;

	assert_ok(rdma_reject(call.id, "abcd", 4));
	assert_ok(release(call.id));
	rej = expect_rejection(call.manager, &call.req, REJECT_CONSUMER);
	assert_int_equal(mad_get(&rej, REJ_DATA), WORD);
	send_mad(call.manager, call.req);
	expect_repeat(call.manager, &rej);
	expect_no_cm(call.listener);
}

TEST(repeated_req_gets_an_mra_though_the_listener_has_gone)
{
	struct call call = requested();
	struct mad mra;

	send_mad(call.manager, call.req);
	mra = expect_mad(call.manager, MRA);
	assert_answers(&mra, &call.req);
	assert_int_equal(mad_get(&mra, SUBJECT), OF_REQ);
	expect_no_cm(call.listener);
	assert_ok(release(call.listener));
	send_mad(call.manager, call.req);
	expect_repeat(call.manager, &mra);
}

TEST(repeated_rep_gets_an_mra_until_the_program_reads_it)
{
	struct call call = connecting();
	struct mad mra;

	send_mad(call.manager, call.rep);
	send_mad(call.manager, call.rep);
	mra = expect_mad(call.manager, MRA);
	assert_answers(&mra, &call.rep);
	assert_int_equal(mad_get(&mra, SUBJECT), OF_REP);
}

/* The REQs ask for no patience, and so get a second. */
TEST(silent_client_is_given_up_unless_it_sends_an_mra)
{
	struct call slow = listening(0), silent = slow;
	struct call *calls[] = { &slow, &silent };

	silent.listener = listener_at(RDMA_PS_TCP, "0.0.0.0", 0);
	silent.req = req_for(silent.manager, port_of(silent.listener));
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		mad_set(&calls[i]->req, REQ_TIMEOUT_AND_RETRY, 0);
		send_mad(calls[i]->manager, calls[i]->req);
		calls[i]->id = expect_cm(calls[i]->listener, CONNECT_REQUEST, 0)->id;
		accept_call(calls[i]);
		if (calls[i] == &slow) {
			struct mad mra = answer_to(&slow.rep, MRA);

			mad_set(&mra, SUBJECT, OF_REP);
			mad_set(&mra, MRA_TIMEOUT, 24 << 3);
			send_mad(slow.manager, mra);
		}
	}
	expect_cm(silent.id, UNREACHABLE, -ETIMEDOUT);
	send_mad(slow.manager, slow.rtu);
	expect_cm(slow.id, ESTABLISHED, 0);
}

TEST(dreq_stands_for_a_lost_rtu)
{
	struct call call = accepted();

	send_mad(call.manager, dreq_of(&call));
	expect_cm(call.id, ESTABLISHED, 0);
	expect_cm(call.id, DISCONNECTED, 0);
}

TEST(disconnect_waits_for_a_late_rtu)
{
	struct call call = accepted();

	assert_ok(rdma_disconnect(call.id));
	expect_no_mad(call.manager);
	send_mad(call.manager, call.rtu);
	expect_cm(call.id, ESTABLISHED, 0);
	expect_mad(call.manager, DREQ);
}

TEST(crossed_dreq_is_answered)
{
	struct call call = established();

	assert_ok(rdma_disconnect(call.id));
	expect_mad(call.manager, DREQ);
	send_mad(call.manager, dreq_of(&call));
	expect_cm(call.id, DISCONNECTED, 0);
	expect_mad(call.manager, DREP);
}

/* Linux finds the connection by the GUID. */
TEST(withdrawal_names_the_sender)
{
	struct call call = connecting();
	struct mad rej;

	assert_ok(release(call.id));
	rej = expect_mad(call.manager, REJ);
	assert_int_equal(mad_get(&rej, REJ_REASON), REJECT_TIMEOUT);
	assert_int_equal(mad_get(&rej, SENDER), mad_get(&call.req, SENDER));
	assert_int_equal(mad_get(&rej, REJ_GUID), mad_get(&call.req, REQ_GUID));
	send_mad(call.manager, call.rep);
	expect_repeat(call.manager, &rej);
}

TEST(no_listener_is_believed_the_second_time)
{
	struct call call = connecting();
	struct mad rej = answer_to(&call.req, REJ);

	mad_set(&rej, REJ_REASON, REJECT_NO_LISTENER);
	send_mad(call.manager, rej);
	/* If we were slow, that answered the repeat, which has come all the same. */
	expect_repeat(call.manager, &call.req);
	send_mad(call.manager, rej);
	expect_cm(call.id, REJECTED, REJECT_NO_LISTENER);
}

TEST(no_listener_stands_if_the_host_then_falls_silent)
{
	struct call call = connecting();
	struct mad rej = answer_to(&call.req, REJ);

	mad_set(&rej, REJ_REASON, REJECT_NO_LISTENER);
	send_mad(call.manager, rej);
	expect_cm(call.id, REJECTED, REJECT_NO_LISTENER);
}

TEST(late_refusal_of_a_repeated_req_is_ignored)
{
	struct call call = connecting();
	struct mad rej = answer_to(&call.req, REJ);

	send_mad(call.manager, call.rep);
	expect_cm(call.id, ESTABLISHED, 0);
	expect_mad(call.manager, RTU);
	mad_set(&rej, REJ_REASON, REJECT_NO_LISTENER);
	send_mad(call.manager, rej);
	expect_no_mad(call.manager);
	expect_no_cm(call.id);
}

TEST(lost_sidr_req_is_sent_again)
{
	struct manager *manager = manager_open(PEER_HOST);
	struct rdma_cm_id *id = routed_id(RDMA_PS_UDP, host_address(PEER_HOST), MANAGER_PORT);
	struct rdma_cm_event *event;
	struct mad req, rep;

	assert_ok(rdma_connect(id, DATA));
	req = expect_mad(manager, SIDR_REQ);
	assert_int_equal(mad_get(&req, SERVICE), RDMA_PS_UDP << 16 | MANAGER_PORT);
	expect_repeat(manager, &req);
	rep = mad_of(SIDR_REP, mad_get(&req, SENDER), 0);
	mad_set(&rep, SIDR_QPN, MANAGER_QPN);
	mad_set(&rep, SIDR_QKEY, RDMA_UDP_QKEY);
	send_mad(manager, rep);
	event = expect_cm(id, ESTABLISHED, 0);
	assert_int_equal(event->param.ud.qp_num, MANAGER_QPN);
	assert_int_equal(event->param.ud.qkey, RDMA_UDP_QKEY);
	send_mad(manager, rep);
	expect_no_mad(manager);
	expect_no_cm(id);
}

TEST(lost_sidr_rep_is_sent_again_without_a_second_request)
{
	struct manager *manager = manager_open(PEER_HOST);
	struct rdma_cm_id *listener = listener_at(RDMA_PS_UDP, "0.0.0.0", 0), *id;
	struct mad req = sidr_req_for(manager, port_of(listener)), rep;

	send_mad(manager, req);
	send_mad(manager, req);
	id = expect_cm(listener, CONNECT_REQUEST, 0)->id;
	assert_ok(rdma_accept(id, PARAMETERS(.qp_num = 99)));
	assert_ok(release(id));
	rep = expect_mad(manager, SIDR_REP);
	assert_int_equal(mad_get(&rep, SENDER), mad_get(&req, SENDER));
	assert_int_equal(mad_get(&rep, SIDR_STATUS), 0);
	assert_int_equal(mad_get(&rep, SIDR_QPN), 99);
	assert_int_equal(mad_get(&rep, SIDR_QKEY), RDMA_UDP_QKEY);
	assert_int_equal(mad_get(&rep, SIDR_REP_SERVICE), mad_get(&req, SERVICE));
	send_mad(manager, req);
	expect_repeat(manager, &rep);
	expect_no_cm(listener);

	send_mad(manager, sidr_req_for(manager, port_of(listener) + 1));
	rep = expect_mad(manager, SIDR_REP);
	assert_int_equal(mad_get(&rep, SIDR_STATUS), SIDR_NO_LISTENER);
}

/* As with Linux. No channel is open, so this is the device's own doing. */
TEST(of_messages_for_nobody_only_requests_and_dreqs_are_answered)
{
	struct manager *manager = manager_open(PEER_HOST);
	struct mad dreq = mad_of(DREQ, 1, 2), req = req_for(manager, MANAGER_PORT), drep;

	open_device();
	send_mad(manager, dreq);
	drep = expect_mad(manager, DREP);
	assert_answers(&drep, &dreq);
	assert_int_equal(mad_get(&drep, SENDER), 2);
	send_mad(manager, req);
	expect_rejection(manager, &req, REJECT_NO_LISTENER);
	for (enum attribute attribute = MRA; attribute <= SIDR_REP; attribute++)
		if (attribute != DREQ && attribute != SIDR_REQ)
			send_mad(manager, mad_of(attribute, 1, 2));
	expect_no_mad(manager);
}

static const struct flaw {
	const char *name;
	size_t offset, size;
	uint64_t value;
	uint32_t reason;
} flaws[] = {
	{ "mtu_too_large", REQ_MTU_AND_RNR, IBV_MTU_2048 << 4, REJECT_MTU },
	{ "mtu_zero", REQ_MTU_AND_RNR, 0, REJECT_MTU },
	{ "reliable_datagram", REQ_TRANSPORT, 2 << 1, REJECT_TRANSPORT },
	{ "xrc", REQ_TRANSPORT, 3 << 1, REJECT_TRANSPORT },
	{ "uc_for_rc", REQ_TRANSPORT, 1 << 1, REJECT_CONSUMER },
	{ "foreign_service", BODY(8, 1), 0x10, REJECT_NO_LISTENER },
	{ "no_ip_header", REQ_IP_VERSION, 5 << 4, REJECT_NO_LISTENER },
	{ "path_from_a_third_host", REQ_SGID_IPV4, 0xc0000203, REJECT_GID },
	{ "path_to_a_third_host", REQ_DGID_IPV4, 0xc0000203, REJECT_GID },
	{ "from_loopback", REQ_SOURCE_IPV4, INADDR_LOOPBACK, REJECT_GID },
	{ "to_loopback", REQ_DESTINATION_IPV4, INADDR_LOOPBACK, REJECT_GID },
};

TEST_EACH(flawed_req_is_rejected, flaws)
{
	struct call call = listening(0);
	struct mad rej;

	mad_set(&call.req, row->offset, row->size, row->value);
	send_mad(call.manager, call.req);
	rej = expect_rejection(call.manager, &call.req, row->reason);
	if (row->reason == REJECT_MTU)
		assert_int_equal(mad_get(&rej, REJ_MTU), IBV_MTU_1024 << 4);
	expect_no_cm(call.listener);
}

TEST(listener_on_loopback_is_out_of_reach)
{
	struct manager *manager = manager_open(PEER_HOST);
	struct rdma_cm_id *listener = listener_at(RDMA_PS_TCP, LOOPBACK, 0);
	struct mad req = req_for(manager, port_of(listener));

	send_mad(manager, req);
	expect_rejection(manager, &req, REJECT_NO_LISTENER);
	mad_set(&req, REQ_DESTINATION_IPV4, INADDR_LOOPBACK);
	mad_set(&req, REQ_DGID_IPV4, INADDR_LOOPBACK);
	send_mad(manager, req);
	expect_rejection(manager, &req, REJECT_GID);
	expect_no_cm(listener);
}

TEST(malformed_mads_are_dropped_and_counted)
{
	static const struct flaw headers[] = {
		{ "base version", 0, 1, 2, 0 },		{ "class", MAD_CLASS, 3, 0 },
		{ "version", MAD_VERSION, 1, 0 },	{ "method", MAD_METHOD, 1, 0 },
		{ "below", MAD_ATTRIBUTE, REQ - 1, 0 }, { "above", MAD_ATTRIBUTE, SIDR_REP + 1, 0 },
	};
	static const size_t sizes[] = { 0, 24, 255, 257 };
	struct call call = listening(0);
	struct mad twice[] = { call.req, call.req };
	uint64_t before = counter(MALFORMED);

	for (size_t i = 0; i < ARRAY_SIZE(headers); i++) {
		struct mad mad = call.req;

		mad_set(&mad, headers[i].offset, headers[i].size, headers[i].value);
		send_mad(call.manager, mad);
	}
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		send_payload(call.manager, twice, sizes[i]);
	expect_no_mad(call.manager);
	assert_int_equal(counter(MALFORMED) - before, ARRAY_SIZE(headers) + ARRAY_SIZE(sizes));
	expect_no_cm(call.listener);
}

TEST(only_the_peer_can_end_a_connection)
{
	struct call call = established();
	struct manager *third = manager_open(3);
	struct mad wrong_id = dreq_of(&call), wrong_qp = wrong_id;
	uint64_t before = counter(STRANGERS);

	send_mad(third, answer_to(&call.rep, REJ));
	send_mad(third, dreq_of(&call));
	expect_mad(third, DREP);
	mad_set(&wrong_id, SENDER, 1);
	send_mad(call.manager, wrong_id);
	expect_mad(call.manager, DREP);
	mad_set(&wrong_qp, DREQ_QPN, 1);
	send_mad(call.manager, wrong_qp);
	expect_mad(call.manager, DREP);
	expect_no_cm(call.id);
	wait_until(counter(STRANGERS) - before == 4);
	send_mad(call.manager, dreq_of(&call));
	expect_cm(call.id, DISCONNECTED, 0);
}

TEST(only_the_server_can_answer)
{
	struct call call = connecting();
	struct manager *third = manager_open(3);

	send_mad(third, call.rep);
	expect_no_mad(third);
	expect_no_cm(call.id);
}

/* A counter or a clock would leave the high bits alone. The chance of a false alarm is 2^-57. */
TEST(ids_and_psns_are_random)
{
	struct manager *manager = manager_open(PEER_HOST);
	uint32_t id_ones = 0, id_zeros = 0, psn_ones = 0, psn_zeros = 0;

	for (int i = 0; i < MANAGER_MEMORY; i++) {
		struct rdma_cm_id *id = start_connecting(host_address(PEER_HOST), MANAGER_PORT);
		struct mad req = expect_mad(manager, REQ), rej = answer_to(&req, REJ);

		id_ones |= mad_get(&req, SENDER);
		id_zeros |= ~mad_get(&req, SENDER);
		psn_ones |= mad_get(&req, REQ_PSN);
		psn_zeros |= ~mad_get(&req, REQ_PSN);
		mad_set(&rej, REJ_REASON, REJECT_CONSUMER);
		send_mad(manager, rej);
		expect_cm(id, REJECTED, REJECT_CONSUMER);
		assert_ok(release(id));
	}
	assert_int_equal(id_ones & id_zeros, 0xfffffc00);
	assert_int_equal(psn_ones & psn_zeros, 0xffffff);
}

#define BACKLOG 4
#define FLOOD 30000
#define BURST 50 /* which the socket's buffer holds */
#ifdef __SANITIZE_ADDRESS__
#define ALLOWANCE (128 * MIB) /* it keeps what has been freed */
#else
#define ALLOWANCE (MIB / 4)
#endif

static void flood(const struct call *call, int count)
{
	for (int i = 1; i <= count; i++) {
		send_mad(call->manager, req_for(call->manager, port_of(call->listener)));
		if (i % BURST == 0)
			expect_no_mad(call->manager);
	}
}

TEST(flood_is_bounded_by_the_backlog)
{
	struct call call = listening(BACKLOG);
	size_t before;

	flood(&call, 20 * BURST);
	before = committed_bytes();
	flood(&call, FLOOD);
	assert_in_range(committed_bytes(), 0, before + ALLOWANCE);
	for (int i = 0; i < BACKLOG; i++)
		expect_cm(call.listener, CONNECT_REQUEST, 0);
	expect_no_cm(call.listener);
	send_mad(call.manager, call.req);
	expect_cm(call.listener, CONNECT_REQUEST, 0);
}

/* Only the newest 4,096 are remembered, so the first is then taken for a new request. */
TEST(flood_of_rejected_requests_is_forgotten)
{
	struct call call = listening(0);

	for (int i = 0; i <= 4096; i++) {
		struct mad req = i ? req_for(call.manager, port_of(call.listener)) : call.req;
		struct rdma_cm_event *event;
		struct rdma_cm_id *id;

		send_mad(call.manager, req);
		assert_ok(rdma_get_cm_event(call.listener->channel, &event));
		id = event->id;
		assert_ok(rdma_ack_cm_event(event));
		assert_ok(rdma_destroy_id(id));
		expect_rejection(call.manager, &req, REJECT_CONSUMER);
	}
	send_mad(call.manager, call.req);
	expect_cm(call.listener, CONNECT_REQUEST, 0);
}

#define CALLS 24

static void withdraw_each(struct manager *manager, const struct mad *reqs)
{
	for (int i = 0; i < CALLS; i++) {
		struct mad rej = mad_of(REJ, mad_get(&reqs[i], SENDER), 0);

		mad_set(&rej, REJ_REASON, REJECT_TIMEOUT);
		send_mad(manager, rej);
	}
}

/* Each MAD goes to the parent or the child by chance. These name neither a port nor an ID. */
TEST(repeats_and_withdrawals_find_their_process)
{
	struct manager *manager = manager_open(PEER_HOST);
	struct peer *peer = peer_fork_on(this_host());
	struct rdma_cm_id *listener, *ids[CALLS];
	struct rdma_event_channel *channels[CALLS];
	struct mad reqs[CALLS];
	uint16_t port;

	for (int i = 0; i < CALLS; i++)
		channels[i] = open_channel();
	listener = in_child() ? listener_at(RDMA_PS_TCP, "0.0.0.0", 0) : NULL;
	port = peer_swap(peer, listener ? port_of(listener) : 0);
	for (int i = 0; i < CALLS; i++) {
		if (in_parent()) {
			reqs[i] = req_for(manager, port);
			send_mad(manager, reqs[i]);
			expect_mad(manager, REP);
		} else {
			ids[i] = accept_next(listener);
			assert_ok(rdma_migrate_id(ids[i], channels[i]));
		}
	}
	if (listener)
		assert_ok(release(listener));
	peer_sync(peer);
	for (int i = 0; in_parent() && i < CALLS; i++) {
		send_mad(manager, reqs[i]);
		expect_no_mad(manager);
	}
	if (in_parent())
		withdraw_each(manager, reqs);
	for (int i = 0; in_child() && i < CALLS; i++)
		expect_cm(ids[i], REJECTED, REJECT_TIMEOUT);
	peer_sync(peer);
}

/* Returns in the parent, once a child on this host has connected to the manager. */
static struct peer *connected_child(struct manager *manager, struct mad *rep)
{
	struct peer *peer = peer_fork_on(this_host());
	struct mad req;

	if (in_child()) {
		expect_cm(start_connecting(host_address(PEER_HOST), MANAGER_PORT), ESTABLISHED, 0);
		peer_sync(peer);
		peer_sync(peer);
		exit(EXIT_SUCCESS);
	}
	req = expect_mad(manager, REQ);
	*rep = rep_to(manager, &req);
	send_mad(manager, *rep);
	expect_mad(manager, RTU);
	peer_sync(peer);
	return peer;
}

static struct mad expect_dreq_for(struct manager *manager, const struct mad *rep)
{
	struct mad dreq = expect_mad(manager, DREQ);

	assert_int_equal(mad_get(&dreq, SENDER), mad_get(rep, RECEIVER));
	assert_int_equal(mad_get(&dreq, RECEIVER), mad_get(rep, SENDER));
	assert_int_equal(mad_get(&dreq, DREQ_QPN), MANAGER_QPN);
	return dreq;
}

TEST(exit_sends_a_dreq_more_than_once)
{
	struct manager *manager = manager_open(PEER_HOST);
	struct mad rep, dreq;

	peer_sync(connected_child(manager, &rep));
	dreq = expect_dreq_for(manager, &rep);
	expect_repeat(manager, &dreq);
}

TEST(next_process_sends_the_dreq_of_one_that_was_killed)
{
	struct manager *manager = manager_open(PEER_HOST);
	struct mad rep;

	peer_kill(connected_child(manager, &rep));
	open_device();
	expect_dreq_for(manager, &rep);
	expect_no_mad(manager);
}
