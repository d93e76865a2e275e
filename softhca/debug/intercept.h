/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Under --check or --fault, each request is intercepted before its first byte is sent.
 *
 * --check holds it until the program polls an empty CQ, or for a millisecond. A
 * card is at least that late, so a buffer that has changed since the post was reused too soon.
 */
#ifndef SOFTHCA_DEBUG_INTERCEPT_H
#define SOFTHCA_DEBUG_INTERCEPT_H

#include "softhca/transport/requester.h"

/* Takes note of the WQEs that have been posted since the last call. */
void intercept_note_posts(struct requester *requester);
enum intercept_verdict intercept_pass(struct requester *requester);

/* True if a datagram is not to be delivered now: it is lost, or will come late. */
bool intercept_takes_datagram(struct requester *requester, const struct request *request,
			      const void *data);

#endif
