/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Fabric-wide numbers for this process's QPs and SRQs. Under the device lock. */
#ifndef SOFTHCA_FABRIC_NUMBER_H
#define SOFTHCA_FABRIC_NUMBER_H

#include "softhca/layout/fabric.h"

/* The number that goes with a table index, or 0 if the fabric has none left. */
uint32_t number_of(enum number_space space, uint32_t index);
void numbers_reset(void);

#endif
