// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/support/wait.h"

#include <inttypes.h>
#include <poll.h>
#include <unistd.h>

#include "tests/support/device.h"

#define FIRST_NAP_US 20
#define LONGEST_NAP_US 1000

struct patience patience_for(unsigned int ms)
{
	return (struct patience){ .deadline = monotonic_ns() + ms * NSEC_PER_MSEC,
				  .nap_us = FIRST_NAP_US };
}

bool keep_waiting(struct patience *patience)
{
	/* Read first, so that the caller looks once more after a long time off the CPU. */
	bool in_time = monotonic_ns() < patience->deadline;

	/* Not sched_yield(), which on a loaded machine gives away a whole time slice. */
	usleep(patience->nap_us);
	patience->nap_us = min_u64(patience->nap_us + patience->nap_us / 8, LONGEST_NAP_US);
	return in_time;
}

void sleep_ms(unsigned int ms)
{
	usleep(ms * 1000);
}

bool readable_within(int fd, unsigned int ms)
{
	struct pollfd request = { .fd = fd, .events = POLLIN };
	int ready = TEMP_FAILURE_RETRY(poll(&request, 1, (int)ms));

	assert_return_code(ready, errno);
	assert_false(request.revents & POLLNVAL);
	return ready;
}

static bool poll_one(struct site site, struct ibv_cq *cq, struct ibv_wc *wc)
{
	int count = ibv_poll_cq(cq, 1, wc);

	if (count < 0)
		fail_at(site, "ibv_poll_cq returned %d", count);
	return count;
}

struct ibv_wc next_wc_at(struct site site, struct ibv_cq *cq)
{
	struct patience patience = patience_for(PATIENCE_MS);
	struct ibv_wc wc;

	while (!poll_one(site, cq, &wc))
		if (!keep_waiting(&patience))
			fail_at(site, "no completion");
	return wc;
}

struct ibv_wc expect_wc_at(struct site site, struct ibv_cq *cq, uint64_t id,
			   enum ibv_wc_status status)
{
	struct ibv_wc wc = next_wc_at(site, cq);

	if (wc.wr_id != id || wc.status != status)
		fail_at(site, "expected request %" PRIu64 " (%s), got %" PRIu64 " (%s)", id,
			ibv_wc_status_str(status), wc.wr_id, ibv_wc_status_str(wc.status));
	return wc;
}

void expect_wcs_at(struct site site, struct ibv_cq *cq, uint64_t first, uint64_t count,
		   enum ibv_wc_status status)
{
	for (uint64_t id = first; id < first + count; id++)
		expect_wc_at(site, cq, id, status);
}

void expect_no_wc_at(struct site site, struct ibv_cq *cq)
{
	struct ibv_wc wc;

	sleep_ms(QUIET_MS);
	if (poll_one(site, cq, &wc))
		fail_at(site, "unexpected completion of request %" PRIu64 " (%s)", wc.wr_id,
			ibv_wc_status_str(wc.status));
}

struct ibv_async_event next_event_at(struct site site, struct ibv_context *context)
{
	struct ibv_async_event event;

	if (!readable_within(context->async_fd, PATIENCE_MS))
		fail_at(site, "no asynchronous event");
	assert_ok(ibv_get_async_event(context, &event));
	ibv_ack_async_event(&event);
	return event;
}

void expect_event_at(struct site site, struct ibv_context *context, const void *object,
		     enum ibv_event_type type)
{
	struct ibv_async_event event = next_event_at(site, context);

	/* The union's pointers all lie in one place. */
	if (event.event_type != type || event.element.qp != object)
		fail_at(site, "expected \"%s\" on %p, got \"%s\" on %p", ibv_event_type_str(type),
			object, ibv_event_type_str(event.event_type), (void *)event.element.qp);
}

void expect_port_event_at(struct site site, struct ibv_context *context, enum ibv_event_type type)
{
	struct ibv_async_event event = next_event_at(site, context);

	if (event.event_type != type)
		fail_at(site, "expected '%s', got '%s'", ibv_event_type_str(type),
			ibv_event_type_str(event.event_type));
	if (type != IBV_EVENT_DEVICE_FATAL && event.element.port_num != PORT)
		fail_at(site, "the event is for port %d", event.element.port_num);
}

void expect_no_event_at(struct site site, struct ibv_context *context)
{
	if (readable_within(context->async_fd, QUIET_MS))
		fail_at(site, "unexpected event \"%s\"",
			ibv_event_type_str(next_event_at(site, context).event_type));
}

void expect_cq_event_at(struct site site, struct ibv_cq *cq)
{
	struct ibv_cq *fired;
	void *cq_context;

	if (!readable_within(cq->channel->fd, PATIENCE_MS))
		fail_at(site, "no completion event");
	assert_ok(ibv_get_cq_event(cq->channel, &fired, &cq_context));
	ibv_ack_cq_events(fired, 1);
	if (fired != cq || cq_context != cq->cq_context)
		fail_at(site, "the completion event is another CQ's");
}
