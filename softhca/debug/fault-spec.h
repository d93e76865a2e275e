/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The text of --fault and of `arbelctl fault`. This file needs nothing else of the model. */
#ifndef SOFTHCA_DEBUG_FAULT_SPEC_H
#define SOFTHCA_DEBUG_FAULT_SPEC_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define FAULT_MAX_RULES 32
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

/* Fixed in size and free of pointers, as it also travels to live processes. */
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

struct fault_spec {
	unsigned int count;
	struct fault_rule rules[FAULT_MAX_RULES];
	char error[160]; /* why it was refused */
};

/* The verbs that can be made to fail, without "ibv_". NULL ends the list. */
extern const char *const fault_verbs[];

bool fault_spec_parse(const char *text, struct fault_spec *spec);

/* For after an error: the valid forms. */
void fault_spec_print_forms(FILE *stream);

#endif
