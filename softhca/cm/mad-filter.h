/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Steers each CM MAD to the socket of the member that it is for, so that no third member, which
 * may be stopped, has to pass it on. A request is steered by its service ID, and any other
 * message by the member's slot in the receiver's communication ID. No service ID is as low as a
 * slot.
 */
#ifndef SOFTHCA_CM_MAD_FILTER_H
#define SOFTHCA_CM_MAD_FILTER_H

#include <linux/filter.h>

/* Appends to the filter of wire/steering.h. A packet that it does not know falls through. */
void mad_filter_add(struct sock_filter *program, unsigned int *length);

#endif
