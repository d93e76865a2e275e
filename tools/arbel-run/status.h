/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The launcher's own exit statuses. The last three are those of env(1). */
#ifndef ARBEL_RUN_STATUS_H
#define ARBEL_RUN_STATUS_H

enum {
	EXIT_MISUSE = 122,
	EXIT_NO_TRAFFIC = 123,
	EXIT_LAUNCHER_FAILED = 125,
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127,
};

#endif
