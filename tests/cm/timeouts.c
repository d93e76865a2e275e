// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Who is given up on. One case holds them all, since each must wait out the same ten seconds. */
#include "tests/support/cm.h"

#define RESPONSE_MS 10000

TEST(only_silence_times_out)
{
	struct peer *peer = peer_fork();
	struct rdma_cm_id *listener = listener_at(RDMA_PS_TCP, LOOPBACK, 1);
	uint16_t stopped_port = peer_swap(peer, port_of(listener));
	struct rdma_cm_id *queued, *beyond, *unheard;
	struct pair ignored;

	if (in_child())
		return;
	peer_stop(peer);
	ignored = connected_pair();
	queued = start_connecting(LOOPBACK, port_of(listener));
	beyond = start_connecting(LOOPBACK, port_of(listener));
	assert_ok(rdma_disconnect(ignored.active));
	unheard = start_connecting(LOOPBACK, stopped_port);

	assert_false(readable_within(unheard->channel->fd, RESPONSE_MS / 2));
	expect_cm(unheard, UNREACHABLE, -ETIMEDOUT);
	expect_cm(ignored.active, DISCONNECTED, -ETIMEDOUT);
	/* A program that is only slow to take its requests loses none. */
	assert_ok(rdma_reject(expect_cm(listener, CONNECT_REQUEST, 0)->id, NULL, 0));
	expect_cm(queued, REJECTED, REJECT_CONSUMER);
	assert_carries_data(complete_connection(beyond, listener));
}
