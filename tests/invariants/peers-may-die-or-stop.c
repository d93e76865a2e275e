// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Invariant 6. The parent survives whatever happens to a victim, and so does a bystander. */
#include <signal.h>
#include <sys/wait.h>

#include "tests/support/chance.h"
#include "tests/support/process.h"
#include "tests/support/traffic.h"

#define VICTIMS 25
#define STOPS 100
#define LONGEST_DELAY_US 1500

enum {
	BYSTANDER,
	VICTIM
};

#define turn_until(hub, condition) wait_until((hub_turn(hub), (condition)))

static bool has_died(const struct peer *child)
{
	siginfo_t info = { 0 };

	assert_ok(waitid(P_PID, child->pid, &info, WEXITED | WNOHANG | WNOWAIT));
	return info.si_pid;
}

/* No napping between turns: the signal should find both processes in the library. */
static void turn_until_signalled(struct hub *hub, struct flow *victim, int signal)
{
	signal_after(victim->ep->peer, signal, pick(LONGEST_DELAY_US));
	while (!signal_was_sent()) {
		assert_false(victim->failed);
		hub_turn(hub);
	}
}

static bool is_drained(struct flow *victim)
{
	if (victim->doomed_from == UINT64_MAX && has_died(victim->ep->peer))
		victim->doomed_from = victim->posted;
	return victim->failed && victim->completed == victim->posted;
}

static void kill_in_traffic(struct hub *hub, struct flow *victim)
{
	victim->may_fail = true;
	turn_until_signalled(hub, victim, SIGKILL);
	turn_until(hub, is_drained(victim));
	peer_kill(victim->ep->peer);
	/* After this event the QP holds none of the SRQ's receives. */
	expect_event(victim->ep->qp, IBV_EVENT_QP_LAST_WQE_REACHED);
	hub_poll(hub);
	flow_close(victim);
}

/* Every shared receive comes round again, so none has been lost with a victim. */
static void expect_progress(struct hub *hub, struct flow *flow)
{
	uint64_t completed = flow->completed, received = flow->received;

	memset(hub->arrivals, 0, sizeof(hub->arrivals));
	for (int slot = 0; slot < HUB_RECEIVES; slot++)
		turn_until(hub, hub->arrivals[slot]);
	turn_until(hub, flow->completed > completed && flow->received > received);
}

TEST(killed_peer_fails_only_its_own_qp)
{
	struct hub *hub = hub_open();
	struct flow *bystander;

	chance_seed(1);
	bystander = hub_add_child(hub, BYSTANDER);
	for (int round = 0; round < VICTIMS; round++) {
		struct flow *victim = hub_add_child(hub, VICTIM);

		/* Some die while the processes are still getting to know each other. */
		if (!one_in(4))
			expect_progress(hub, victim);
		if (one_in(3)) {
			turn_until(hub, victim->received);
			usleep(pick(LONGEST_DELAY_US / 10));
			peer_stop(victim->ep->peer);
		}
		kill_in_traffic(hub, victim);
		expect_progress(hub, bystander);
	}
	peer_kill(bystander->ep->peer);
}

TEST(briefly_stopped_peer_causes_no_error)
{
	struct hub *hub = hub_open();
	struct flow *bystander, *victim;

	chance_seed(2);
	bystander = hub_add_child(hub, BYSTANDER);
	victim = hub_add_child(hub, VICTIM);
	for (int round = 0; round < STOPS; round++) {
		expect_progress(hub, victim);
		usleep(pick(LONGEST_DELAY_US / 10));
		peer_stop(victim->ep->peer);
		turn_until_signalled(hub, victim, SIGCONT);
	}
	expect_progress(hub, victim);
	expect_progress(hub, bystander);
	peer_kill(victim->ep->peer);
	peer_kill(bystander->ep->peer);
}

TEST(stopped_peer_holds_up_no_bystander)
{
	struct flow *bystander, *victim;
	struct hub *hub;

	if (!peers_can_be_cut_off())
		skip();
	hub = hub_open();
	chance_seed(3);
	bystander = hub_add_child(hub, BYSTANDER);
	victim = hub_add_child(hub, VICTIM);
	victim->may_fail = true;
	for (int round = 0; round < STOPS && !victim->failed; round++) {
		uint64_t completed, received;

		turn_until_signalled(hub, victim, SIGSTOP);
		peer_stop(victim->ep->peer);
		completed = bystander->completed;
		received = bystander->received;
		turn_until(hub, bystander->completed > completed + 2 * HUB_RECEIVES &&
					bystander->received > received + HUB_RECEIVES);
		peer_continue(victim->ep->peer);
	}
	peer_kill(victim->ep->peer);
	peer_kill(bystander->ep->peer);
}

TEST(requests_to_a_stopped_peer_end_in_time)
{
	uint64_t enough = monotonic_ns() + NSEC_PER_SEC / 2;

	if (!peers_can_be_cut_off())
		skip();
	chance_seed(4);
	for (int round = 0; round < VICTIMS && monotonic_ns() < enough; round++) {
		struct hub *hub = hub_open();
		struct flow *victim = hub_add_child(hub, VICTIM);
		struct peer *child = victim->ep->peer;

		/* A stopped program posts no receives, and RNR retries would rightly never end. */
		victim->one_sided = true;
		expect_progress(hub, victim);
		usleep(pick(LONGEST_DELAY_US / 10));
		peer_stop(child);
		victim->may_fail = true;
		hub_post(hub);
		wait_until((hub_poll(hub), victim->completed == victim->posted));
		flow_close(victim);
		peer_kill(child);
	}
}
