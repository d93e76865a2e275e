/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The parts of an XRC connection. Each belongs to the running test, unless it is only tried. */
#ifndef TESTS_SUPPORT_XRC_H
#define TESTS_SUPPORT_XRC_H

#include <fcntl.h>

#include "tests/support/client.h"

#define NO_FILE (-1)

destructor destroy_xrcd;

/* An empty file with no name. */
int domain_file(void);

struct ibv_xrcd *try_domain(struct ibv_context *context, int fd, int flags);
#define open_domain(context, fd) own_with(try_domain(context, fd, O_CREAT), destroy_xrcd)

struct ibv_qp *try_target(struct ibv_xrcd *xrcd);
struct ibv_qp *try_opening(struct ibv_xrcd *xrcd, uint32_t qpn);

/* An XRC SRQ, with a context, PD, CQ and buffer of its own. */
struct inbox {
	struct endpoint *ep; /* whose QP is not used */
	struct ibv_xrcd *xrcd;
	struct ibv_srq *srq;
	struct inbox_address {
		uint32_t srq_num, rkey;
		uint64_t buffer;
	} address;
};

struct inbox *inbox_open(int domain_fd, size_t size);
/* On an endpoint and a domain that the test has made. */
struct inbox *inbox_create(struct endpoint *ep, struct ibv_xrcd *xrcd);
void inbox_post(struct inbox *inbox, uint64_t id, size_t offset, uint32_t length);

/* An endpoint whose QP is of type XRC_SEND. */
struct endpoint *sender_open(size_t size);

/* Takes a sender to RTS, or a target to RTR, from any state, with the least attributes. */
void xrc_connect(struct ibv_qp *qp, uint32_t peer_qpn);

/* Gives the sender a new target in this domain. */
struct ibv_qp *xrc_link(struct endpoint *sender, struct ibv_xrcd *xrcd);

/* As post(), to the inbox's SRQ or its buffer. */
#define xrc_post(sender, to, ...) \
	xrc_post_request(sender, to, &(struct request){ .opcode = __VA_ARGS__ })
void xrc_post_request(struct endpoint *sender, struct inbox_address to,
		      const struct request *request);

#endif
