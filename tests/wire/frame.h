/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * RoCEv2 packets for the tests (IBA 9.2, 9.3 and annex 17). This shares nothing with
 * softhca/wire, so that a mistake there is not repeated here.
 */
#ifndef TESTS_WIRE_FRAME_H
#define TESTS_WIRE_FRAME_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ROCE_PORT 4791
#define FRAME_ROOM 8192
#define BTH_BYTES 12
#define ICRC_BYTES 4
#define PSN(number) ((uint32_t)(number)&0xffffff)

/* Those of RC. Add UC or UD for another transport's. */
enum opcode {
	SEND_FIRST,
	SEND_MIDDLE,
	SEND_LAST,
	SEND_LAST_IMMEDIATE,
	SEND_ONLY,
	SEND_ONLY_IMMEDIATE,
	WRITE_FIRST,
	WRITE_MIDDLE,
	WRITE_LAST,
	WRITE_LAST_IMMEDIATE,
	WRITE_ONLY,
	WRITE_ONLY_IMMEDIATE,
	READ_REQUEST,
	READ_FIRST,
	READ_MIDDLE,
	READ_LAST,
	READ_ONLY,
	ACKNOWLEDGE,
	ATOMIC_ACKNOWLEDGE,
	COMPARE_SWAP,
	FETCH_ADD,
	SEND_LAST_INVALIDATE = 0x16,
	SEND_ONLY_INVALIDATE,
	UC = 0x20,
	UD = 0x60,
};

enum syndrome {
	ACK = 0x1f, /* with no count of credits */
	RNR_NAK = 0x20, /* plus the timer's code */
	NAK_SEQUENCE = 0x60,
	NAK_INVALID,
	NAK_ACCESS,
	NAK_OPERATION,
};

/* Host-endian. The opcode decides which fields travel. */
struct frame {
	uint8_t opcode, syndrome;
	bool solicited, wants_ack;
	uint32_t qpn, psn, msn;
	uint32_t source_qpn;
	uint32_t key, length; /* the R_Key or Q_Key, and a write's or read's whole length */
	uint32_t immediate;
	uint64_t address, swap_add, compare, original;
	const uint8_t *payload;
	size_t size;
};

/* Returns the size, with room for the ICRC. */
size_t frame_build(const struct frame *frame, uint8_t bytes[FRAME_ROOM]);

/* False if it is malformed. The payload stays where it is. */
bool frame_parse(const uint8_t *bytes, size_t size, struct frame *frame);

/* Sets the ICRC for an unconnected socket on ROCE_PORT that does not fragment. IPv4 is mapped. */
void frame_seal(uint8_t *bytes, size_t size, const struct in6_addr *from,
		const struct in6_addr *to);

/* Of a datagram as it was on the wire, from its IP header on. */
size_t datagram_header_size(const uint8_t *datagram);
bool datagram_is_sealed(const uint8_t *datagram, size_t size);

#endif
