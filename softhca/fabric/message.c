// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/fabric/message.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "softhca/fabric/fabric.h"
#include "softhca/shim/private.h"

#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)

union fd_space {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(MESSAGE_MAX_FDS * sizeof(int))];
};

static int abandon(int fd, int error)
{
	close(fd);
	errno = error;
	return -1;
}

/* The directory's mode keeps others out, but not root. */
static int check_user(int fd, pid_t *pid)
{
	struct ucred other;
	socklen_t size = sizeof(other);

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &other, &size))
		return abandon(fd, errno);
	if (other.uid != geteuid())
		return abandon(fd, EACCES);
	*pid = other.pid;
	return fd;
}

int message_listen(void)
{
	int fd = private_fd(socket(AF_UNIX, SOCK_SEQPACKET | SOCKET_FLAGS, 0));
	struct sockaddr_un address;

	if (fd < 0)
		return -1;
	member_address(member_self, &address);
	if (bind(fd, (struct sockaddr *)&address, sizeof(address)) || listen(fd, FABRIC_MEMBERS))
		return abandon(fd, errno);
	return fd;
}

int message_accept(int listener)
{
	int fd = private_fd(accept4(listener, NULL, NULL, SOCKET_FLAGS));
	pid_t pid;

	return fd < 0 ? -1 : check_user(fd, &pid);
}

int message_connect(uint32_t member, pid_t *pid)
{
	int fd = private_fd(socket(AF_UNIX, SOCK_SEQPACKET | SOCKET_FLAGS, 0));
	struct sockaddr_un address;

	if (fd < 0)
		return -1;
	member_address(member, &address);
	/* Bare calls here and below: a post must not be a cancellation point. */
	if (syscall(SYS_connect, fd, &address, sizeof(address)))
		return abandon(fd, errno);
	return check_user(fd, pid);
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

/* A Unix socket polls as writable while three quarters of its buffer are free. */
bool message_has_room(int socket)
{
	struct pollfd question = { .fd = socket, .events = POLLOUT };

	return poll(&question, 1, 0) > 0;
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
