/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A peer that is no device: the test says what it sends, from a plain UDP socket on host 2, and
 * what it expects. It listens below IP, so it checks each ICRC against the headers that really
 * travelled. The hosts must be joined by impair, where bursts come apart.
 */
#ifndef TESTS_WIRE_SCRIPT_H
#define TESTS_WIRE_SCRIPT_H

#include "tests/support/harness.h"
#include "tests/wire/frame.h"

#define SCRIPT_QPN 0x123456
#define SCRIPT_KEY 0xa1b2c3d4
#define SCRIPT_BUFFER 0x1122334455660000
#define SCRIPT_SIZE (64 * KIB) /* of the endpoint's buffer, and of the pattern */
#define SCRIPT_MTU 1024

/* Each side's first PSN, so that nearly every test wraps. Frames count from there. */
#define FIRST_PSN 0xfffffe

struct script {
	struct endpoint *ep; /* the device's end */
	struct in6_addr address, device;
	int sender, listener;
	uint32_t new_psn; /* the device may repeat earlier requests at will, and they go unheard */
	uint8_t datagram[FRAME_ROOM]; /* the last that was heard, from its IP header on */
};

/* The QP waits for ever for an acknowledgement. Edit ep->attr, then call endpoint_connect(). */
struct script *script_open(enum ibv_qp_type type);
struct script *script_connect(enum ibv_qp_type type);

/* The same script, from host 3. */
struct script *script_stranger(const struct script *script);

/* A frame for the QP. A key left 0 is the right one, and the address is an offset in the buffer. */
#define FRAME(...) (&(struct frame){ .opcode = __VA_ARGS__ })
size_t script_build(const struct script *script, const struct frame *frame,
		    uint8_t bytes[FRAME_ROOM]);
void script_send_unsealed(const struct script *script, const uint8_t *bytes, size_t size);
void script_send_bytes(const struct script *script, uint8_t *bytes, size_t size);
void script_send(const struct script *script, const struct frame *frame);
#define say(script, ...) script_send(script, FRAME(__VA_ARGS__))
#define answer(script, code, number) say(script, ACKNOWLEDGE, .syndrome = (code), .psn = (number))

/* Fields of a frame: these bytes of the pattern with seed 1. */
#define PAYLOAD(offset, bytes) .payload = script_pattern() + (offset), .size = (bytes)
const uint8_t *script_pattern(void);

/* False after `ms` of silence. The payload lasts until the next call. */
bool script_listen(struct script *script, unsigned int ms, struct frame *frame);

/* The next frame, which must have this opcode and PSN. */
#define hear(script, opcode, psn) hear_at(HERE, script, opcode, psn)
struct frame hear_at(struct site site, struct script *script, uint8_t opcode, uint32_t psn);

/* The same for a request that has been heard before. Those after it will be heard again too. */
#define hear_again(script, opcode, psn) ((script)->new_psn = (psn), hear(script, opcode, psn))

/* Passes over ACKs of earlier PSNs, which a responder may send or not. */
#define hear_answer(script, syndrome, psn) hear_answer_at(HERE, script, syndrome, psn)
struct frame hear_answer_at(struct site site, struct script *script, uint8_t syndrome,
			    uint32_t psn);

#define hear_nothing(script) hear_nothing_at(HERE, script)
void hear_nothing_at(struct site site, struct script *script);

#endif
