/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The variables that bring the model and the provider into a program. */
#ifndef ARBEL_RUN_ENVIRONMENT_H
#define ARBEL_RUN_ENVIRONMENT_H

#include <stdbool.h>

/* Adds the libraries that lie beside this executable to the user's own, or reports why not. */
bool environment_add_libraries(void);

enum format {
	FORMAT_SH, /* commands for eval */
	FORMAT_PLAIN, /* NAME=VALUE, unquoted: an environment file of GitHub Actions or Docker */
};

/* Writes every variable that has been set to stdout; or nothing, and reports why. */
bool environment_print(enum format format);

#endif
