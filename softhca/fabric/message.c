// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/fabric/message.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "softhca/base/fd.h"
#include "softhca/fabric/fabric.h"

#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)

union fd_space {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(MESSAGE_MAX_FDS * sizeof(int))];
};

static uid_t user;

static int abandon(int fd, int error)
{
	close(fd);
	errno = error;
	return -1;
}

/*
 * Only the fabric's user, root, and a member that has since become another user can get as far as
 * a socket. Of those, root is a stranger.
 */
static int check_user(int fd, pid_t *pid)
{
	struct ucred other;
	socklen_t size = sizeof(other);

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &other, &size))
		return abandon(fd, errno);
	if (!other.uid && user)
		return abandon(fd, EACCES);
	*pid = other.pid;
	return fd;
}

/* By way of the descriptor, since the directory's own path may not fit. */
static struct sockaddr_un address_by_proc(uint32_t member)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/thread-self/fd/%d/%s",
		 fabric_sockets(), member_socket_name(member).text);
	return address;
}

int message_listen(void)
{
	int fd = private_fd(socket(AF_UNIX, SOCK_SEQPACKET | SOCKET_FLAGS, 0));
	struct sockaddr_un address = address_by_proc(member_self);

	if (fd < 0)
		return -1;
	user = geteuid();
	if (bind(fd, (struct sockaddr *)&address, sizeof(address)) ||
	    chmod(address.sun_path, DEFFILEMODE) || listen(fd, FABRIC_MEMBERS))
		return abandon(fd, errno);
	return fd;
}

int message_accept(int listener, pid_t *pid)
{
	int fd = private_fd(accept4(listener, NULL, NULL, SOCKET_FLAGS));

	return fd < 0 ? -1 : check_user(fd, pid);
}

struct connect_request {
	int fd, error;
	struct sockaddr_un address;
};

/* libc's own name for it, which sanitizers and the shim leave alone. */
int bare_clone(int (*function)(void *), void *stack, int flags, void *argument,
	       ...) __asm__("__clone");

static int connect_from_directory(void *argument)
{
	struct connect_request *request = argument;

	if (syscall(SYS_fchdir, fabric_sockets()) ||
	    syscall(SYS_connect, request->fd, &request->address, sizeof(request->address)))
		request->error = errno;
	return 0;
}

/* After chroot() no path leads there, so a thread with its own working directory connects. */
static int connect_without_proc(int fd, uint32_t member)
{
	const int flags = CLONE_VM | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_VFORK;
	struct connect_request request = { fd, 0, { .sun_family = AF_UNIX } };
	_Alignas(16) char stack[8192];
	sigset_t all, before;

	snprintf(request.address.sun_path, sizeof(request.address.sun_path), "%s",
		 member_socket_name(member).text);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	if (bare_clone(connect_from_directory, stack + sizeof(stack), flags, &request) < 0)
		request.error = errno;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return request.error;
}

int message_connect(uint32_t member, pid_t *pid)
{
	int fd = private_fd(socket(AF_UNIX, SOCK_SEQPACKET | SOCKET_FLAGS, 0));
	struct sockaddr_un address = address_by_proc(member);
	int error;

	if (fd < 0)
		return -1;
	/* Bare calls here and below: a post must not be a cancellation point. */
	error = syscall(SYS_connect, fd, &address, sizeof(address)) ? errno : 0;
	if ((error == ENOENT || error == EACCES) && access("/proc/thread-self", F_OK))
		error = connect_without_proc(fd, member);
	return error ? abandon(fd, error) : check_user(fd, pid);
}

int message_send(int socket, const void *message, size_t size, const int *fds,
		 unsigned int fd_count)
{
	struct iovec body = { (void *)message, size };
	struct msghdr header = { .msg_iov = &body, .msg_iovlen = 1 };
	union fd_space space = { .bytes = {} };

	if (fd_count) {
		space.header.cmsg_level = SOL_SOCKET;
		space.header.cmsg_type = SCM_RIGHTS;
		space.header.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
		memcpy(CMSG_DATA(&space.header), fds, fd_count * sizeof(int));
		header.msg_control = &space;
		header.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
	}
	return syscall(SYS_sendmsg, socket, &header, MSG_NOSIGNAL) < 0 ? errno : 0;
}

static bool polls_as(int socket, short event)
{
	struct pollfd question = { .fd = socket, .events = event };

	return syscall(SYS_ppoll, &question, 1, &(struct timespec){}, NULL, 0) > 0 &&
	       question.revents & event;
}

/* A Unix socket polls as writable while three quarters of its buffer are free. */
bool message_has_room(int socket)
{
	return polls_as(socket, POLLOUT);
}

bool message_has_ended(int socket)
{
	return polls_as(socket, POLLHUP);
}

int message_receive(int socket, void *message, size_t size, int fds[MESSAGE_MAX_FDS])
{
	struct iovec body = { message, size };
	union fd_space space;
	struct msghdr header = { .msg_iov = &body,
				 .msg_iovlen = 1,
				 .msg_control = &space,
				 .msg_controllen = sizeof(space) };
	ssize_t received = recvmsg(socket, &header, MSG_CMSG_CLOEXEC);

	/* A peer that left something unread causes a reset, which overtakes its last messages. */
	if (received < 0 && errno == ECONNRESET)
		received = recvmsg(socket, &header, MSG_CMSG_CLOEXEC);
	for (unsigned int i = 0; i < MESSAGE_MAX_FDS; i++)
		fds[i] = -1;
	if (received < 0)
		return errno;
	if (CMSG_FIRSTHDR(&header) && space.header.cmsg_type == SCM_RIGHTS)
		memcpy(fds, CMSG_DATA(&space.header), space.header.cmsg_len - CMSG_LEN(0));
	for (unsigned int i = 0; i < MESSAGE_MAX_FDS; i++)
		fds[i] = private_fd(fds[i]);
	if ((size_t)received == size)
		return 0;
	message_close_fds(fds);
	return received ? EPROTO : ECONNRESET;
}

void message_close_fds(const int fds[MESSAGE_MAX_FDS])
{
	for (unsigned int i = 0; i < MESSAGE_MAX_FDS; i++)
		if (fds[i] >= 0)
			close(fds[i]);
}
