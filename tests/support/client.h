/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Another process, connected to this one, that posts and polls when told to. The test
 * then reads as the script of one process, the server, which owns the memory under test.
 */
#ifndef TESTS_SUPPORT_CLIENT_H
#define TESTS_SUPPORT_CLIENT_H

#include <endian.h>

#include "tests/support/verbs.h"

#define CLIENT_BUFFER_SIZE (4 * MIB)

struct client {
	struct endpoint *server; /* our end */
	uint8_t *buffer; /* the client's registered memory, which we see too */
};

/* Returns only in the caller. A PD, CQ or SRQ among the options is for the server's end. */
struct client *client_start(const struct endpoint_options *options);

/* Takes both QPs through RESET, and empties both CQs. */
void client_reconnect(struct client *client);

/* As post(), with `remote_offset` the whole address. An atomic write stores `swap`. */
#define client_post(client, key, ...) \
	client_post_request(client, key, &(struct request){ .opcode = __VA_ARGS__ })
void client_post_request(struct client *client, uint32_t key, const struct request *request);
void client_post_recv(struct client *client, uint32_t length);

struct ibv_wc client_next_wc(struct client *client);
#define client_expect(client, expected) assert_int_equal(client_next_wc(client).status, expected)
void client_expect_no_wc(struct client *client);

/* One request and its status. An atomic adds 1. After a failure the two are connected anew. */
enum ibv_wc_status client_access(struct client *client, enum ibv_wr_opcode opcode, uint32_t key,
				 uint64_t address, uint32_t length);

#define expect_granted(client, opcode, key, address, length)                               \
	assert_int_equal(client_access(client, opcode, key, (uintptr_t)(address), length), \
			 IBV_WC_SUCCESS)
#define expect_denied(client, opcode, key, address, length)                                \
	assert_int_equal(client_access(client, opcode, key, (uintptr_t)(address), length), \
			 IBV_WC_REM_ACCESS_ERR)

/* The server's next completion, which must have this status; then as for client_access(). */
#define server_expect(client, status) server_expect_at(HERE, client, status)
void server_expect_at(struct site site, struct client *client, enum ibv_wc_status status);

/* Registers with every right, in the endpoint's PD. */
#define expose(ep, data, size) own(ibv_reg_mr((ep)->pd, data, size, ACCESS_ALL))

/* Each side sees what the other stores. Leaves the region holding the seed's pattern. */
#define assert_shared(client, mr, seed) assert_shared_at(HERE, client, mr, seed)
void assert_shared_at(struct site site, struct client *client, const struct ibv_mr *mr,
		      uint32_t seed);

/* A field of struct request. The key lies where the immediate does, but is host-endian. */
#define INVALIDATING(key) .immediate = be32toh(key)

/* Signalled, on an extended QP. Returns the verb's result. */
int post_atomic_write(struct endpoint *ep, uint32_t key, uint64_t address, uint64_t value);

static inline struct ibv_sge sge_of(uint32_t key, const void *data, size_t length)
{
	return (struct ibv_sge){ (uintptr_t)data, length, key };
}

/* Fields of struct request, for one SGE that is not in the endpoint's buffer. */
#define THROUGH(key, data, length) \
	.sges = &(struct ibv_sge){ (uintptr_t)(data), length, key }, .sge_count = 1

#endif
