/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The text of --fault and of `arbelctl fault`. This file needs nothing else of the model. */
#ifndef SOFTHCA_BASE_FAULT_SPEC_H
#define SOFTHCA_BASE_FAULT_SPEC_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "softhca/layout/fault-rule.h"

#define FAULT_MAX_RULES 32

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
