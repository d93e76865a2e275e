// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/support/host.h"

#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/own.h"

#define TEXT_SIZE 32
#define IPV4_GID "1"

unsigned int this_host(void)
{
	return strtoul(getenv("TEST_HOST") ?: "0", NULL, 10);
}

void host_enter_network(unsigned int host)
{
	char path[TEXT_SIZE];
	int network;

	snprintf(path, sizeof(path), "/run/netns/host%u", host);
	network = open(path, O_RDONLY | O_CLOEXEC);
	assert_return_code(network, errno);
	assert_return_code(setns(network, CLONE_NEWNET), errno);
	close(network);
}

int host_socket(unsigned int host, int domain, int type, int protocol)
{
	int fd;

	host_enter_network(host);
	fd = own_fd(socket(domain, type | SOCK_CLOEXEC, protocol));
	host_enter_network(this_host());
	return fd;
}

void host_enter(unsigned int host)
{
	char text[TEXT_SIZE];

	host_enter_network(host);

	/* The model read the fabric's path as the program started, so that must lead elsewhere. */
	snprintf(text, sizeof(text), "/run/fabrics/%u", host);
	assert_return_code(unshare(CLONE_NEWNS), errno);
	assert_return_code(mount(text, getenv("ARBEL_FABRIC"), NULL, MS_BIND, NULL), errno);

	snprintf(text, sizeof(text), "%u", host);
	assert_ok(setenv("TEST_HOST", text, true));
}

const char *host_address(unsigned int host)
{
	char *text = own_zeroed(TEXT_SIZE);

	snprintf(text, TEXT_SIZE, "192.0.2.%u", host);
	return text;
}

uint8_t host_gid_index(void)
{
	return strtoul(getenv("TEST_GID") ?: IPV4_GID, NULL, 10);
}

void run_program(const char *const *words)
{
	int status;
	pid_t pid;

	assert_ok(posix_spawnp(&pid, words[0], NULL, NULL, (char *const *)words, environ));
	assert_int_equal(waitpid(pid, &status, 0), pid);
	assert_ok(status);
}
