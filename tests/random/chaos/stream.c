// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/random/chaos/stream.h"

#include <endian.h>
#include <inttypes.h>

/* A sender may be this far ahead of what its receiver has checked. */
#define TARGETS 12
#define SHORTEST 8
#define INLINE_MOST DEFAULT_INLINE

/* An area has slots for our requests, for the other's writes, and for its reads; then a counter. */
#define FIRST_TARGET WINDOW
#define EXHIBIT (FIRST_TARGET + TARGETS)
#define COUNTER (EXHIBIT + 2)

struct plan {
	enum ibv_wr_opcode opcode;
	uint32_t length;
	size_t remote_offset;
	const uint8_t *bytes;
};

static uint64_t key_of(const struct stream *stream, const struct side *side, uint64_t request)
{
	return (uint64_t)stream->connection->id << 33 |
	       (uint64_t)(side - stream->connection->sides) << 32 | request;
}

static size_t slot_offset(const struct stream *stream, uint64_t slot)
{
	return slot * stream->connection->longest;
}

static const uint8_t *exhibit(const struct stream *stream)
{
	return noise_at(stream->connection->id);
}

/* Every fourth is a message, which is what gives credit. */
static struct plan plan_of(const struct stream *stream, const struct side *sender, uint64_t request)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_SEND_WITH_IMM,
		IBV_WR_RDMA_WRITE,    IBV_WR_RDMA_READ,		  IBV_WR_ATOMIC_FETCH_AND_ADD,
	};
	uint64_t key = key_of(stream, sender, request), dice = scramble(~key);
	uint32_t longest = stream->connection->longest;
	uint32_t bounds[] = { INLINE_MOST, 600, longest, longest };
	struct plan plan = {
		.opcode = opcodes[(uint8_t)dice % (request % 4 ? ARRAY_SIZE(opcodes) : 2)],
		.length = SHORTEST + (dice >> 32) % (bounds[(dice >> 8) % 4] - SHORTEST + 1),
		.remote_offset = slot_offset(stream, FIRST_TARGET + request % TARGETS),
		.bytes = noise_at(key),
	};

	if (plan.opcode == IBV_WR_RDMA_READ) {
		plan.remote_offset = slot_offset(stream, EXHIBIT) + request % longest;
		plan.bytes = exhibit(stream) + request % longest;
	} else if (plan.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		plan.remote_offset = slot_offset(stream, COUNTER);
		plan.length = sizeof(uint64_t);
	}
	return plan;
}

static bool is_message(const struct plan *plan)
{
	return plan->opcode == IBV_WR_SEND_WITH_IMM || plan->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

void stream_open(struct stream *stream)
{
	struct area *area = &stream->area;

	area_open(area, stream->qp->pd, slot_offset(stream, COUNTER) + sizeof(uint64_t));
	memcpy(area->bytes + slot_offset(stream, EXHIBIT), exhibit(stream),
	       slot_offset(stream, COUNTER - EXHIBIT));
}

bool stream_has_credit(const struct stream *stream)
{
	return stream->posted < stream->other->checked + TARGETS;
}

static uint8_t *own_slot(const struct stream *stream, uint64_t request)
{
	return stream->area.bytes + slot_offset(stream, request % WINDOW);
}

void stream_post(struct stream *stream)
{
	struct plan plan = plan_of(stream, stream->own, stream->posted);
	uint8_t *slot = own_slot(stream, stream->posted);
	struct endpoint ep = { .qp = stream->qp,
			       .buffer = slot,
			       .mr = stream->area.mr,
			       .remote = stream->other->address };
	struct request request = { .id = stream->posted,
				   .opcode = plan.opcode,
				   .length = plan.length,
				   .remote_offset = plan.remote_offset,
				   .immediate = stream->posted,
				   .compare_add = 1 };

	if (plan.opcode == IBV_WR_RDMA_WRITE || is_message(&plan)) {
		memcpy(slot, plan.bytes, plan.length);
		if (plan.length <= INLINE_MOST && plan.length % 2)
			request.flags = IBV_SEND_INLINE;
	}
	stream->own->posted = ++stream->posted;
	assert_ok(post_request(&ep, &request));
}

static __attribute__((noreturn)) void fail_request(const struct stream *stream, uint64_t request,
						   const struct plan *plan, const char *what)
{
	fail_at(HERE, "connection %u, request %" PRIu64 " (opcode %d, %u bytes): %s",
		stream->connection->id, request, plan->opcode, plan->length, what);
}

void stream_succeeded(struct stream *stream)
{
	struct plan plan = plan_of(stream, stream->own, stream->completed);
	const uint8_t *slot = own_slot(stream, stream->completed);

	if (plan.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		plan.bytes = (const uint8_t *)&stream->added;
	if (stream->area.mr && memcmp(slot, plan.bytes, plan.length) != 0)
		fail_request(stream, stream->completed, &plan, "it left a wrong byte");
	stream->added += plan.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
	stream->own->succeeded = stream->completed + 1;
	shared->requests++;
	shared->bytes += plan.length;
}

static uint64_t counter(const struct stream *stream)
{
	return load_acquire((uint64_t *)(stream->area.bytes + slot_offset(stream, COUNTER)));
}

static bool has_landed(struct stream *stream, const struct plan *plan)
{
	if (plan->opcode == IBV_WR_RDMA_READ || !stream->area.mr)
		return true;
	if (plan->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		return counter(stream) >= ++stream->added_by_other;
	return !memcmp(stream->area.bytes + plan->remote_offset, plan->bytes, plan->length);
}

/* Returns the first unchecked request that is a message or has not landed, and its plan. */
static uint64_t pass_one_sided(struct stream *stream, struct plan *plan)
{
	for (uint64_t request = stream->own->checked;; request++) {
		*plan = plan_of(stream, stream->other, request);
		if (is_message(plan) || !has_landed(stream, plan))
			return request;
	}
}

void stream_received(struct stream *stream, const struct ibv_wc *wc, const uint8_t *message)
{
	struct plan plan;
	uint64_t request = pass_one_sided(stream, &plan);
	bool is_send = plan.opcode == IBV_WR_SEND_WITH_IMM;

	if (be32toh(wc->imm_data) != request || !is_message(&plan))
		fail_request(stream, request, &plan, "it is missing, and another message has come");
	if (wc->byte_len != plan.length ||
	    wc->opcode != (is_send ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM))
		fail_request(stream, request, &plan, "its completion is wrong");
	if (is_send ? memcmp(message, plan.bytes, plan.length) != 0 : !has_landed(stream, &plan))
		fail_request(stream, request, &plan, "it arrived with a wrong byte");
	stream->own->checked = request + 1;
}

uint64_t stream_count_arrivals(struct stream *stream)
{
	uint64_t most = stream->added_by_other;
	struct plan plan;

	for (uint64_t request = stream->own->checked; request < stream->other->posted; request++)
		most += plan_of(stream, stream->other, request).opcode ==
			IBV_WR_ATOMIC_FETCH_AND_ADD;
	if (stream->area.mr && counter(stream) > most)
		fail_at(HERE, "connection %u: an atomic took effect twice", stream->connection->id);
	return pass_one_sided(stream, &plan);
}
