/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Another process that reads and writes this one's regions on request. */
#ifndef TESTS_SUPPORT_VISITOR_H
#define TESTS_SUPPORT_VISITOR_H

#include "tests/support/harness.h"

#define VISIT_LIMIT MIB

/* Returns only in the caller, with its end of the connection. */
struct endpoint *visitor_start(void);

/* Registers with every right, in the PD that the visitor can reach. */
#define expose(host, data, size) own(ibv_reg_mr((host)->pd, data, size, ACCESS_ALL))

/* Adds one to the first word of a region. */
void visitor_increment(struct endpoint *host, const struct ibv_mr *mr);

/* Each side sees what the other stores. Leaves the region holding the seed's pattern. */
#define assert_shared(host, mr, seed) assert_shared_at(HERE, host, mr, seed)
void assert_shared_at(struct site site, struct endpoint *host, const struct ibv_mr *mr,
		      uint32_t seed);

#endif
