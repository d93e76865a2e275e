/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The card, as this process has it: made for its first context and gone with its last. */
#ifndef SOFTHCA_HCA_HCA_H
#define SOFTHCA_HCA_HCA_H

/* Neither may be called under the device lock. Returns 0 or an errno. */
int hca_get(void);
void hca_put(void);

#endif
