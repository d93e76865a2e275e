/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Bounded waits, which give up the CPU: the process being waited for may need it. */
#ifndef TESTS_SUPPORT_WAIT_H
#define TESTS_SUPPORT_WAIT_H

#include <infiniband/verbs.h>
#include <stdbool.h>

#include "tests/support/test.h"

#define PATIENCE_MS 10000 /* for what must happen, however loaded the machine */
#define QUIET_MS 10 /* for what must not */

struct patience {
	uint64_t deadline;
	unsigned int nap_us; /* grows, so that a long wait costs little */
};

struct patience patience_for(unsigned int ms);

/* Naps once. False when the time is up. */
bool keep_waiting(struct patience *patience);

#define wait_until(condition)                                                \
	do {                                                                 \
		struct patience patience_ = patience_for(PATIENCE_MS);       \
		while (!(condition))                                         \
			if (!keep_waiting(&patience_))                       \
				fail_at(HERE, "never true: %s", #condition); \
	} while (0)

void sleep_ms(unsigned int ms);
bool readable_within(int fd, unsigned int ms);

/* The next completion, whatever it is. */
#define next_wc(cq) next_wc_at(HERE, cq)
struct ibv_wc next_wc_at(struct site site, struct ibv_cq *cq);

/* The next completion, which must have this wr_id and status. */
#define expect_wc(cq, id, status) expect_wc_at(HERE, cq, id, status)
struct ibv_wc expect_wc_at(struct site site, struct ibv_cq *cq, uint64_t id,
			   enum ibv_wc_status status);

/* The next `count` completions, whose wr_ids must count up from `first`. */
#define expect_wcs(cq, first, count, status) expect_wcs_at(HERE, cq, first, count, status)
void expect_wcs_at(struct site site, struct ibv_cq *cq, uint64_t first, uint64_t count,
		   enum ibv_wc_status status);

#define expect_no_wc(cq) expect_no_wc_at(HERE, cq)
void expect_no_wc_at(struct site site, struct ibv_cq *cq);

/* The next asynchronous event, acknowledged. */
#define next_event(context) next_event_at(HERE, context)
struct ibv_async_event next_event_at(struct site site, struct ibv_context *context);

/* The next asynchronous event must be of this type and concern this QP, CQ or SRQ. */
#define expect_event(object, type) expect_event_at(HERE, (object)->context, object, type)
void expect_event_at(struct site site, struct ibv_context *context, const void *object,
		     enum ibv_event_type type);

/* The next asynchronous event must be of this type and, unless it is the device's, concern PORT. */
#define expect_port_event(context, type) expect_port_event_at(HERE, context, type)
void expect_port_event_at(struct site site, struct ibv_context *context, enum ibv_event_type type);

#define expect_no_event(context) expect_no_event_at(HERE, context)
void expect_no_event_at(struct site site, struct ibv_context *context);

/* The next event on the CQ's channel must be for this CQ. It is acknowledged. */
#define expect_cq_event(cq) expect_cq_event_at(HERE, cq)
void expect_cq_event_at(struct site site, struct ibv_cq *cq);

#define expect_no_cq_event(channel) assert_false(readable_within((channel)->fd, QUIET_MS))

#endif
