/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Programs that would run without the model, and so without a device. */
#ifndef ARBEL_RUN_PROGRAM_H
#define ARBEL_RUN_PROGRAM_H

#include <stdbool.h>

/*
 * Looks `name` up as execvp() will. Reports and returns false if it, or its
 * interpreter, is known not to load a preload. All else is for exec to judge.
 */
bool program_takes_preload(const char *name);

#endif
