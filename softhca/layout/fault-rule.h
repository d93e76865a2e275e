/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* One fault of --fault, as arbelctl sends it to a running process. */
#ifndef SOFTHCA_LAYOUT_FAULT_RULE_H
#define SOFTHCA_LAYOUT_FAULT_RULE_H

#include <stdint.h>

#define FAULT_ANY_DEVICE 0xff

enum rule_kind {
	RULE_REQUEST,
	RULE_VERB,
	RULE_DROP,
	RULE_REORDER,
	RULE_DELAY,
	RULE_BANDWIDTH,
	RULE_RNR,
	RULE_REJECT,
	RULE_TIMEOUT,
	RULE_PORT_DOWN,
	RULE_PORT_UP,
	RULE_FATAL,
	RULE_UNPLUG,
	RULE_REPLUG,
	RULE_ADDRESS,
	RULE_SEED,
	RULE_CLEAR,
	RULE_KINDS,
};

/* Fixed in size and free of pointers. */
struct fault_rule {
	uint8_t kind;
	uint8_t device;
	uint8_t gid_index;
	uint8_t verb; /* an index of fault_verbs */
	uint32_t error; /* an arbel_syndrome, or an errno */
	/* Which occasions it picks. With none of these, all. */
	uint64_t nth, every;
	uint64_t chance; /* in 2^32, plus one; or 0 */
	uint64_t at, duration; /* nanoseconds */
	uint64_t amount; /* bytes a second, refusals, or the seed */
	uint8_t gid[16];
};

#endif
