// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/random/chaos/worker.h"

#include <poll.h>

#include "tests/random/chaos/link.h"
#include "tests/support/chance.h"
#include "tests/support/process.h"

#define CQ_SIZE (RANKS * (WINDOW + RECEIVES))
#define NAP (300 * NSEC_PER_USEC)

struct worker {
	int rank;
	struct home home;
	struct link links[RANKS];
	bool sleeps; /* it polls an armed CQ only when the event has come */
	bool armed;
	bool event_due; /* the CQ was armed and empty, so the next completion owes an event */
};

struct belongings {
	size_t descriptors, mappings;
};

static void open_home(struct worker *worker)
{
	struct ibv_srq_init_attr init = { .attr = { RECEIVES, 1, 0 } };
	struct home *home = &worker->home;
	bool is_first = worker->rank == FIRST_RANK;
	struct ibv_comp_channel *channel = NULL;

	/* Pages are adopted by other means when a program has threads. */
	if (one_in(4))
		start_idle_thread();
	home->pd = open_pd();
	if (is_first || !one_in(4))
		channel = own(ibv_create_comp_channel(home->pd->context));
	worker->sleeps = channel && one_in(2);
	home->cq = own(ibv_create_cq(home->pd->context, CQ_SIZE, NULL, channel, 0));
	if (is_first || one_in(2)) {
		home->shared.srq = own(ibv_create_srq(home->pd, &init));
		inbox_open(&home->shared, home->pd, LONGEST_MESSAGE);
	}
}

/* Returns whether any link is open. */
static bool tend_links(struct worker *worker)
{
	bool any = false;

	for (int other = 0; other < RANKS; other++) {
		struct link *link = &worker->links[other];
		uint32_t wanted = shared->wanted[worker->rank][other];

		if (link->id)
			link_advance(link, link->id == wanted);
		if (!link->id && wanted)
			link_open(link, &worker->home, wanted, worker->rank > other);
		any |= link->id != 0;
	}
	return any;
}

static struct link *link_of(struct worker *worker, uint32_t qpn)
{
	for (struct link *link = worker->links; link < worker->links + RANKS; link++)
		if (link->id && link->stream.qp->qp_num == qpn)
			return link;
	fail_at(HERE, "a completion names QP %#x, which is not ours", qpn);
}

static void take_cq_event(struct worker *worker)
{
	expect_cq_event(worker->home.cq);
	worker->armed = worker->event_due = false;
}

static bool is_anyone_stopped(void)
{
	for (int rank = 0; rank < RANKS; rank++)
		if (job->ranks[rank].stopped_since)
			return true;
	return false;
}

/* A worker that is stopped may owe the event for its own message, until another completes. */
static void claim_cq_event(struct worker *worker)
{
	int fd = worker->home.cq->channel->fd;

	wait_until(readable_within(fd, 0) || is_anyone_stopped());
	if (readable_within(fd, 0))
		take_cq_event(worker);
}

/* A link that closes must see the CQ empty, for which no event comes. */
static bool is_asleep(const struct worker *worker)
{
	for (const struct link *link = worker->links; link < worker->links + RANKS; link++)
		if (link->id && link->stream.own->phase == PHASE_CLOSING)
			return false;
	return worker->sleeps && worker->event_due;
}

/* Returns whether anything had completed. */
static bool poll_cq(struct worker *worker)
{
	struct ibv_wc wcs[CQ_SIZE];
	int count = ibv_poll_cq(worker->home.cq, ARRAY_SIZE(wcs), wcs);

	assert_in_range(count, 0, ARRAY_SIZE(wcs));
	for (int i = 0; i < count; i++)
		link_complete(link_of(worker, wcs[i].qp_num), &wcs[i]);
	if (count && worker->event_due)
		claim_cq_event(worker);
	if (count)
		return true;
	worker->event_due = worker->armed;
	for (struct link *link = worker->links; link < worker->links + RANKS; link++)
		if (link->id)
			link_note_empty_cq(link);
	return false;
}

static void take_async_event(struct ibv_context *context)
{
	struct ibv_async_event event = next_event(context);

	if (event.event_type == IBV_EVENT_CQ_ERR || event.event_type == IBV_EVENT_SRQ_ERR)
		fail_at(HERE, "event \"%s\"", ibv_event_type_str(event.event_type));
	link_take_event(event.element.qp->qp_context, event.event_type);
}

/* A change to the shared state wakes nobody, so the wait is short. */
static void await_events(struct worker *worker, long ns)
{
	struct ibv_cq *cq = worker->home.cq;
	struct pollfd fds[] = { { cq->context->async_fd, POLLIN, 0 },
				{ cq->channel ? cq->channel->fd : -1, POLLIN, 0 } };

	if (ns && cq->channel && !worker->armed) {
		assert_ok(ibv_req_notify_cq(cq, false));
		worker->armed = true;
		return;
	}
	assert_return_code(ppoll(fds, ARRAY_SIZE(fds), &(struct timespec){ 0, ns }, NULL), errno);
	if (fds[0].revents)
		take_async_event(cq->context);
	if (fds[1].revents)
		take_cq_event(worker);
}

/* Verbs that disturb what peers are using, and must not harm it. */
static void fidget(struct worker *worker)
{
	const struct link *link = &worker->links[pick(RANKS)];
	const struct area *area = &link->stream.area;

	if (one_in(2)) {
		assert_ok(ibv_resize_cq(worker->home.cq, CQ_SIZE << pick(3)));
	} else if (link->id && area->mr) {
		size_t start = pick(area->size);
		struct ibv_mr *mr = ibv_reg_mr(worker->home.pd, area->bytes + start,
					       1 + pick(area->size - start), ACCESS_ALL);

		assert_non_null(mr);
		assert_ok(ibv_dereg_mr(mr));
	}
}

/* Every receive of the SRQ comes round, so none has been lost with a sender. */
static void count_receives(struct home *home)
{
	struct endpoint *sender = endpoint_open(OPTIONS(.pd = home->pd, .size = PAGE));
	struct endpoint *receiver =
		endpoint_open(OPTIONS(.pd = home->pd, .size = PAGE, .srq = home->shared.srq));

	endpoint_aim(sender, &receiver->local);
	endpoint_aim(receiver, &sender->local);
	endpoint_connect(sender);
	endpoint_connect(receiver);
	for (int i = 0; i < RECEIVES; i++) {
		complete(sender, IBV_WR_SEND);
		inbox_take(&home->shared, next_wc(receiver->cq).wr_id & ~RECEIVE_ID);
	}
}

static struct belongings count_belongings(void)
{
	return (struct belongings){ count_descriptors(), count_mappings("-s ") };
}

static void expect_no_more_than(struct belongings before)
{
	wait_until(count_belongings().descriptors <= before.descriptors);
	wait_until(count_belongings().mappings <= before.mappings);
}

void worker_run(int rank)
{
	static struct worker worker;
	struct belongings at_first = { 0 };

	worker.rank = rank;
	open_home(&worker);
	if (rank == FIRST_RANK)
		at_first = count_belongings();
	job->ranks[rank].ready = true;
	while (tend_links(&worker) || !job->ranks[rank].retire) {
		if (is_asleep(&worker) || !poll_cq(&worker))
			await_events(&worker, NAP);
		else if (one_in(8))
			await_events(&worker, 0);
		if (one_in(64))
			fidget(&worker);
	}
	for (int other = 0; other < RANKS; other++)
		for (size_t i = 0; i < ARRAY_SIZE(worker.links[other].revoked); i++)
			area_close(&worker.links[other].revoked[i]);
	if (rank == FIRST_RANK)
		expect_no_more_than(at_first);
	if (worker.home.shared.srq)
		count_receives(&worker.home);
	area_close(&worker.home.shared.area);
}
