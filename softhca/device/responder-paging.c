/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The responder's steps for on-demand memory, which only the kernel may touch unawares. */
#include "softhca/device/responder-steps.h"
#include "softhca/memory/fault.h"
#include "softhca/memory/paging.h"

static enum answer page_in(struct peer *peer, struct qp_context *qp, const struct target *target,
			   enum arbel_fault_access kind)
{
	return fault_unless_present(peer, qp, SIDE_RESPONDER,
				    (struct page_access){ target->region, target->address,
							  target->length, target->ahead, kind });
}

enum answer responder_page_transfer(struct peer *peer, struct qp_context *qp, struct target target,
				    void *data, bool data_on_demand, enum copy_direction direction,
				    enum fault if_unmapped)
{
	enum arbel_fault_access kind =
		direction == FROM_PEER ? ARBEL_FAULT_REMOTE_READ : ARBEL_FAULT_REMOTE_WRITE;
	enum answer answer = ANSWER_DONE;

	if (if_unmapped == FAULT_RECEIVE_KEY)
		kind = ARBEL_FAULT_LOCAL_WRITE;
	if (target.region->flags & REGION_ON_DEMAND)
		answer = page_in(peer, qp, &target, kind);
	if (answer == ANSWER_DONE) {
		answer = reach_in_parts(peer, target.region, target.address, data, target.length,
					direction, data_on_demand);
		/* The kernel does not say which end it was. */
		if (answer == ANSWER_ACCESS_ERROR && data_on_demand &&
		    (reach_pointer(peer, target.region, target.address, target.length) ||
		     !paging_probe((uintptr_t)data, target.length, direction == FROM_PEER)))
			return ANSWER_LOCAL_FAULT;
	}
	return answer == ANSWER_ACCESS_ERROR ? responder_fail(peer, qp, if_unmapped) : answer;
}

/* No system call does a 64-bit atomic, so the owner makes sure of the page and does it itself. */
enum answer responder_page_word(struct peer *peer, struct qp_context *qp, struct request request,
				struct target target, void *data)
{
	bool is_atomic = operation_of(request.opcode)->flags & OP_ATOMIC;
	enum answer answer =
		peer == &self ? page_in(peer, qp, &target,
					is_atomic ? ARBEL_FAULT_ATOMIC : ARBEL_FAULT_REMOTE_WRITE) :
				ANSWER_OWNER;

	if (answer == ANSWER_DONE) {
		if (!paging_pin_mappings())
			return ANSWER_BUSY;
		answer = paging_probe(target.address, target.length, true) ?
				 change_word(peer, NULL, &request, u64_to_ptr(target.address),
					     data) :
				 ANSWER_ACCESS_ERROR;
		paging_unpin_mappings();
	}
	return answer == ANSWER_ACCESS_ERROR ? responder_fail(peer, qp, FAULT_ACCESS) : answer;
}
