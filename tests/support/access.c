// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/support/access.h"

#define DATAGRAM_LIMIT 1000

#define POSTED(name, type, opcode, kind)                                                       \
	{                                                                                      \
		name, IBV_QPT_##type, IBV_WR_##opcode, ARBELDV_FAULT_##kind, .by_server = true \
	}
#define SERVED(name, type, opcode, kind, shared)                                             \
	{                                                                                    \
		name, IBV_QPT_##type, IBV_WR_##opcode, ARBELDV_FAULT_##kind, .srq = (shared) \
	}

const struct access accesses[] = {
	POSTED("send_source", RC, SEND, LOCAL_READ),
	POSTED("write_source", RC, RDMA_WRITE, LOCAL_READ),
	POSTED("read_result", RC, RDMA_READ, LOCAL_WRITE),
	POSTED("atomic_result", RC, ATOMIC_FETCH_AND_ADD, LOCAL_WRITE),
	POSTED("uc_send_source", UC, SEND, LOCAL_READ),
	POSTED("ud_send_source", UD, SEND, LOCAL_READ),
	SERVED("receive", RC, SEND, LOCAL_WRITE, false),
	SERVED("srq_receive", RC, SEND, LOCAL_WRITE, true),
	SERVED("uc_receive", UC, SEND, LOCAL_WRITE, false),
	SERVED("ud_receive", UD, SEND, LOCAL_WRITE, false),
	SERVED("ud_srq_receive", UD, SEND, LOCAL_WRITE, true),
	SERVED("write", RC, RDMA_WRITE, REMOTE_WRITE, false),
	SERVED("write_imm", RC, RDMA_WRITE_WITH_IMM, REMOTE_WRITE, false),
	SERVED("uc_write_imm", UC, RDMA_WRITE_WITH_IMM, REMOTE_WRITE, false),
	SERVED("atomic_write", RC, ATOMIC_WRITE, REMOTE_WRITE, false),
	SERVED("read", RC, RDMA_READ, REMOTE_READ, false),
	SERVED("fetch_and_add", RC, ATOMIC_FETCH_AND_ADD, ATOMIC, false),
	SERVED("compare_and_swap", RC, ATOMIC_CMP_AND_SWP, ATOMIC, false),
};

bool writes_to_server(const struct access *access)
{
	return access->kind & (ARBELDV_FAULT_LOCAL_WRITE | ARBELDV_FAULT_REMOTE_WRITE);
}

bool uses_remote_key(const struct access *access)
{
	return !(access->kind & (ARBELDV_FAULT_LOCAL_READ | ARBELDV_FAULT_LOCAL_WRITE));
}

static bool fetches(const struct access *access)
{
	return access->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ||
	       access->opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
}

static bool takes_receive(const struct access *access)
{
	return access->opcode == IBV_WR_SEND || access->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static uint32_t header_size(const struct access *access)
{
	return access->type == IBV_QPT_UD ? GRH_SIZE : 0;
}

static uint8_t *client_data(const struct attempt *attempt)
{
	const struct access *access = attempt->access;

	return attempt->client->buffer + (access->by_server ? header_size(access) : 0);
}

static uint8_t *source(const struct attempt *attempt)
{
	return writes_to_server(attempt->access) ? client_data(attempt) : attempt->data;
}

uint8_t *attempt_destination(const struct attempt *attempt)
{
	return writes_to_server(attempt->access) ? attempt->data : client_data(attempt);
}

/* What the seed's pattern is, read as an atomic's operand. */
static uint64_t pattern_word(uint32_t seed)
{
	uint64_t word;

	fill_pattern(&word, sizeof(word), seed);
	return word;
}

struct attempt *attempt_open(const struct access *access)
{
	struct endpoint_options options = { .type = access->type, .pd = open_pd() };
	struct attempt *attempt = own_zeroed(sizeof(*attempt));

	if (access->srq)
		options.srq = own(create_srq(options.pd, DEFAULT_DEPTH, 2));
	if (access->opcode == IBV_WR_ATOMIC_WRITE)
		options.send_ops = IBV_QP_EX_WITH_ATOMIC_WRITE;
	attempt->access = access;
	attempt->client = client_start(&options);
	return attempt;
}

void attempt_aim(struct attempt *attempt, uint32_t key, void *data, uint32_t length)
{
	const struct access *access = attempt->access;

	if (fetches(access) || access->opcode == IBV_WR_ATOMIC_WRITE)
		length = sizeof(uint64_t);
	else if (access->type == IBV_QPT_UD)
		length = min_u64(length, DATAGRAM_LIMIT);
	attempt->key = key;
	attempt->data = data;
	attempt->address = (uintptr_t)data;
	attempt->length = length;
}

void attempt_fill_source(struct attempt *attempt)
{
	memset(client_data(attempt), BLANK, attempt->length);
	fill_pattern(source(attempt), attempt->length, ++attempt->seed);
}

void attempt_fill(struct attempt *attempt)
{
	memset(attempt->data, BLANK, attempt->length);
	attempt_fill_source(attempt);
}

void attempt_post(struct attempt *attempt)
{
	const struct access *access = attempt->access;
	struct endpoint *server = attempt->client->server;
	struct ibv_sge sges[] = { sge_at(server, 0, header_size(access)),
				  { attempt->address, attempt->length, attempt->key } };
	unsigned int first = header_size(access) ? 0 : 1;
	uint64_t word = pattern_word(attempt->seed);

	if (access->by_server) {
		if (takes_receive(access))
			client_post_recv(attempt->client, header_size(access) + attempt->length);
		post(server, access->opcode, .sges = &sges[1], .sge_count = 1, .compare_add = 1);
		return;
	}
	if (takes_receive(access))
		post_recv(server, .sges = sges + first,
			  .sge_count = uses_remote_key(access) ? 0 : ARRAY_SIZE(sges) - first);
	client_post(attempt->client, attempt->key, access->opcode, .length = attempt->length,
		    .remote_offset = attempt->address,
		    .compare_add = access->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? word : 1,
		    .swap = word + fetches(access));
}

void attempt_complete(struct attempt *attempt)
{
	const struct access *access = attempt->access;
	struct ibv_wc ours = { 0 }, theirs = { 0 };

	if (access->by_server || takes_receive(access))
		ours = expect_wc(attempt->client->server->cq, 0, IBV_WC_SUCCESS);
	if (!access->by_server || takes_receive(access))
		theirs = client_next_wc(attempt->client);
	assert_int_equal(theirs.status, IBV_WC_SUCCESS);
	if (takes_receive(access))
		assert_int_equal((access->by_server ? theirs : ours).byte_len,
				 header_size(access) + attempt->length);
}

void attempt_verify(const struct attempt *attempt)
{
	assert_pattern(attempt_destination(attempt), attempt->length, attempt->seed);
	/* A fault must not make it happen twice. */
	if (fetches(attempt->access))
		assert_int_equal(*(uint64_t *)source(attempt), pattern_word(attempt->seed) + 1);
}

void attempt_succeed(struct attempt *attempt)
{
	attempt_fill(attempt);
	attempt_post(attempt);
	attempt_complete(attempt);
	attempt_verify(attempt);
}

void attempt_expect_waiting(struct attempt *attempt)
{
	expect_no_wc(attempt->client->server->cq);
	if (attempt->access->by_server || attempt->access->type == IBV_QPT_RC)
		client_expect_no_wc(attempt->client);
}

void attempt_expect_refused(struct attempt *attempt)
{
	const struct access *access = attempt->access;
	struct client *client = attempt->client;
	struct ibv_wc wc;

	if (!access->by_server && access->type != IBV_QPT_RC)
		client_expect(client, IBV_WC_SUCCESS);
	else if (!access->by_server)
		client_expect(client,
			      uses_remote_key(access) ? IBV_WC_REM_ACCESS_ERR : IBV_WC_REM_OP_ERR);

	if (!uses_remote_key(access))
		expect_wc(client->server->cq, 0, IBV_WC_LOC_PROT_ERR);
	else if (ibv_poll_cq(client->server->cq, 1, &wc))
		assert_int_not_equal(wc.status, IBV_WC_SUCCESS);
	client_reconnect(client);
}
