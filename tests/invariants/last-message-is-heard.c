// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Part of invariant 6: a request that a peer has answered completes, whatever the peer does next.
 * No verb can hold an agent back from its socket, so this drives the model's sockets alone.
 */
#include <sys/socket.h>

#include "softhca/base/fd.h"
#include "softhca/fabric/fabric.h"
#include "softhca/fabric/message.h"
#include "tests/support/harness.h"

uint32_t member_self;

struct fabric *fabric;

int fabric_sockets(void)
{
	fail_msg("a pair of sockets needs no directory");
	return -1;
}

int private_fd(int fd)
{
	return fd;
}

TEST(answer_outlives_a_peer_that_left_a_request_unread)
{
	uint32_t request = 1, answer = 2, heard;
	int ends[2], fds[MESSAGE_MAX_FDS];

	assert_ok(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends));
	assert_ok(message_send(ends[0], &request, sizeof(request), NULL, 0));
	assert_ok(message_send(ends[1], &answer, sizeof(answer), NULL, 0));
	close(ends[1]);
	assert_ok(message_receive(ends[0], &heard, sizeof(heard), fds));
	assert_int_equal(heard, answer);
	assert_int_equal(message_receive(ends[0], &heard, sizeof(heard), fds), ECONNRESET);
	close(ends[0]);
}
