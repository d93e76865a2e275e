/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* libibverbs passes over a device that no provider claims, and says nothing. We say why. */
#ifndef SOFTHCA_SHIM_PROVIDER_H
#define SOFTHCA_SHIM_PROVIDER_H

#include <stdbool.h>

/*
 * False if this program has a libibverbs that cannot load our provider. Reports
 * that, or that it has not been told to, once.
 */
bool provider_fits(void);

#endif
