// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Packets that must count for nothing. Most are one step from a write that would land. */
#include "tests/wire/counter.h"
#include "tests/wire/script.h"

#define WRITE WRITE_ONLY, .wants_ack = true, .length = 8, PAYLOAD(0, 8)
#define FAR 0x700000

/* The proper write then shows that the QP has not moved. */
static void assert_unmoved(struct script *script)
{
	hear_nothing(script);
	expect_no_event(script->ep->context);
	assert_blank(script->ep->buffer, script->ep->size);
	say(script, WRITE);
	assert_int_equal(hear_answer(script, ACK, 0).msn, 1);
	assert_pattern(script->ep->buffer, 8, 1);
}

TEST(another_address_is_ignored)
{
	struct script *script = script_connect(IBV_QPT_RC), *stranger = script_stranger(script);
	uint64_t before = counter(STRANGERS);

	say(stranger, WRITE);
	say(stranger, READ_REQUEST, .length = 8);
	say(stranger, WRITE, .psn = 1);
	wait_until(counter(STRANGERS) == before + 3);
	hear_nothing(stranger);
	assert_unmoved(script);
}

TEST(another_address_is_ignored_by_uc)
{
	struct script *script = script_connect(IBV_QPT_UC);
	uint64_t before = counter(STRANGERS);

	say(script_stranger(script), UC + WRITE);
	wait_until(counter(STRANGERS) == before + 1);
	assert_blank(script->ep->buffer, 8);
}

TEST(another_address_cannot_answer)
{
	struct script *script = script_connect(IBV_QPT_RC), *stranger = script_stranger(script);
	uint64_t before = counter(STRANGERS);

	post(script->ep, IBV_WR_RDMA_READ, .length = 8);
	hear(script, READ_REQUEST, 0);
	say(stranger, READ_ONLY, PAYLOAD(0, 8));
	say(stranger, ACKNOWLEDGE, .syndrome = NAK_ACCESS);
	wait_until(counter(STRANGERS) == before + 2);
	expect_no_wc(script->ep->cq);
	assert_blank(script->ep->buffer, 8);
}

TEST(psn_outside_the_window_runs_nothing)
{
	struct script *script = script_connect(IBV_QPT_RC);
	uint64_t before = counter(STRANGERS);

	say(script, WRITE, .psn = -1);
	say(script, WRITE, .psn = -FAR);
	say(script, READ_REQUEST, .psn = -FAR, .length = 8);
	wait_until(counter(STRANGERS) == before + 3);
	say(script, WRITE, .psn = FAR);
	hear_answer(script, NAK_SEQUENCE, 0);
	assert_unmoved(script);

	/* There are duplicates now, but these repeat nothing. */
	say(script, READ_REQUEST, .psn = -FAR, .length = 8);
	say(script, FETCH_ADD, .psn = -1, .swap_add = 1);
	wait_until(counter(STRANGERS) == before + 5);
	hear_nothing(script);
	assert_pattern(script->ep->buffer, 8, 1);
}

TEST(absent_qp_and_wrong_transport_are_ignored)
{
	struct script *script = script_connect(IBV_QPT_RC);
	uint32_t idle = endpoint_open(NULL)->local.qpn;
	uint64_t before = counter(STRANGERS);

	post_recv(script->ep, .length = 64);
	say(script, WRITE, .qpn = 0xfffffe);
	say(script, WRITE, .qpn = idle + 1);
	say(script, WRITE, .qpn = idle);
	say(script, UC + WRITE);
	say(script, UD + SEND_ONLY, PAYLOAD(0, 8));
	wait_until(counter(STRANGERS) == before + 5);
	assert_unmoved(script);
}

TEST(every_flipped_bit_is_caught)
{
	const size_t congestion_byte = 4; /* the one that the ICRC leaves out */
	struct script *script = script_connect(IBV_QPT_RC);
	uint64_t before = counter(BAD_ICRCS), dropped = before + counter(MALFORMED);
	uint8_t bytes[FRAME_ROOM];
	size_t size = script_build(script, FRAME(WRITE), bytes);

	frame_seal(bytes, size, &script->address, &script->device);
	for (size_t at = 0; at < size; at++) {
		if (at == congestion_byte)
			continue;
		for (int bit = 0; bit < 8; bit++, dropped++) {
			bytes[at] ^= 1 << bit;
			script_send_unsealed(script, bytes, size);
			bytes[at] ^= 1 << bit;
		}
		wait_until(counter(BAD_ICRCS) + counter(MALFORMED) == dropped);
	}
	assert_true(counter(BAD_ICRCS) >= before + 8 * (size - BTH_BYTES));
	assert_unmoved(script);
}

static const struct flaw {
	const char *name;
	uint8_t offset, value; /* one byte of the base header */
	size_t size; /* of the packet; 0 leaves it */
} flaws[] = {
	{ "version", 1, 0x01 },
	{ "reserved_opcode", 0, 0x1f },
	{ "reliable_datagram", 0, 0x40 + WRITE_ONLY },
	{ "read_on_uc", 0, UC + READ_REQUEST, 32 },
	{ "write_on_ud", 0, UD + WRITE_ONLY },
	{ "read_with_a_payload", 0, READ_REQUEST },
	{ "atomic_cut_short", 0, FETCH_ADD },
	{ "padding_and_no_payload", 1, 0x30, 32 },
	{ "one_byte", 1, 0, 1 },
	{ "no_room_for_the_icrc", 1, 0, BTH_BYTES },
	{ "header_cut_short", 1, 0, 28 },
	{ "not_whole_words", 1, 0, 41 },
	{ "above_every_mtu", 1, 0, 5000 },
	{ "another_partition", 2, 0x81 },
};

TEST_EACH(malformed_packet_is_dropped_and_counted, flaws)
{
	struct script *script = script_connect(IBV_QPT_RC);
	uint64_t before = counter(MALFORMED);
	uint8_t bytes[FRAME_ROOM] = { 0 };
	size_t size = script_build(script, FRAME(WRITE), bytes);

	bytes[row->offset] = row->value;
	script_send_bytes(script, bytes, row->size ?: size);
	wait_until(counter(MALFORMED) == before + 1);
	assert_unmoved(script);
}

TEST(empty_datagram_does_no_harm)
{
	struct script *script = script_connect(IBV_QPT_RC);

	script_send_unsealed(script, script_pattern(), 0);
	assert_unmoved(script);
}
