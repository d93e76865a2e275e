/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Work requests in one line, named by the fields of struct request:
 *
 *	post(ep, IBV_WR_RDMA_READ, .id = 1, .length = 8, .remote_offset = 64);
 *	post_recv(ep, .id = 2, .offset = 128, .length = 32);
 *
 * The key and base of the remote side are ep->remote's, which a test may edit.
 */
#ifndef TESTS_SUPPORT_POST_H
#define TESTS_SUPPORT_POST_H

#include "tests/support/endpoint.h"

struct request {
	uint64_t id;
	size_t offset; /* in the endpoint's buffer */
	uint32_t length; /* 0 posts no SGE */
	struct ibv_sge *sges; /* in place of offset and length */
	int sge_count;

	enum ibv_wr_opcode opcode;
	unsigned int flags;
	bool unsignalled;
	uint32_t immediate; /* host-endian */
	uint64_t remote_offset;
	uint64_t compare_add, swap;
	uint32_t qkey; /* UD; 0 means DEFAULT_QKEY */
};

/* These return the verb's result, having checked bad_wr. A receive goes to the QP's SRQ, if any. */
#define try_post(ep, ...) post_request(ep, &(struct request){ .opcode = __VA_ARGS__ })
#define try_post_recv(ep, ...) post_receive(ep, &(struct request){ __VA_ARGS__ })
int post_request(struct endpoint *ep, const struct request *request);
int post_receive(struct endpoint *ep, const struct request *request);

#define post(ep, ...) assert_ok(try_post(ep, __VA_ARGS__))
#define post_recv(ep, ...) assert_ok(try_post_recv(ep, __VA_ARGS__))

/* Posts, and returns the completion, which must be the next one and a success. */
#define complete(ep, ...) complete_at(HERE, ep, &(struct request){ .opcode = __VA_ARGS__ })
struct ibv_wc complete_at(struct site site, struct endpoint *ep, const struct request *request);

/* Posts receives 0 to count - 1, each of `length` bytes, side by side in the buffer. */
void post_recvs(struct endpoint *ep, unsigned int count, uint32_t length);

/* For tests that chain requests themselves. `sge` backs the result if the request has no list. */
struct ibv_send_wr build_send_wr(const struct endpoint *ep, const struct request *request,
				 struct ibv_sge *sge);

/* Part of the endpoint's buffer. */
struct ibv_sge sge_at(const struct endpoint *ep, size_t offset, uint32_t length);

#endif
