/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Another host's connection manager, played by the test on a UDP socket. It shares no
 * knowledge of MADs with the model: the offsets are those of IBA 12.6.
 */
#ifndef TESTS_WIRE_MANAGER_H
#define TESTS_WIRE_MANAGER_H

#include "tests/support/cm.h"

#define MANAGER_QPN 0x1234
#define MANAGER_PSN 0xabcdef
#define MANAGER_PORT 7000
#define MANAGER_MEMORY 64

enum attribute {
	REQ = 0x10,
	MRA,
	REJ,
	REP,
	RTU,
	DREQ,
	DREP,
	SIDR_REQ,
	SIDR_REP
};

struct mad {
	uint8_t bytes[256];
};

/* Each is an offset and a size. */
#define BODY(offset, size) (24 + (offset)), size
#define MAD_CLASS 1, 1
#define MAD_VERSION 2, 1
#define MAD_METHOD 3, 1
#define MAD_TRANSACTION 8, 8
#define MAD_ATTRIBUTE 16, 2
#define SENDER BODY(0, 4)
#define RECEIVER BODY(4, 4)
#define SERVICE BODY(8, 8)
#define REQ_GUID BODY(16, 8)
#define REQ_QPN BODY(32, 3)
#define REQ_RESOURCES BODY(35, 1)
#define REQ_DEPTH BODY(39, 1)
#define REQ_TRANSPORT BODY(43, 1) /* shifted by 1 */
#define REQ_PSN BODY(44, 3)
#define REQ_TIMEOUT_AND_RETRY BODY(47, 1)
#define REQ_MTU_AND_RNR BODY(50, 1)
#define REQ_CM_RETRIES BODY(51, 1) /* shifted by 4 */
#define REQ_SGID_IPV4 BODY(68, 4)
#define REQ_DGID_IPV4 BODY(84, 4)
#define REQ_ACK_TIMEOUT BODY(95, 1) /* shifted by 3 */
#define REQ_IP_VERSION BODY(141, 1)
#define REQ_SOURCE_PORT BODY(142, 2)
#define REQ_SOURCE_IPV4 BODY(156, 4)
#define REQ_DESTINATION_IPV4 BODY(172, 4)
#define REQ_DATA BODY(176, 4)
#define SUBJECT BODY(8, 1) /* of a REJ or an MRA, shifted by 6 */
#define MRA_TIMEOUT BODY(9, 1) /* shifted by 3 */
#define REJ_REASON BODY(10, 2)
#define REJ_GUID BODY(12, 8)
#define REJ_MTU BODY(12, 1) /* shifted by 4 */
#define REJ_DATA BODY(84, 4)
#define REP_QPN BODY(12, 3)
#define REP_PSN BODY(20, 3)
#define REP_DATA BODY(36, 4)
#define DREQ_QPN BODY(8, 3)
#define SIDR_STATUS BODY(4, 1)
#define SIDR_QPN BODY(8, 3)
#define SIDR_REP_SERVICE BODY(12, 8)
#define SIDR_QKEY BODY(20, 4)

uint64_t mad_get(const struct mad *mad, size_t offset, size_t size);
void mad_set(struct mad *mad, size_t offset, size_t size, uint64_t value);

struct manager {
	int socket;
	unsigned int host;
	uint32_t next_id;
	struct mad heard[MANAGER_MEMORY];
	size_t heard_count;
};

/* As a number. */
uint32_t ipv4_of_host(unsigned int host);

/* On that host, and talking to host 1. */
struct manager *manager_open(unsigned int host);

struct mad mad_of(enum attribute attribute, uint32_t sender, uint32_t receiver);
/* Each has an ID of its own. */
struct mad req_for(struct manager *manager, uint16_t port);
struct mad sidr_req_for(struct manager *manager, uint16_t port);
/* With the IDs of that REP, DREQ or the like the other way round. */
struct mad answer_to(const struct mad *mad, enum attribute attribute);
struct mad rep_to(struct manager *manager, const struct mad *req);

void send_mad(struct manager *manager, struct mad mad);
void send_payload(struct manager *manager, const void *payload, size_t size);

/* The next message that has not been heard before must be of this kind. */
#define expect_mad(manager, attribute) expect_mad_at(HERE, manager, attribute)
struct mad expect_mad_at(struct site site, struct manager *manager, enum attribute attribute);

/* This one must come again, before any that is new. */
#define expect_repeat(manager, mad) expect_repeat_at(HERE, manager, mad)
void expect_repeat_at(struct site site, struct manager *manager, const struct mad *mad);

/* Returns once the model has dealt with all that was said, and it must have said nothing new. */
#define expect_no_mad(manager) expect_no_mad_at(HERE, manager)
void expect_no_mad_at(struct site site, struct manager *manager);

#endif
