/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#include "softhca/debug/straggler.h"

#include <stdlib.h>
#include <string.h>

#include "softhca/base/config.h"
#include "softhca/base/timer.h"
#include "softhca/port/counters.h"
#include "softhca/transport/forward.h"
#include "softhca/transport/responder.h"

#define MAX_STRAGGLERS 4096
#define RETRY_GAP NSEC_PER_MSEC
#define MAX_TRIES 1000

struct straggler {
	STAILQ_ENTRY(straggler) link;
	uint64_t due;
	uint32_t devices;
	unsigned int tries;
	struct request request;
	char data[];
};

static void deliver_on_time(struct timer *timer);

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static STAILQ_HEAD(, straggler) stragglers = STAILQ_HEAD_INITIALIZER(stragglers);
static unsigned int count;
static struct timer delivery = { .expired = deliver_on_time };

bool straggler_hold(const struct request *request, const void *data, uint32_t devices,
		    uint64_t lateness)
{
	uint64_t due = monotonic_ns() + lateness;
	struct straggler *straggler;

	pthread_mutex_lock(&mutex);
	straggler = count < MAX_STRAGGLERS ? malloc(sizeof(*straggler) + request->span) : NULL;
	if (straggler) {
		*straggler =
			(struct straggler){ .due = due, .devices = devices, .request = *request };
		memcpy(straggler->data, data, request->span);
		STAILQ_INSERT_TAIL(&stragglers, straggler, link);
		count++;
	}
	pthread_mutex_unlock(&mutex);
	if (straggler)
		timer_start(&delivery, due);
	return straggler;
}

/* Nobody waits to hear what became of a datagram that went to the peer's agent. */
static enum answer offer(struct peer *peer, struct qp_context *qp, struct straggler *straggler)
{
	enum answer answer = ANSWER_OWNER;
	struct waiter waiter = {};

	if (!(straggler->devices & BIT(qp->device % CONFIG_MAX_DEVICES)))
		return ANSWER_SILENCE;
	if (peer->way != MEMORY_AGENT)
		answer = respond(peer, qp, &straggler->request, straggler->data);
	if (answer == ANSWER_OWNER) {
		answer = forward_fragment(peer, &waiter, &straggler->request, straggler->data);
		forward_cancel(peer, &waiter);
	}
	if (answer == ANSWER_DONE || answer == ANSWER_LATER)
		counters_received(qp->device, straggler->request.length - GRH_SIZE, 1);
	return answer;
}

/* False if it should be tried again. */
static bool deliver(struct straggler *straggler)
{
	uint32_t index,
		member = fabric_find_number(NUMBERS_QP, straggler->request.dest_qpn, &index);
	struct peer *peer = member && index < MAX_QPS ? peer_get(member) : NULL;
	enum answer answer = ANSWER_BUSY;

	if (!peer)
		return true;
	if (peer_is_ready(peer))
		answer = offer(peer, &peer->map.tables->qps[index], straggler);
	peer_put(peer);
	return (answer != ANSWER_BUSY && answer != ANSWER_FAULTED && answer != ANSWER_QUEUED) ||
	       ++straggler->tries == MAX_TRIES;
}

static struct straggler *next_after(struct straggler *done)
{
	struct straggler *next;

	pthread_mutex_lock(&mutex);
	if (done) {
		STAILQ_REMOVE_HEAD(&stragglers, link);
		count--;
	}
	next = STAILQ_FIRST(&stragglers);
	pthread_mutex_unlock(&mutex);
	free(done);
	return next;
}

static void deliver_on_time(struct timer *timer)
{
	struct straggler *straggler = next_after(NULL);
	uint64_t now = monotonic_ns();

	while (straggler && straggler->due <= now && deliver(straggler))
		straggler = next_after(straggler);
	if (straggler)
		timer_start(timer, straggler->due > now ? straggler->due : now + RETRY_GAP);
}

void stragglers_forget(void)
{
	pthread_mutex_init(&mutex, NULL);
	for (struct straggler *straggler = next_after(NULL); straggler;)
		straggler = next_after(straggler);
	delivery = (struct timer){ .expired = deliver_on_time };
}
