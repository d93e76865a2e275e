/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A management packet must not pass through a third member, which may be stopped. A request
 * goes by its service, and any other by the slot in its receiver's id; no service is so low.
 */
#ifndef SOFTHCA_CM_MAD_FILTER_H
#define SOFTHCA_CM_MAD_FILTER_H

#include <linux/filter.h>

/* Appends to the filter of wire/steering.h. A packet that it does not know falls through. */
void mad_filter_add(struct sock_filter *program, unsigned int *length);

#endif
