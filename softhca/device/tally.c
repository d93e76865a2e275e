// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/device/tally.h"

#include <errno.h>

#include "softhca/debug/check.h"
#include "softhca/device/qp.h"
#include "softhca/device/responder-steps.h"
#include "softhca/device/wqe.h"

/* An addition whose arms have yet to be tested. */
struct addition {
	struct sync_context *sync; /* NULL if nothing was counted */
	uint64_t value;
};

static struct tally *tallies_of(struct peer *peer, const struct qp_context *qp)
{
	return peer->map.tables->tallies[qp - peer->map.tables->qps];
}

static const struct tally *find(struct peer *peer, const struct qp_context *qp,
				enum arbel_counted operation)
{
	return qp->counted & BIT(operation) ? &tallies_of(peer, qp)[operation] : NULL;
}

static struct addition add(struct peer *peer, const struct tally *tally, bool failed,
			   uint32_t length)
{
	struct sync_context *sync;

	if (!tally)
		return (struct addition){};
	sync = &peer->map.tables->syncs[(failed ? tally->errors : tally->successes) % MAX_SYNCS];
	/* Sequentially consistent with arming; see sync.h. */
	return (struct addition){ sync, __atomic_add_fetch(&sync->counter,
							   tally->of_bytes && !failed ? length : 1,
							   __ATOMIC_SEQ_CST) };
}

static void announce(struct peer *peer, struct addition addition)
{
	if (addition.sync && atomic_load(&addition.sync->armed))
		sync_announce(peer, addition.sync, addition.value);
}

static void count_user(uint32_t sync, int change)
{
	((struct object *)object_at(OBJECT_SYNC, sync))->users += change;
}

static int attach(struct qp_context *qp, uint32_t operations, struct tally tally)
{
	uint8_t state = atomic_load(&qp->state);

	if (state != QP_RESET && state != QP_INIT)
		return refuse(EINVAL, "QP %#x is past the INIT state", qp->number);
	if (operations & qp->counted)
		return refuse(EBUSY, "QP %#x has a counter of one of those operations", qp->number);
	qp->counted |= operations;
	for (; operations; operations &= operations - 1) {
		tallies_of(&self, qp)[__builtin_ctz(operations)] = tally;
		count_user(tally.successes, 1);
		count_user(tally.errors, 1);
	}
	return 0;
}

int tally_attach(struct qp *qp, uint32_t operations, struct sync *successes, struct sync *errors,
		 bool of_bytes)
{
	int error;

	if (operations >= BIT(ARBEL_COUNT_KINDS))
		return refuse(EOPNOTSUPP, "op_mask %#x has an unknown operation", operations);
	if (!operations)
		return refuse(EINVAL, "op_mask is 0");
	/* Its requests are carried out behind the SRQs, which may be other processes'. */
	if (qp->type == TRANSPORT_XRC_RECV)
		return refuse(EOPNOTSUPP, "an XRC target takes no completion counter");
	if (successes->mr || errors->mr)
		return EINVAL;
	if (!qp_hold(qp))
		return EBUSY;
	error = attach(qp->shared, operations,
		       (struct tally){ successes->object.index, errors->object.index, of_bytes });
	qp_release(qp);
	return error;
}

void tally_detach_all(struct qp_context *qp)
{
	for (; qp->counted; qp->counted &= qp->counted - 1) {
		const struct tally *tally = &tallies_of(&self, qp)[__builtin_ctz(qp->counted)];

		count_user(tally->successes, -1);
		count_user(tally->errors, -1);
	}
}

/* An outcome that is an error has no opcode. */
void tally_request(struct requester *requester, struct outcome outcome)
{
	uint8_t opcode = outcome.syndrome ? wqe_read_link(requester, requester->completed).opcode :
					    outcome.opcode;
	uint8_t flags = operation_of(opcode)->flags;
	enum arbel_counted operation = flags & OP_SEND	? ARBEL_COUNT_SEND :
				       flags & OP_WRITE ? ARBEL_COUNT_WRITE :
							  ARBEL_COUNT_READ;

	if (flags & (OP_OUTBOUND | OP_READ))
		announce(&self, add(&self, find(&self, requester->shared, operation),
				    outcome.syndrome, outcome.byte_count));
}

enum answer tally_respond(struct peer *peer, struct qp_context *qp, struct request request,
			  void *data)
{
	uint8_t flags = operation_of(request.opcode)->flags;
	enum arbel_counted operation =
		flags & OP_WRITE ? ARBEL_COUNT_REMOTE_WRITE : ARBEL_COUNT_REMOTE_READ;
	enum answer answer;
	bool failed, done;

	request.counted = true;
	answer = admit(peer, qp, &request) ?: carry_out_request(peer, qp, &request, data);
	failed = answer >= ANSWER_INVALID_REQUEST && answer <= ANSWER_OPERATION_ERROR;
	/* One with immediate data was counted with its receive. */
	done = answer == ANSWER_DONE && request_is_last(&request) && !(flags & OP_IMMEDIATE);
	if (flags & (OP_WRITE | OP_READ) && (done || failed))
		announce(peer, add(peer, find(peer, qp, operation), failed, request.length));
	return answer;
}

void tally_remote_read(struct qp_context *qp, bool failed, uint32_t length)
{
	announce(&self, add(&self, find(&self, qp, ARBEL_COUNT_REMOTE_READ), failed, length));
}

void tally_end_receive(struct peer *peer, struct qp_context *qp, struct arbel_cqe *entry,
		       const struct request *request)
{
	const struct tally *receives = find(peer, qp, ARBEL_COUNT_RECEIVE);
	const struct tally *writes = find(peer, qp, ARBEL_COUNT_REMOTE_WRITE);
	uint32_t length = request ? request->length : 0;
	struct addition first, second;

	/* A write with immediate is both, and counts once on a counter of both. */
	if (!request || request->opcode != ARBEL_OP_WRITE_IMM ||
	    (receives && writes && receives->successes == writes->successes))
		writes = NULL;
	first = add(peer, receives, !request, length);
	second = add(peer, writes, false, length);
	/* The arms wait until this has dropped the CQ's lock, which comes after theirs. */
	completion_end(peer, receive_cq(peer, qp), entry, receive_debt(peer, qp),
		       !request || request->solicited);
	announce(peer, first);
	announce(peer, second);
}
