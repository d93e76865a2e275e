/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A plain UDP socket on another host of tests/wire/with-hosts, and QPs that are connected to it. */
#ifndef TESTS_FUZZ_REMOTE_H
#define TESTS_FUZZ_REMOTE_H

#include <infiniband/verbs.h>

#include "tests/wire/frame.h"

#define REMOTE_QPN 0x123456

struct remote {
	int fd;
	uint8_t gid_index;
	struct sockaddr_in6 self, device;
};

struct remote remote_open(struct ibv_context *context, unsigned int host, uint8_t gid_index);
struct ibv_ah_attr remote_address(const struct remote *remote);

/* With a CQ of its own. Both directions start at `psn`. */
struct ibv_qp *remote_connect(const struct remote *remote, struct ibv_pd *pd, enum ibv_qp_type type,
			      enum ibv_mtu mtu, uint32_t psn);

void remote_seal(const struct remote *remote, uint8_t *bytes, size_t size);
void remote_send(const struct remote *remote, const uint8_t *bytes, size_t size);
/* False if nothing has come. What has must be well formed, and lasts until the next call. */
bool remote_receive(const struct remote *remote, struct frame *frame);

#endif
