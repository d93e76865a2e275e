// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The processes of host 2 share its port. Whichever is killed or stopped, the others go on. */
#include <netinet/in.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/support/harness.h"
#include "util/rseq.h"

#define MEMBERS 3
#define ROUNDS 40
#define LENGTH (9 * KIB)

static const struct victim {
	const char *name;
	int index; /* in the order in which they opened the device */
} victims[MEMBERS] = { { "first", 0 }, { "second", 1 }, { "last", 2 } };

static struct peer *members[MEMBERS + 1]; /* the extra one comes late */
static struct endpoint *ends[MEMBERS + 1];

static bool stops_once_bound;

/* The device's call comes here. */
int bind(int fd, __CONST_SOCKADDR_ARG addr, socklen_t len)
{
	int result = (int)syscall(SYS_bind, fd, addr.__sockaddr__, len);

	if (stops_once_bound && addr.__sockaddr__->sa_family == AF_INET6)
		raise(SIGSTOP);
	return result;
}

/* Each opens the device when it is told to, and then leaves everything to its agent. */
static bool fork_members(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(members); i++) {
		members[i] = peer_fork();
		if (in_child()) {
			peer_sync(members[i]);
			endpoint_to(members[i], NULL);
			return false;
		}
	}
	return true;
}

static void admit(int index)
{
	peer_sync(members[index]);
	ends[index] = endpoint_open(NULL);
	endpoint_meet(ends[index], members[index]);
	/* Two seconds: a loaded machine must not look like a death. */
	ends[index]->attr.timeout = 16;
	endpoint_connect(ends[index]);
}

static bool set_up(void)
{
	if (!fork_members())
		return false;
	for (int i = 0; i < MEMBERS; i++)
		admit(i);
	return true;
}

static void post_round(struct endpoint *ep, uint32_t seed)
{
	fill_pattern(ep->buffer, LENGTH, seed);
	post(ep, IBV_WR_RDMA_WRITE, .id = 0, .length = LENGTH);
	post(ep, IBV_WR_RDMA_READ, .id = 1, .offset = LENGTH, .length = LENGTH);
}

static void check_round(struct endpoint *ep, uint32_t seed)
{
	expect_wcs(ep->cq, 0, 2, IBV_WC_SUCCESS);
	assert_pattern(ep->buffer + LENGTH, LENGTH, seed);
}

/* `blow`, if any, falls on the spared one's process while the others' requests are in flight. */
static void exercise_all_but(int spared, void (*blow)(struct peer *child))
{
	for (uint32_t round = 0; round < ROUNDS; round++) {
		for (int i = 0; i <= MEMBERS; i++)
			if (i != spared && ends[i])
				post_round(ends[i], round + i);
		if (blow && round == ROUNDS / 2)
			blow(members[spared]);
		for (int i = 0; i <= MEMBERS; i++)
			if (i != spared && ends[i])
				check_round(ends[i], round + i);
	}
}

TEST_EACH(others_outlive_one_that_is_killed, victims)
{
	if (!set_up())
		return;
	exercise_all_but(row->index, peer_kill);
	admit(MEMBERS);
	exercise_all_but(row->index, NULL);
}

TEST_EACH(others_outlive_one_that_exits, victims)
{
	if (!set_up())
		return;
	exercise_all_but(row->index, peer_join);
	admit(MEMBERS);
	exercise_all_but(row->index, NULL);
}

TEST_EACH(others_do_not_wait_for_one_that_is_stopped, victims)
{
	if (!set_up())
		return;
	exercise_all_but(row->index, peer_stop);
	admit(MEMBERS);
	post_round(ends[row->index], 1);
	exercise_all_but(row->index, NULL);
	expect_no_wc(ends[row->index]->cq);
	peer_continue(members[row->index]);
	check_round(ends[row->index], 1);
}

/* The kernel moves the last socket into the dead one's place, and its owner cannot react. */
TEST(one_is_stopped_and_then_another_dies)
{
	if (!set_up())
		return;
	peer_stop(members[2]);
	ends[2] = NULL;
	exercise_all_but(0, peer_kill);
	admit(MEMBERS);
	exercise_all_but(0, NULL);
}

TEST(new_member_takes_the_port_from_the_dead_and_not_their_connections)
{
	struct endpoint *old;

	if (!set_up())
		return;
	old = ends[0];
	for (int i = 0; i < MEMBERS; i++) {
		peer_kill(members[i]);
		ends[i] = NULL;
	}
	admit(MEMBERS);
	post_round(old, 1);
	exercise_all_but(0, NULL);
	assert_int_equal(next_wc(old->cq).status, IBV_WC_RETRY_EXC_ERR);
}

/* Its socket is in the group, but the others have not been told. */
TEST(new_member_follows_one_that_is_stopped_as_it_joins)
{
	struct peer *joiner;

	if (!rseq_cs_find())
		skip();
	joiner = peer_fork();
	if (in_child()) {
		peer_sync(joiner);
		stops_once_bound = true;
		open_device();
		return;
	}
	if (!set_up())
		return;
	peer_sync(joiner);
	assert_int_equal(waitpid(joiner->pid, NULL, WUNTRACED), joiner->pid);
	admit(MEMBERS);
	exercise_all_but(-1, NULL);
}
