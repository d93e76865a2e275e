// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/wire/frame.h"

#include <string.h>

#define IPV4_BYTES 20
#define IPV6_BYTES 40
#define UDP_BYTES 8
#define DONT_FRAGMENT 0x4000
#define DEFAULT_PKEY 0xffff
#define CRC32_REFLECTED 0xedb88320

/* One description of the layout serves for both writing and reading. */
struct cursor {
	uint8_t *out;
	const uint8_t *in;
	size_t at, size;
};

static uint64_t field(struct cursor *cursor, size_t width, uint64_t value)
{
	uint64_t moved = 0;

	for (; width--; cursor->at++) {
		uint8_t byte = value >> 8 * width;

		if (cursor->out)
			cursor->out[cursor->at] = byte;
		else
			byte = cursor->at < cursor->size ? cursor->in[cursor->at] : 0;
		moved = moved << 8 | byte;
	}
	return moved;
}

#define MOVE(width, member) (frame->member = field(cursor, width, frame->member))

static void move_extensions(struct cursor *cursor, struct frame *frame)
{
	unsigned int operation = frame->opcode % UC;

	if (frame->opcode - operation == UD) {
		MOVE(4, key);
		MOVE(4, source_qpn);
	}
	switch (operation) {
	case WRITE_FIRST:
	case WRITE_ONLY:
	case WRITE_ONLY_IMMEDIATE:
	case READ_REQUEST:
		MOVE(8, address);
		MOVE(4, key);
		MOVE(4, length);
		break;
	case COMPARE_SWAP:
	case FETCH_ADD:
		MOVE(8, address);
		MOVE(4, key);
		MOVE(8, swap_add);
		MOVE(8, compare);
		break;
	case READ_FIRST:
	case READ_LAST ... ATOMIC_ACKNOWLEDGE:
		MOVE(1, syndrome);
		MOVE(3, msn);
		break;
	}
	switch (operation) {
	case ATOMIC_ACKNOWLEDGE:
		MOVE(8, original);
		break;
	case SEND_LAST_IMMEDIATE:
	case SEND_ONLY_IMMEDIATE:
	case WRITE_LAST_IMMEDIATE:
	case WRITE_ONLY_IMMEDIATE:
	case SEND_LAST_INVALIDATE:
	case SEND_ONLY_INVALIDATE:
		MOVE(4, immediate);
		break;
	}
}

/* False unless the version and the partition are the usual ones. */
static bool move_headers(struct cursor *cursor, struct frame *frame, size_t *padding)
{
	uint8_t flags;
	uint16_t pkey;

	MOVE(1, opcode);
	flags = field(cursor, 1, frame->solicited << 7 | *padding << 4);
	pkey = field(cursor, 2, DEFAULT_PKEY);
	MOVE(4, qpn);
	frame->wants_ack = field(cursor, 1, frame->wants_ack << 7) >> 7;
	MOVE(3, psn);
	move_extensions(cursor, frame);
	frame->solicited = flags >> 7;
	*padding = flags >> 4 & 3;
	return !(flags & 0xf) && pkey == DEFAULT_PKEY;
}

size_t frame_build(const struct frame *frame, uint8_t bytes[FRAME_ROOM])
{
	struct cursor cursor = { .out = bytes };
	size_t padding = -frame->size % 4;
	struct frame copy = *frame;

	move_headers(&cursor, &copy, &padding);
	if (frame->size)
		memcpy(bytes + cursor.at, frame->payload, frame->size);
	memset(bytes + cursor.at + frame->size, 0, padding + ICRC_BYTES);
	return cursor.at + frame->size + padding + ICRC_BYTES;
}

bool frame_parse(const uint8_t *bytes, size_t size, struct frame *frame)
{
	struct cursor cursor = { .in = bytes, .size = size };
	size_t padding = 0;

	*frame = (struct frame){ 0 };
	if (!move_headers(&cursor, frame, &padding) || size % 4 ||
	    size < cursor.at + padding + ICRC_BYTES)
		return false;
	frame->payload = bytes + cursor.at;
	frame->size = size - cursor.at - padding - ICRC_BYTES;
	return true;
}

static uint32_t crc_of(uint32_t crc, const uint8_t *bytes, size_t size)
{
	static uint32_t table[256];

	for (uint32_t byte = table[255] ? 256 : 0; byte < 256; byte++) {
		table[byte] = byte;
		for (int bit = 0; bit < 8; bit++)
			table[byte] = table[byte] >> 1 ^ (table[byte] & 1 ? CRC32_REFLECTED : 0);
	}
	while (size--)
		crc = crc >> 8 ^ table[(crc ^ *bytes++) & 0xff];
	return crc;
}

size_t datagram_header_size(const uint8_t *datagram)
{
	return (datagram[0] >> 4 == 4 ? IPV4_BYTES : IPV6_BYTES) + UDP_BYTES;
}

/* Ones stand for an InfiniBand link header, and for each field that a router may change. */
static void compute_icrc(const uint8_t *headers, const uint8_t *bytes, size_t size,
			 uint8_t icrc[ICRC_BYTES])
{
	static const uint8_t ones[8] = { 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff };
	uint8_t masked[IPV6_BYTES + UDP_BYTES + BTH_BYTES];
	size_t bth = datagram_header_size(headers);
	uint32_t crc;

	memcpy(masked, headers, bth);
	memcpy(masked + bth, bytes, BTH_BYTES);
	if (bth == IPV4_BYTES + UDP_BYTES) {
		masked[1] = masked[8] = masked[10] = masked[11] = 0xff;
	} else {
		masked[0] |= 0x0f;
		masked[1] = masked[2] = masked[3] = masked[7] = 0xff;
	}
	masked[bth - 2] = masked[bth - 1] = masked[bth + 4] = 0xff;

	crc = crc_of(UINT32_MAX, ones, sizeof(ones));
	crc = crc_of(crc, masked, bth + BTH_BYTES);
	crc = ~crc_of(crc, bytes + BTH_BYTES, size - BTH_BYTES - ICRC_BYTES);
	for (int i = 0; i < ICRC_BYTES; i++)
		icrc[i] = crc >> 8 * i;
}

static void put_address(struct cursor *cursor, const struct in6_addr *address)
{
	for (size_t i = IN6_IS_ADDR_V4MAPPED(address) ? 12 : 0; i < sizeof(*address); i++)
		field(cursor, 1, address->s6_addr[i]);
}

void frame_seal(uint8_t *bytes, size_t size, const struct in6_addr *from, const struct in6_addr *to)
{
	uint8_t headers[IPV6_BYTES + UDP_BYTES] = { 0 };
	struct cursor cursor = { .out = headers };

	if (size < BTH_BYTES + ICRC_BYTES)
		return;
	if (IN6_IS_ADDR_V4MAPPED(to)) {
		field(&cursor, 2, 0x4500);
		field(&cursor, 2, IPV4_BYTES + UDP_BYTES + size);
		field(&cursor, 4, DONT_FRAGMENT);
		field(&cursor, 4, IPPROTO_UDP << 16);
	} else {
		field(&cursor, 4, 0x60000000);
		field(&cursor, 2, UDP_BYTES + size);
		field(&cursor, 2, IPPROTO_UDP << 8);
	}
	put_address(&cursor, from);
	put_address(&cursor, to);
	field(&cursor, 2, ROCE_PORT);
	field(&cursor, 2, ROCE_PORT);
	field(&cursor, 2, UDP_BYTES + size);
	compute_icrc(headers, bytes, size, bytes + size - ICRC_BYTES);
}

bool datagram_is_sealed(const uint8_t *datagram, size_t size)
{
	size_t headers = datagram_header_size(datagram);
	uint8_t icrc[ICRC_BYTES];

	if (size < headers + BTH_BYTES + ICRC_BYTES)
		return false;
	compute_icrc(datagram, datagram + headers, size - headers, icrc);
	return !memcmp(icrc, datagram + size - ICRC_BYTES, ICRC_BYTES);
}
