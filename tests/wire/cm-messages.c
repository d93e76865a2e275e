// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The connection manager's messages as another host sees them: lost, repeated, wrong and many. */
#include <stdlib.h>

#include "tests/invariants/support/process.h"
#include "tests/wire/cm-script.h"

#define WORD 0x61626364
#define DATA WITH_DATA("abcd", 4)
#define REJECT_TRANSPORT 9
#define REJECT_STALE 10
#define REJECT_GID 12
#define REJECT_MTU 26
#define SIDR_NO_LISTENER 1
#define OF_REQ (0 << 6)
#define OF_REP (1 << 6)
#define COUNTERS "/sys/class/infiniband/arbel0/ports/1/hw_counters/"

static uint64_t malformed(void)
{
	return read_number(COUNTERS "malformed", "");
}

static uint64_t strangers(void)
{
	return read_number(COUNTERS "stranger", "");
}

/* A connection with the script, and the messages that made it. */
struct call {
	struct script *script;
	struct rdma_cm_id *listener, *id;
	struct mad req, rep, rtu;
};

static struct call listening(int backlog)
{
	struct call call = { .script = script_open(PEER_HOST),
			     .listener = listener_at(RDMA_PS_TCP, "0.0.0.0", backlog) };

	call.req = req_for(call.script, port_of(call.listener));
	return call;
}

static struct call requested(void)
{
	struct call call = listening(0);

	say(call.script, call.req);
	call.id = expect_cm(call.listener, CONNECT_REQUEST, 0)->id;
	return call;
}

static void accept_call(struct call *call)
{
	give_qp(call->id);
	assert_ok(rdma_accept(call->id, DATA));
	call->rep = hear(call->script, REP);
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

	say(call.script, call.rtu);
	expect_cm(call.id, ESTABLISHED, 0);
	return call;
}

static struct call connecting(void)
{
	struct call call = { .script = script_open(PEER_HOST),
			     .id = start_connecting(host_address(PEER_HOST), SCRIPT_PORT) };

	call.req = hear(call.script, REQ);
	call.rep = rep_to(call.script, &call.req);
	return call;
}

/* Of a call that the script made. */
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

static struct mad hear_rejection(struct script *script, const struct mad *req, uint32_t reason)
{
	struct mad rej = hear(script, REJ);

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
	struct script *script = script_open(PEER_HOST);
	struct rdma_cm_id *id = routed_id(RDMA_PS_TCP, host_address(PEER_HOST), SCRIPT_PORT);
	struct mad req, rep, rtu;

	give_qp(id);
	assert_ok(rdma_connect(id, PARAMETERS(.private_data = "abcd", .private_data_len = 4,
					      .responder_resources = 2, .initiator_depth = 3,
					      .retry_count = 4, .rnr_retry_count = 5)));
	req = hear(script, REQ);
	assert_int_equal(mad_get(&req, SERVICE), RDMA_PS_TCP << 16 | SCRIPT_PORT);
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

	rep = rep_to(script, &req);
	mad_set(&rep, REP_DATA, WORD);
	say(script, rep);
	assert_memory_equal(expect_cm(id, ESTABLISHED, 0)->param.conn.private_data, "abcd", 4);
	rtu = hear(script, RTU);
	assert_answers(&rtu, &rep);
	assert_int_equal(attributes_of(id).dest_qp_num, SCRIPT_QPN);
	assert_int_equal(attributes_of(id).sq_psn, SCRIPT_PSN);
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
	assert_int_equal(be16toh(rdma_get_dst_port(call.id)), SCRIPT_PORT);
	assert_int_equal(attributes.dest_qp_num, SCRIPT_QPN);
	assert_int_equal(attributes.sq_psn, SCRIPT_PSN);
	assert_int_equal(attributes.rq_psn, mad_get(&call.rep, REP_PSN));
	assert_int_equal(attributes.path_mtu, IBV_MTU_1024);
	assert_int_equal(attributes.timeout, 19);
	assert_int_equal(attributes.retry_cnt, 6);
	assert_int_equal(attributes.rnr_retry, 5);
}

TEST(lost_req_and_rtu_are_sent_again)
{
	struct call call = connecting();

	hear_again(call.script, &call.req);
	say(call.script, call.rep);
	expect_cm(call.id, ESTABLISHED, 0);
	call.rtu = hear(call.script, RTU);
	say(call.script, call.rep);
	hear_again(call.script, &call.rtu);
	expect_no_cm(call.id);
}

TEST(lost_rep_and_dreq_are_sent_again)
{
	struct call call = accepted();
	struct mad dreq;

	hear_again(call.script, &call.rep);
	say(call.script, call.rtu);
	expect_cm(call.id, ESTABLISHED, 0);
	assert_ok(rdma_disconnect(call.id));
	dreq = hear(call.script, DREQ);
	assert_int_equal(mad_get(&dreq, DREQ_QPN), SCRIPT_QPN);
	hear_again(call.script, &dreq);
	say(call.script, answer_to(&dreq, DREP));
	expect_cm(call.id, DISCONNECTED, 0);
}

TEST(destroyed_id_goes_on_sending_its_dreq)
{
	struct call call = established();
	struct mad dreq;

	assert_ok(release(call.id));
	dreq = hear(call.script, DREQ);
	hear_again(call.script, &dreq);
}

TEST(lost_drep_is_sent_again_in_timewait_and_after)
{
	struct call call = established();
	struct mad dreq = dreq_of(&call), drep;

	say(call.script, dreq);
	expect_cm(call.id, DISCONNECTED, 0);
	say(call.script, dreq);
	hear_nothing(call.script);
	assert_ok(rdma_disconnect(call.id));
	drep = hear(call.script, DREP);
	assert_answers(&drep, &dreq);
	say(call.script, dreq);
	hear_again(call.script, &drep);
	say(call.script, call.req);
	hear_rejection(call.script, &call.req, REJECT_STALE);
	expect_cm(call.id, TIMEWAIT_EXIT, 0);
	assert_ok(release(call.id));
	say(call.script, dreq);
	hear_again(call.script, &drep);
	expect_no_cm(call.listener);
}

TEST(lost_rej_is_sent_again_without_a_second_request)
{
	struct call call = requested();
	struct mad rej;

	assert_ok(rdma_reject(call.id, "abcd", 4));
	assert_ok(release(call.id));
	rej = hear_rejection(call.script, &call.req, REJECT_CONSUMER);
	assert_int_equal(mad_get(&rej, REJ_DATA), WORD);
	say(call.script, call.req);
	hear_again(call.script, &rej);
	expect_no_cm(call.listener);
}

TEST(repeated_req_gets_an_mra_though_the_listener_has_gone)
{
	struct call call = requested();
	struct mad mra;

	say(call.script, call.req);
	mra = hear(call.script, MRA);
	assert_answers(&mra, &call.req);
	assert_int_equal(mad_get(&mra, SUBJECT), OF_REQ);
	expect_no_cm(call.listener);
	assert_ok(release(call.listener));
	say(call.script, call.req);
	hear_again(call.script, &mra);
}

TEST(repeated_rep_gets_an_mra_until_the_program_reads_it)
{
	struct call call = connecting();
	struct mad mra;

	say(call.script, call.rep);
	say(call.script, call.rep);
	mra = hear(call.script, MRA);
	assert_answers(&mra, &call.rep);
	assert_int_equal(mad_get(&mra, SUBJECT), OF_REP);
}

/* The REQs ask for no patience, and so get a second. */
TEST(silent_client_is_given_up_unless_it_sends_an_mra)
{
	struct call slow = listening(0), silent = slow;
	struct call *calls[] = { &slow, &silent };

	silent.listener = listener_at(RDMA_PS_TCP, "0.0.0.0", 0);
	silent.req = req_for(silent.script, port_of(silent.listener));
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		mad_set(&calls[i]->req, REQ_TIMEOUT_AND_RETRY, 0);
		say(calls[i]->script, calls[i]->req);
		calls[i]->id = expect_cm(calls[i]->listener, CONNECT_REQUEST, 0)->id;
		accept_call(calls[i]);
		if (calls[i] == &slow) {
			struct mad mra = answer_to(&slow.rep, MRA);

			mad_set(&mra, SUBJECT, OF_REP);
			mad_set(&mra, MRA_TIMEOUT, 24 << 3);
			say(slow.script, mra);
		}
	}
	expect_cm(silent.id, UNREACHABLE, -ETIMEDOUT);
	say(slow.script, slow.rtu);
	expect_cm(slow.id, ESTABLISHED, 0);
}

TEST(dreq_stands_for_a_lost_rtu)
{
	struct call call = accepted();

	say(call.script, dreq_of(&call));
	expect_cm(call.id, ESTABLISHED, 0);
	expect_cm(call.id, DISCONNECTED, 0);
}

TEST(disconnect_waits_for_a_late_rtu)
{
	struct call call = accepted();

	assert_ok(rdma_disconnect(call.id));
	hear_nothing(call.script);
	say(call.script, call.rtu);
	expect_cm(call.id, ESTABLISHED, 0);
	hear(call.script, DREQ);
}

TEST(crossed_dreq_is_answered)
{
	struct call call = established();

	assert_ok(rdma_disconnect(call.id));
	hear(call.script, DREQ);
	say(call.script, dreq_of(&call));
	expect_cm(call.id, DISCONNECTED, 0);
	hear(call.script, DREP);
}

/* Linux finds the connection by the GUID. */
TEST(withdrawal_names_the_sender)
{
	struct call call = connecting();
	struct mad rej;

	assert_ok(release(call.id));
	rej = hear(call.script, REJ);
	assert_int_equal(mad_get(&rej, REJ_REASON), REJECT_TIMEOUT);
	assert_int_equal(mad_get(&rej, SENDER), mad_get(&call.req, SENDER));
	assert_int_equal(mad_get(&rej, REJ_GUID), mad_get(&call.req, REQ_GUID));
	say(call.script, call.rep);
	hear_again(call.script, &rej);
}

TEST(late_refusal_of_a_repeated_req_is_ignored)
{
	struct call call = connecting();
	struct mad rej = answer_to(&call.req, REJ);

	say(call.script, call.rep);
	expect_cm(call.id, ESTABLISHED, 0);
	hear(call.script, RTU);
	mad_set(&rej, REJ_REASON, REJECT_NO_LISTENER);
	say(call.script, rej);
	hear_nothing(call.script);
	expect_no_cm(call.id);
}

TEST(lost_sidr_req_is_sent_again)
{
	struct script *script = script_open(PEER_HOST);
	struct rdma_cm_id *id = routed_id(RDMA_PS_UDP, host_address(PEER_HOST), SCRIPT_PORT);
	struct rdma_cm_event *event;
	struct mad req, rep;

	assert_ok(rdma_connect(id, DATA));
	req = hear(script, SIDR_REQ);
	assert_int_equal(mad_get(&req, SERVICE), RDMA_PS_UDP << 16 | SCRIPT_PORT);
	hear_again(script, &req);
	rep = mad_of(SIDR_REP, mad_get(&req, SENDER), 0);
	mad_set(&rep, SIDR_QPN, SCRIPT_QPN);
	mad_set(&rep, SIDR_QKEY, RDMA_UDP_QKEY);
	say(script, rep);
	event = expect_cm(id, ESTABLISHED, 0);
	assert_int_equal(event->param.ud.qp_num, SCRIPT_QPN);
	assert_int_equal(event->param.ud.qkey, RDMA_UDP_QKEY);
	say(script, rep);
	hear_nothing(script);
	expect_no_cm(id);
}

TEST(lost_sidr_rep_is_sent_again_without_a_second_request)
{
	struct script *script = script_open(PEER_HOST);
	struct rdma_cm_id *listener = listener_at(RDMA_PS_UDP, "0.0.0.0", 0), *id;
	struct mad req = sidr_req_for(script, port_of(listener)), rep;

	say(script, req);
	say(script, req);
	id = expect_cm(listener, CONNECT_REQUEST, 0)->id;
	assert_ok(rdma_accept(id, PARAMETERS(.qp_num = 99)));
	assert_ok(release(id));
	rep = hear(script, SIDR_REP);
	assert_int_equal(mad_get(&rep, SENDER), mad_get(&req, SENDER));
	assert_int_equal(mad_get(&rep, SIDR_STATUS), 0);
	assert_int_equal(mad_get(&rep, SIDR_QPN), 99);
	assert_int_equal(mad_get(&rep, SIDR_QKEY), RDMA_UDP_QKEY);
	assert_int_equal(mad_get(&rep, SIDR_REP_SERVICE), mad_get(&req, SERVICE));
	say(script, req);
	hear_again(script, &rep);
	expect_no_cm(listener);

	say(script, sidr_req_for(script, port_of(listener) + 1));
	rep = hear(script, SIDR_REP);
	assert_int_equal(mad_get(&rep, SIDR_STATUS), SIDR_NO_LISTENER);
}

/* As with Linux. No channel is open, so this is the device's own doing. */
TEST(of_messages_for_nobody_only_requests_and_dreqs_are_answered)
{
	struct script *script = script_open(PEER_HOST);
	struct mad dreq = mad_of(DREQ, 1, 2), req = req_for(script, SCRIPT_PORT), drep;

	open_device();
	say(script, dreq);
	drep = hear(script, DREP);
	assert_answers(&drep, &dreq);
	assert_int_equal(mad_get(&drep, SENDER), 2);
	say(script, req);
	hear_rejection(script, &req, REJECT_NO_LISTENER);
	for (enum attribute attribute = MRA; attribute <= SIDR_REP; attribute++)
		if (attribute != DREQ && attribute != SIDR_REQ)
			say(script, mad_of(attribute, 1, 2));
	hear_nothing(script);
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
	say(call.script, call.req);
	rej = hear_rejection(call.script, &call.req, row->reason);
	if (row->reason == REJECT_MTU)
		assert_int_equal(mad_get(&rej, REJ_MTU), IBV_MTU_1024 << 4);
	expect_no_cm(call.listener);
}

TEST(listener_on_loopback_is_out_of_reach)
{
	struct script *script = script_open(PEER_HOST);
	struct rdma_cm_id *listener = listener_at(RDMA_PS_TCP, LOOPBACK, 0);
	struct mad req = req_for(script, port_of(listener));

	say(script, req);
	hear_rejection(script, &req, REJECT_NO_LISTENER);
	mad_set(&req, REQ_DESTINATION_IPV4, INADDR_LOOPBACK);
	mad_set(&req, REQ_DGID_IPV4, INADDR_LOOPBACK);
	say(script, req);
	hear_rejection(script, &req, REJECT_GID);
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
	uint64_t before = malformed();

	for (size_t i = 0; i < ARRAY_SIZE(headers); i++) {
		struct mad mad = call.req;

		mad_set(&mad, headers[i].offset, headers[i].size, headers[i].value);
		say(call.script, mad);
	}
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		say_bytes(call.script, twice, sizes[i]);
	hear_nothing(call.script);
	assert_int_equal(malformed() - before, ARRAY_SIZE(headers) + ARRAY_SIZE(sizes));
	expect_no_cm(call.listener);
}

TEST(only_the_peer_can_end_a_connection)
{
	struct call call = established();
	struct script *third = script_open(3);
	struct mad wrong_id = dreq_of(&call), wrong_qp = wrong_id;
	uint64_t before = strangers();

	say(third, answer_to(&call.rep, REJ));
	say(third, dreq_of(&call));
	hear(third, DREP);
	mad_set(&wrong_id, SENDER, 1);
	say(call.script, wrong_id);
	hear(call.script, DREP);
	mad_set(&wrong_qp, DREQ_QPN, 1);
	say(call.script, wrong_qp);
	hear(call.script, DREP);
	expect_no_cm(call.id);
	wait_until(strangers() - before == 4);
	say(call.script, dreq_of(&call));
	expect_cm(call.id, DISCONNECTED, 0);
}

TEST(only_the_server_can_answer)
{
	struct call call = connecting();
	struct script *third = script_open(3);

	say(third, call.rep);
	hear_nothing(third);
	expect_no_cm(call.id);
}

/* A counter or a clock would leave the high bits alone. The chance of a false alarm is 2^-57. */
TEST(ids_and_psns_are_random)
{
	struct script *script = script_open(PEER_HOST);
	uint32_t id_ones = 0, id_zeros = 0, psn_ones = 0, psn_zeros = 0;

	for (int i = 0; i < SCRIPT_MEMORY; i++) {
		struct rdma_cm_id *id = start_connecting(host_address(PEER_HOST), SCRIPT_PORT);
		struct mad req = hear(script, REQ), rej = answer_to(&req, REJ);

		id_ones |= mad_get(&req, SENDER);
		id_zeros |= ~mad_get(&req, SENDER);
		psn_ones |= mad_get(&req, REQ_PSN);
		psn_zeros |= ~mad_get(&req, REQ_PSN);
		mad_set(&rej, REJ_REASON, REJECT_CONSUMER);
		say(script, rej);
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
		say(call->script, req_for(call->script, port_of(call->listener)));
		if (i % BURST == 0)
			hear_nothing(call->script);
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
	say(call.script, call.req);
	expect_cm(call.listener, CONNECT_REQUEST, 0);
}

#define CALLS 24

static void withdraw_each(struct script *script, const struct mad *reqs)
{
	for (int i = 0; i < CALLS; i++) {
		struct mad rej = mad_of(REJ, mad_get(&reqs[i], SENDER), 0);

		mad_set(&rej, REJ_REASON, REJECT_TIMEOUT);
		say(script, rej);
	}
}

/* Each MAD goes to the parent or the child by chance. These name neither a port nor an ID. */
TEST(repeats_and_withdrawals_find_their_process)
{
	struct script *script = script_open(PEER_HOST);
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
			reqs[i] = req_for(script, port);
			say(script, reqs[i]);
			hear(script, REP);
		} else {
			ids[i] = accept_next(listener);
			assert_ok(rdma_migrate_id(ids[i], channels[i]));
		}
	}
	if (listener)
		assert_ok(release(listener));
	peer_sync(peer);
	for (int i = 0; in_parent() && i < CALLS; i++) {
		say(script, reqs[i]);
		hear_nothing(script);
	}
	if (in_parent())
		withdraw_each(script, reqs);
	for (int i = 0; in_child() && i < CALLS; i++)
		expect_cm(ids[i], REJECTED, REJECT_TIMEOUT);
	peer_sync(peer);
}

/* Returns in the parent, once a child on this host has connected to the script. */
static struct peer *connected_child(struct script *script, struct mad *rep)
{
	struct peer *peer = peer_fork_on(this_host());
	struct mad req;

	if (in_child()) {
		expect_cm(start_connecting(host_address(PEER_HOST), SCRIPT_PORT), ESTABLISHED, 0);
		peer_sync(peer);
		peer_sync(peer);
		exit(EXIT_SUCCESS);
	}
	req = hear(script, REQ);
	*rep = rep_to(script, &req);
	say(script, *rep);
	hear(script, RTU);
	peer_sync(peer);
	return peer;
}

static struct mad hear_dreq_for(struct script *script, const struct mad *rep)
{
	struct mad dreq = hear(script, DREQ);

	assert_int_equal(mad_get(&dreq, SENDER), mad_get(rep, RECEIVER));
	assert_int_equal(mad_get(&dreq, RECEIVER), mad_get(rep, SENDER));
	assert_int_equal(mad_get(&dreq, DREQ_QPN), SCRIPT_QPN);
	return dreq;
}

TEST(exit_sends_a_dreq_more_than_once)
{
	struct script *script = script_open(PEER_HOST);
	struct mad rep, dreq;

	peer_sync(connected_child(script, &rep));
	dreq = hear_dreq_for(script, &rep);
	hear_again(script, &dreq);
}

TEST(next_process_sends_the_dreq_of_one_that_was_killed)
{
	struct script *script = script_open(PEER_HOST);
	struct mad rep;

	peer_kill(connected_child(script, &rep));
	open_device();
	hear_dreq_for(script, &rep);
	hear_nothing(script);
}
