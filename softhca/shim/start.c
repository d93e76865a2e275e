// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What every program does as it starts, besides finding libc's functions. */
#include "softhca/base/config.h"

__attribute__((constructor)) static void read_config_early(void)
{
	config_get();
}
