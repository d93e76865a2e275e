// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* XRC among three processes, which share a domain through a file. */
#include <signal.h>

#include "tests/support/paging.h"
#include "tests/support/xrc.h"

#define SIZE (3 * MIB)

/* The parent sends. Each child has an inbox, and the first one creates the target. */
struct team {
	struct peer *children[2], *parent;
	int index; /* of this child */
	struct inbox *inbox;
	struct ibv_qp *target; /* this child's handle, if it has one */
	uint32_t target_qpn;

	struct endpoint *sender;
	struct inbox_address addresses[2];
};

/* No process goes on before all have come. */
static void team_sync(struct team *team)
{
	for (int turn = 0; turn < 2; turn++) {
		if (in_child())
			peer_sync(team->parent);
		for (int i = 0; in_parent() && i < 2; i++)
			if (team->children[i]->pid)
				peer_sync(team->children[i]);
	}
}

static bool is_child(const struct team *team, int index)
{
	return in_child() && team->index == index;
}

static void join_as_child(struct team *team, int fd)
{
	team->inbox = inbox_open(fd, SIZE);
	peer_send(team->parent, &team->inbox->address, sizeof(team->inbox->address));
	if (team->index == 0) {
		team->target = own(try_target(team->inbox->xrcd));
		xrc_connect(team->target, peer_swap(team->parent, team->target->qp_num));
	}
	team->target_qpn = peer_swap(team->parent, 0);
}

static struct team *team_start(void)
{
	struct team *team = own_zeroed(sizeof(*team));
	int fd = domain_file();

	team->parent = fork_children(team->children, 2);
	if (in_child()) {
		team->index = team->children[1] != NULL;
		join_as_child(team, fd);
		return team;
	}
	team->sender = sender_open(SIZE);
	for (int i = 0; i < 2; i++)
		peer_receive(team->children[i], &team->addresses[i], sizeof(team->addresses[i]));
	team->target_qpn = peer_swap(team->children[0], team->sender->qp->qp_num);
	xrc_connect(team->sender->qp, team->target_qpn);
	for (int i = 0; i < 2; i++)
		peer_swap(team->children[i], team->target_qpn);
	return team;
}

static void second_child_opens_target(struct team *team)
{
	if (is_child(team, 1))
		team->target = own(try_opening(team->inbox->xrcd, team->target_qpn));
	team_sync(team);
}

/* All call it. The parent sends to one child, with this outcome. */
static void send_to(struct team *team, int index, enum ibv_wc_status status)
{
	team_sync(team);
	if (is_child(team, index))
		inbox_post(team->inbox, 0, 0, PAGE);
	if (in_parent()) {
		xrc_post(team->sender, team->addresses[index], IBV_WR_SEND, .length = 100);
		expect_wc(team->sender->cq, 0, status);
	}
	team_sync(team);
	if (is_child(team, index) && status == IBV_WC_SUCCESS)
		expect_wc(team->inbox->ep->cq, 0, IBV_WC_SUCCESS);
	else if (is_child(team, index))
		expect_no_wc(team->inbox->ep->cq);
}

/* All call it. */
static void kill_child(struct team *team, int index)
{
	team_sync(team);
	if (is_child(team, index))
		pause();
	if (in_parent())
		peer_kill(team->children[index]);
}

static void check_receive(const struct team *team, const struct operation *operation, uint64_t id,
			  uint32_t length)
{
	struct ibv_wc wc = expect_wc(team->inbox->ep->cq, id, IBV_WC_SUCCESS);

	assert_int_equal(wc.byte_len, length);
	assert_int_equal(wc.qp_num, team->target_qpn);
	assert_int_equal(wc.opcode, operation->completion == IBV_WC_SEND ?
					    IBV_WC_RECV :
					    IBV_WC_RECV_RDMA_WITH_IMM);
	assert_int_equal(wc.wc_flags, operation->has_immediate ? IBV_WC_WITH_IMM : 0);
	if (operation->has_immediate)
		assert_int_equal(be32toh(wc.imm_data), id);
}

TEST_EACH(one_connection_reaches_each_process_of_the_domain, operations)
{
	static const uint32_t lengths[] = { 0, 30, 400, 9000, 2 * MIB + 1, 30, 2 * MIB + 1, 400 };
	struct team *team = team_start();
	struct endpoint *ep = in_parent() ? team->sender : team->inbox->ep;

	for (uint32_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		bool is_named = is_child(team, i % 3 > 0);

		if (row->opcode == IBV_WR_RDMA_READ ? is_named : in_parent())
			fill_pattern(ep->buffer, lengths[i], i);
		if (is_named && row->takes_receive)
			inbox_post(team->inbox, i, 0, SIZE);
		team_sync(team);
		if (in_parent()) {
			xrc_post(ep, team->addresses[i % 3 > 0], row->opcode, .length = lengths[i],
				 .immediate = i);
			assert_int_equal(expect_wc(ep->cq, 0, IBV_WC_SUCCESS).opcode,
					 row->completion);
		}
		team_sync(team);
		if (is_named && row->takes_receive)
			check_receive(team, row, i, lengths[i]);
		if (is_named || in_parent())
			assert_pattern(ep->buffer, lengths[i], i);
	}
	expect_no_wc(ep->cq);
}

TEST(burst_to_both_processes_arrives_in_order)
{
	struct team *team = team_start();
	const unsigned int count = DEFAULT_DEPTH / 4;

	for (unsigned int i = 0; in_parent() && i < 2 * count; i++) {
		xrc_post(team->sender, team->addresses[i % 2], IBV_WR_ATOMIC_FETCH_AND_ADD,
			 .id = 2 * i, .length = 8, .compare_add = 1);
		xrc_post(team->sender, team->addresses[i % 2], IBV_WR_SEND_WITH_IMM,
			 .id = 2 * i + 1, .immediate = i / 2);
	}
	for (unsigned int i = 0; in_child() && i < count; i++) {
		const uint64_t *words = (uint64_t *)team->inbox->ep->buffer;

		inbox_post(team->inbox, i, 0, 0);
		assert_int_equal(
			be32toh(expect_wc(team->inbox->ep->cq, i, IBV_WC_SUCCESS).imm_data), i);
		assert_in_range(load_relaxed(words) - words[1], i + 1, i + 2);
	}
	if (in_parent())
		expect_wcs(team->sender->cq, 0, 4 * count, IBV_WC_SUCCESS);
}

TEST(target_lasts_until_its_last_handle_is_closed)
{
	struct team *team = team_start();

	second_child_opens_target(team);
	if (is_child(team, 0))
		assert_ok(release(team->target));
	send_to(team, 0, IBV_WC_SUCCESS);
	send_to(team, 1, IBV_WC_SUCCESS);
	if (is_child(team, 1)) {
		assert_ok(release(team->target));
		assert_refused(try_opening(team->inbox->xrcd, team->target_qpn), EINVAL);
	}
	send_to(team, 1, IBV_WC_RETRY_EXC_ERR);
}

TEST(target_outlives_a_killed_creator_if_another_holds_it)
{
	struct team *team = team_start();

	second_child_opens_target(team);
	send_to(team, 0, IBV_WC_SUCCESS);
	kill_child(team, 0);
	send_to(team, 1, IBV_WC_SUCCESS);
	if (in_child())
		assert_int_equal(qp_state(team->target), IBV_QPS_RTR);
	/* Its SRQ has gone with it. */
	send_to(team, 0, IBV_WC_REM_INV_REQ_ERR);
}

TEST(target_goes_with_its_only_holder)
{
	struct team *team = team_start();

	send_to(team, 1, IBV_WC_SUCCESS);
	kill_child(team, 0);
	send_to(team, 1, IBV_WC_RETRY_EXC_ERR);
	if (in_child())
		assert_refused(try_opening(team->inbox->xrcd, team->target_qpn), EINVAL);
}

TEST(killed_holder_does_not_keep_a_target)
{
	struct team *team = team_start();

	second_child_opens_target(team);
	kill_child(team, 1);
	send_to(team, 0, IBV_WC_SUCCESS);
	if (in_child())
		assert_ok(release(team->target));
	send_to(team, 0, IBV_WC_RETRY_EXC_ERR);
}

TEST(killed_holder_does_not_keep_a_domain)
{
	int fd = domain_file();
	struct peer *peer = peer_fork();
	struct ibv_context *context = open_device();

	if (in_child())
		open_domain(context, fd);
	peer_sync(peer);
	if (in_child())
		return;
	assert_refused(try_domain(context, fd, O_CREAT | O_EXCL), EINVAL);
	peer_kill(peer);
	assert_refused(try_domain(context, fd, 0), EAGAIN);
}

TEST(stopped_creator_holds_up_no_other_process)
{
	struct team *team = team_start();

	send_to(team, 1, IBV_WC_SUCCESS);
	if (in_parent()) {
		peer_stop(team->children[0]);
		xrc_post(team->sender, team->addresses[1], IBV_WR_RDMA_WRITE, .length = PAGE);
		expect_wc(team->sender->cq, 0, IBV_WC_SUCCESS);
	}
}

TEST(any_holder_may_change_the_target_for_all)
{
	struct team *team = team_start();

	second_child_opens_target(team);
	send_to(team, 0, IBV_WC_SUCCESS);
	if (is_child(team, 1))
		assert_ok(ibv_modify_qp(team->target,
					&(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
					IBV_QP_STATE));
	send_to(team, 0, IBV_WC_RETRY_EXC_ERR);
	if (in_child())
		assert_int_equal(qp_state(team->target), IBV_QPS_ERR);
}

TEST(every_holder_gets_the_target_s_events)
{
	struct team *team = team_start();

	second_child_opens_target(team);
	send_to(team, 0, IBV_WC_SUCCESS);
	if (in_parent()) {
		team->addresses[1].rkey = BAD_KEY;
		xrc_post(team->sender, team->addresses[1], IBV_WR_RDMA_WRITE, .length = 8);
		expect_wc(team->sender->cq, 0, IBV_WC_REM_ACCESS_ERR);
	} else {
		expect_event(team->target, IBV_EVENT_COMM_EST);
		expect_event(team->target, IBV_EVENT_QP_ACCESS_ERR);
		assert_int_equal(qp_state(team->target), IBV_QPS_ERR);
	}
}

#define LONG_MESSAGE (2 * MIB + 12345)
#define SLOTS 3

/* The parent has the inbox and a target for each child. Returns a child its sender. */
static struct endpoint *gather_senders(struct peer *children[2], struct inbox **inbox,
				       struct inbox_address *address, uint32_t targets[2])
{
	struct peer *parent = fork_children(children, 2);
	struct endpoint *sender;

	if (in_parent()) {
		*inbox = inbox_open(NO_FILE, SLOTS * LONG_MESSAGE);
		for (int i = 0; i < 2; i++) {
			struct ibv_qp *target = own(try_target((*inbox)->xrcd));

			targets[i] = target->qp_num;
			xrc_connect(target, peer_swap(children[i], targets[i]));
		}
		for (int i = 0; i < SLOTS; i++)
			inbox_post(*inbox, i, i * LONG_MESSAGE, LONG_MESSAGE);
		for (int i = 0; i < 2; i++)
			peer_send(children[i], &(*inbox)->address, sizeof(*address));
		return NULL;
	}
	sender = sender_open(LONG_MESSAGE);
	targets[0] = peer_swap(parent, sender->qp->qp_num);
	xrc_connect(sender->qp, targets[0]);
	peer_receive(parent, address, sizeof(*address));
	return sender;
}

/* A message is one byte throughout, which follows from its target and its number. */
static uint8_t byte_of(uint32_t target, uint32_t number)
{
	return (target * 101 + number) % BLANK;
}

static void send_long(struct endpoint *sender, struct inbox_address to, uint32_t target,
		      uint32_t count)
{
	for (uint32_t i = 0; i < count; i++) {
		memset(sender->buffer, byte_of(target, i), LONG_MESSAGE);
		xrc_post(sender, to, IBV_WR_SEND, .length = LONG_MESSAGE);
		expect_wc(sender->cq, 0, IBV_WC_SUCCESS);
	}
}

static void receive_long(struct inbox *inbox, const uint32_t targets[2], uint32_t counts[2])
{
	struct ibv_wc wc = next_wc(inbox->ep->cq);
	uint8_t *data = inbox->ep->buffer + wc.wr_id * LONG_MESSAGE;

	if (wc.status == IBV_WC_SUCCESS) {
		assert_int_equal(wc.byte_len, LONG_MESSAGE);
		assert_filled(data, 1, byte_of(wc.qp_num, counts[wc.qp_num == targets[1]]++));
		assert_ok(memcmp(data, data + 1, LONG_MESSAGE - 1));
	}
	inbox_post(inbox, wc.wr_id, wc.wr_id * LONG_MESSAGE, LONG_MESSAGE);
}

static const struct fate {
	const char *name;
	int signal;
} fates[] = { { "both_live", 0 }, { "one_is_killed", SIGKILL } };

TEST_EACH(long_messages_of_two_senders_do_not_mix_in_one_srq_when, fates)
{
	const uint32_t count = 20;
	uint32_t targets[2], counts[2] = { 0 };
	struct peer *children[2] = { 0 };
	struct inbox_address address;
	struct inbox *inbox = NULL;
	struct endpoint *sender = gather_senders(children, &inbox, &address, targets);

	if (sender) {
		send_long(sender, address, targets[0],
			  children[1] && row->signal ? UINT32_MAX : count);
		return;
	}
	while (row->signal && !counts[1])
		receive_long(inbox, targets, counts);
	if (row->signal)
		peer_kill(children[1]);
	while (counts[0] < count || (!row->signal && counts[1] < count))
		receive_long(inbox, targets, counts);
}
