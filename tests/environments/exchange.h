/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Every kind of request, in both directions, with every byte checked. */
#ifndef TESTS_ENVIRONMENTS_EXCHANGE_H
#define TESTS_ENVIRONMENTS_EXCHANGE_H

#include "tests/support/harness.h"

#define EXCHANGE_SIZE (128 * KIB)

/* Both ends call it. It stores nothing where it expects data, so that may be uninitialised. */
void exchange(struct endpoint *ep, uint32_t seed);

#endif
