// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Where the device listens, and what happens when it cannot. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/support/harness.h"
#include "tests/wire/counter.h"
#include "tests/wire/frame.h"

#define COMPLAINT "arbel: cannot use UDP port 4791 on eth0: it is taken"

static struct sockaddr_in roce_port_at(const char *address)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons(ROCE_PORT),
				     .sin_addr.s_addr = inet_addr(address) };
}

/* Sends one byte. If nothing listens, the socket then has an error. */
static int knock(unsigned int from, const char *interface, const char *address)
{
	struct sockaddr_in to = roce_port_at(address);
	int fd = host_socket(from, AF_INET, SOCK_DGRAM, 0);

	assert_ok(setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, interface, strlen(interface)));
	assert_ok(connect(fd, (struct sockaddr *)&to, sizeof(to)));
	assert_int_equal(send(fd, "", 1, 0), 1);
	return fd;
}

static void assert_nobody_answers(int fd)
{
	char byte;

	assert_true(readable_within(fd, PATIENCE_MS));
	assert_int_equal(recv(fd, &byte, 1, 0), -1);
	assert_int_equal(errno, ECONNREFUSED);
}

static unsigned int count_sockets(void)
{
	static const char *const kinds[] = {
		"udp", "udp6", "tcp", "tcp6", "raw", "raw6", "packet"
	};
	unsigned int count = 0;
	char line[256];

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		FILE *table;

		snprintf(line, sizeof(line), "/proc/net/%s", kinds[i]);
		table = fopen(line, "re");
		for (bool is_heading = true; table && fgets(line, sizeof(line), table);
		     is_heading = false)
			count += !is_heading;
		if (table)
			fclose(table);
	}
	return count;
}

TEST(without_netdev_nothing_listens)
{
	struct endpoint *a, *b;

	endpoint_loopback(NULL, &a, &b);
	complete(a, IBV_WR_RDMA_WRITE, .length = 8);
	assert_int_equal(count_sockets(), 0);
	assert_nobody_answers(knock(PEER_HOST, "eth0", host_address(1)));
}

TEST(with_netdev_nothing_listens_until_the_device_is_open)
{
	ibv_free_device_list(ibv_get_device_list(NULL));
	assert_int_equal(count_sockets(), 0);
	open_device();
	assert_int_equal(count_sockets(), 1);
}

TEST(with_netdev_only_that_interface_listens)
{
	uint64_t before;

	run_ip("link", "add", "eth1", "up", "type", "veth", "peer", "eth1", "netns", "host2");
	run_ip("address", "add", "198.51.100.1/24", "dev", "eth1");
	run_ip("-n", "host2", "address", "add", "198.51.100.2/24", "dev", "eth1");
	run_ip("-n", "host2", "link", "set", "eth1", "up");
	open_device();
	before = counter(MALFORMED);
	assert_nobody_answers(knock(1, "lo", "127.0.0.1"));
	assert_nobody_answers(knock(PEER_HOST, "eth1", "198.51.100.1"));
	assert_nobody_answers(knock(PEER_HOST, "eth1", host_address(1)));
	assert_int_equal(counter(MALFORMED), before);
	knock(PEER_HOST, "eth0", host_address(1));
	wait_until(counter(MALFORMED) == before + 1);
	run_ip("link", "delete", "eth1");
}

static void assert_port_is_taken(void)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	int saved = own_fd(dup(STDERR_FILENO)), ends[2], error;
	struct ibv_context *context;
	char text[512] = "";

	assert_true(list && *list);
	assert_ok(pipe(ends));
	dup2(own_fd(ends[1]), STDERR_FILENO);
	context = ibv_open_device(*list);
	error = errno;
	dup2(saved, STDERR_FILENO);
	ibv_free_device_list(list);
	assert_null(context);
	assert_int_equal(error, EADDRINUSE);
	assert_true(readable_within(own_fd(ends[0]), 0) && read(ends[0], text, sizeof(text) - 1));
	assert_memory_equal(text, COMPLAINT, strlen(COMPLAINT));
}

static const struct squatter {
	const char *name, *address;
	int shares;
} squatters[] = {
	{ "every_address", "0.0.0.0", false },
	{ "one_address", "192.0.2.1", false },
	{ "willing_to_share", "0.0.0.0", true },
};

TEST_EACH(with_netdev_a_port_that_a_program_has_is_an_error, squatters)
{
	struct sockaddr_in address = roce_port_at(row->address);
	int fd = socket(AF_INET, SOCK_DGRAM, 0);

	assert_ok(setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &row->shares, sizeof(row->shares)));
	assert_ok(bind(fd, (struct sockaddr *)&address, sizeof(address)));
	assert_port_is_taken();
	close(fd);
	open_device();
}

TEST(with_netdev_a_port_that_another_fabric_has_is_an_error)
{
	struct peer *peer = peer_fork();

	if (in_child()) {
		host_enter_network(1);
		open_device();
	}
	peer_sync(peer);
	if (in_child())
		return;
	assert_port_is_taken();
	peer_kill(peer);
	open_device();
}
