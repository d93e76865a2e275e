/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Datagrams between members, with descriptors attached. Nothing here blocks. */
#ifndef SOFTHCA_FABRIC_MESSAGE_H
#define SOFTHCA_FABRIC_MESSAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define MESSAGE_MAX_FDS 2

/* These give a descriptor, or -1 with errno set. A stranger is refused with EACCES. */
int message_listen(void);
/* `pid` becomes the other end's, or 0 if our namespace cannot name it. */
int message_accept(int listener, pid_t *pid);
int message_connect(uint32_t member, pid_t *pid);

/* Returns 0 or an errno. */
int message_send(int socket, const void *message, size_t size, const int *fds,
		 unsigned int fd_count);

/* Whether most of the socket's buffer is free. */
bool message_has_room(int socket);
bool message_has_ended(int socket);

/*
 * Returns 0, EAGAIN, or another errno once the connection is of no more use.
 * Entries of `fds` that were not sent, or that we had no room for, are -1.
 */
int message_receive(int socket, void *message, size_t size, int fds[MESSAGE_MAX_FDS]);
void message_close_fds(const int fds[MESSAGE_MAX_FDS]);

#endif
