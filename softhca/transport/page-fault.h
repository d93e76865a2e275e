/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Page faults. Whoever meets an absent page leaves a record in the QP, one for each
 * of its sides, and offers its fragment again later. The owner's agent resolves the
 * fault, or reports it to the EQ that has subscribed and leaves it for the program to
 * answer. A side has one fault at a time, so its requests stay in order.
 */
#ifndef SOFTHCA_TRANSPORT_PAGE_FAULT_H
#define SOFTHCA_TRANSPORT_PAGE_FAULT_H

#include "softhca/base/object.h"
#include "softhca/fabric/peer.h"

struct qp;

/* A checked range of a region that may be guarded. */
struct page_access {
	const struct region *region;
	uint64_t address;
	uint32_t length; /* now */
	uint32_t ahead; /* by the end of the request */
	enum arbel_fault_access kind;
};

/* Under that side's lock. RESP_DONE if it is all present, FAULTED or BUSY if not yet, else
 * ACCESS_ERROR. */
enum resp_status fault_unless_present(struct peer *peer, struct qp_context *qp, enum qp_side side,
				      struct page_access access);

/* The rest are under the device lock. False if it must be tried again. */
bool faults_serve(struct qp *qp);
void faults_cancel(struct qp_context *qp);

/* The program's answer; a length of 0 fails the request. Returns 0 or an errno. */
int fault_answer(const struct context *context, uint32_t qpn, uint32_t ticket, uint32_t length);

extern struct arbel_query_paging_resp fault_counts;

#endif
