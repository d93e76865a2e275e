/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The card, as this process has it: made for its first context and gone with its last. */
#ifndef SOFTHCA_DEVICE_HCA_H
#define SOFTHCA_DEVICE_HCA_H

#include <stdbool.h>

/* Neither may be called under the device lock. Returns 0 or an errno. */
int hca_get(void);
void hca_put(void);

/* Keeps the device up from now on, with or without users. */
void hca_keep(void);

/* Whether it is up, and in this process rather than one that it was forked from. */
bool hca_is_ours(void);

#endif
