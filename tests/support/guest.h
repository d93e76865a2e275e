/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Another process, connected to this one, that posts and polls when told to. The test
 * then reads as the script of the host alone, which owns the memory under test.
 */
#ifndef TESTS_SUPPORT_GUEST_H
#define TESTS_SUPPORT_GUEST_H

#include <endian.h>

#include "tests/support/verbs.h"

#define GUEST_BUFFER_SIZE (4 * MIB)

struct guest {
	struct endpoint *host; /* our end */
	uint8_t *buffer; /* the guest's registered memory, which we see too */
};

/* Returns only in the caller. A PD, CQ or SRQ among the options is for the host's end. */
struct guest *guest_start(const struct endpoint_options *options);

/* Takes both QPs through RESET, and empties both CQs. */
void guest_reconnect(struct guest *guest);

/* As post(), with `remote_offset` the whole address. An atomic write stores `swap`. */
#define guest_post(guest, key, ...) \
	guest_post_request(guest, key, &(struct request){ .opcode = __VA_ARGS__ })
void guest_post_request(struct guest *guest, uint32_t key, const struct request *request);
void guest_post_recv(struct guest *guest, uint32_t length);

struct ibv_wc guest_next_wc(struct guest *guest);
#define guest_expect(guest, expected) assert_int_equal(guest_next_wc(guest).status, expected)
void guest_expect_no_wc(struct guest *guest);

/* One request and its status. An atomic adds 1. After a failure the two are connected anew. */
enum ibv_wc_status visit(struct guest *guest, enum ibv_wr_opcode opcode, uint32_t key,
			 uint64_t address, uint32_t length);

#define expect_granted(guest, opcode, key, address, length) \
	assert_int_equal(visit(guest, opcode, key, (uintptr_t)(address), length), IBV_WC_SUCCESS)
#define expect_denied(guest, opcode, key, address, length)                        \
	assert_int_equal(visit(guest, opcode, key, (uintptr_t)(address), length), \
			 IBV_WC_REM_ACCESS_ERR)

/* The host's next completion, which must have this status; then as for visit(). */
#define host_expect(guest, status) host_expect_at(HERE, guest, status)
void host_expect_at(struct site site, struct guest *guest, enum ibv_wc_status status);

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
