// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/fuzz/remote.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/fuzz/loop.h"
#include "tests/fuzz/target.h"

static void enter_network(unsigned int host)
{
	char path[32];
	int fd;

	snprintf(path, sizeof(path), "/run/netns/host%u", host);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	require(fd >= 0 && !setns(fd, CLONE_NEWNET) && !close(fd));
}

struct remote remote_open(struct ibv_context *context, unsigned int host, uint8_t gid_index)
{
	struct remote remote = { .gid_index = gid_index, .device = { AF_INET6, htons(ROCE_PORT) } };
	union ibv_gid gid;

	require(!ibv_query_gid(context, 1, gid_index, &gid));
	memcpy(&remote.device.sin6_addr, &gid, sizeof(gid));
	remote.self = remote.device;
	remote.self.sin6_addr.s6_addr[15] = host;

	enter_network(host);
	remote.fd = socket(AF_INET6, SOCK_DGRAM | SOCK_NONBLOCK, 0);
	enter_network(1);
	require(!setsockopt(remote.fd, IPPROTO_IP, IP_MTU_DISCOVER, &(int){ IP_PMTUDISC_DO },
			    sizeof(int)));
	require(!bind(remote.fd, (struct sockaddr *)&remote.self, sizeof(remote.self)));
	return remote;
}

struct ibv_ah_attr remote_address(const struct remote *remote)
{
	struct ibv_ah_attr address = { .grh = { .sgid_index = remote->gid_index, .hop_limit = 1 },
				       .is_global = true,
				       .port_num = 1 };

	memcpy(&address.grh.dgid, &remote->self.sin6_addr, sizeof(address.grh.dgid));
	return address;
}

struct ibv_qp *remote_connect(const struct remote *remote, struct ibv_pd *pd, enum ibv_qp_type type,
			      enum ibv_mtu mtu, uint32_t psn)
{
	struct ibv_qp *qp = loop_create_qp(pd, type, NULL);

	loop_connect(qp, (struct ibv_qp_attr){ .path_mtu = mtu,
					       .rq_psn = psn,
					       .sq_psn = psn,
					       .dest_qp_num = REMOTE_QPN,
					       .ah_attr = remote_address(remote),
					       .max_rd_atomic = 2,
					       .rnr_retry = 1 });
	return qp;
}

void remote_seal(const struct remote *remote, uint8_t *bytes, size_t size)
{
	frame_seal(bytes, size, &remote->self.sin6_addr, &remote->device.sin6_addr);
}

void remote_send(const struct remote *remote, const uint8_t *bytes, size_t size)
{
	require(sendto(remote->fd, bytes, size, 0, (const struct sockaddr *)&remote->device,
		       sizeof(remote->device)) == (ssize_t)size);
}

bool remote_receive(const struct remote *remote, struct frame *frame)
{
	static uint8_t bytes[FRAME_ROOM];
	ssize_t size = recv(remote->fd, bytes, sizeof(bytes), 0);

	require(size < 0 || frame_parse(bytes, size, frame));
	return size >= 0;
}
