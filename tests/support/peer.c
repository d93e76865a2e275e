// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/support/peer.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/device.h"
#include "tests/support/host.h"
#include "tests/support/own.h"
#include "tests/support/setting.h"
#include "tests/support/wait.h"

#define MAX_CHILDREN 256

/* Longer than any one wait, so that the side that is stuck reports first. */
#define PEER_PATIENCE_MS (3 * PATIENCE_MS)

static struct peer children[MAX_CHILDREN];
static size_t child_count;
static struct peer parent;

bool in_child(void)
{
	return parent.pid;
}

static void become_child(pid_t parent_pid, int socket)
{
	assert_ok(prctl(PR_SET_PDEATHSIG, SIGKILL));
	if (getppid() != parent_pid)
		_Exit(EXIT_FAILURE);

	/* Otherwise cmocka would catch the failure and carry on with the parent's list of cases. */
	assert_ok(setenv("CMOCKA_TEST_ABORT", "1", 1));
	assert_ok(setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 }));

	while (child_count)
		close(children[--child_count].socket);
	if (in_child())
		close(parent.socket);
	parent = (struct peer){ .pid = parent_pid, .socket = socket };
	own_after_fork();
}

struct peer *peer_fork_on(unsigned int host)
{
	pid_t self = getpid(), pid;
	int sockets[2];

	assert_true(child_count < MAX_CHILDREN);
	assert_ok(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets));
	pid = fork();
	assert_return_code(pid, errno);
	if (!pid) {
		close(sockets[0]);
		become_child(self, sockets[1]);
		if (host != this_host())
			host_enter(host);
		setting_after_fork();
		return &parent;
	}
	close(sockets[1]);
	children[child_count] = (struct peer){ .pid = pid, .socket = sockets[0] };
	return &children[child_count++];
}

struct peer *peer_fork(void)
{
	return peer_fork_on(between_hosts() && !device_was_opened() ? PEER_HOST : this_host());
}

void peer_send(struct peer *peer, const void *data, size_t size)
{
	if (send(peer->socket, data, size, MSG_NOSIGNAL) != (ssize_t)size)
		fail_at(HERE, "cannot reach the peer: %s", strerror(errno));
}

void peer_receive_at(struct site site, struct peer *peer, void *data, size_t size)
{
	ssize_t got;

	if (!readable_within(peer->socket, PEER_PATIENCE_MS))
		fail_at(site, "the peer is silent");
	got = recv(peer->socket, data, size, MSG_TRUNC);
	if (got <= 0)
		fail_at(site, "the peer has ended");
	if ((size_t)got != size)
		fail_at(site, "the peer is out of step: it sent %zd bytes, not %zu", got, size);
}

uint64_t peer_swap_at(struct site site, struct peer *peer, uint64_t value)
{
	peer_send(peer, &value, sizeof(value));
	peer_receive_at(site, peer, &value, sizeof(value));
	return value;
}

static int signal_and_wait(struct peer *child, int signal, int options)
{
	int status;

	assert_true(child != &parent && child->pid > 0);
	assert_ok(kill(child->pid, signal));
	assert_int_equal(waitpid(child->pid, &status, options), child->pid);
	if (WIFEXITED(status) || WIFSIGNALED(status))
		child->pid = 0;
	return status;
}

void peer_stop(struct peer *child)
{
	int status = signal_and_wait(child, SIGSTOP, WUNTRACED);

	assert_true(WIFSTOPPED(status));
}

void peer_continue(struct peer *child)
{
	assert_true(child != &parent && child->pid > 0);
	assert_ok(kill(child->pid, SIGCONT));
}

void peer_kill(struct peer *child)
{
	int status = signal_and_wait(child, SIGKILL, 0);

	/* Any other end means that it had already failed. */
	assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

static void let_finish(const struct peer *child)
{
	shutdown(child->socket, SHUT_WR);
	if (child->pid)
		kill(child->pid, SIGCONT);
}

static bool reap(struct peer *child)
{
	struct patience patience = patience_for(PEER_PATIENCE_MS);
	int status = -1;

	if (!child->pid)
		return true;
	while (!waitpid(child->pid, &status, WNOHANG))
		if (!keep_waiting(&patience))
			kill(child->pid, SIGKILL);
	if (status)
		print_error("\nchild %d failed with wait status %#x\n", child->pid, status);
	child->pid = 0;
	return !status;
}

void peer_join(struct peer *child)
{
	let_finish(child);
	assert_true(reap(child));
}

static bool await_parent(void)
{
	char unexpected;

	shutdown(parent.socket, SHUT_WR);
	return recv(parent.socket, &unexpected, 1, 0) == 0;
}

bool peers_finish(void)
{
	bool passed = true;

	for (size_t i = 0; i < child_count; i++)
		let_finish(&children[i]);
	while (child_count) {
		passed &= reap(&children[--child_count]);
		close(children[child_count].socket);
	}
	return (in_parent() || await_parent()) && passed;
}
