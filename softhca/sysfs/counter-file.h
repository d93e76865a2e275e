/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The files of ports/1/counters that change. The tree has only a placeholder for
 * each, which says what it stands for. Whoever opens one, by any path, gets a
 * private file with the present value, renewed when it is read again from the start.
 */
#ifndef SOFTHCA_SYSFS_COUNTER_FILE_H
#define SOFTHCA_SYSFS_COUNTER_FILE_H

#include "softhca/sysfs/tree.h"

/* Adds all of a port's counters to the directory that the tree is in. */
void counter_files_describe(struct tree *tree, unsigned int device);
void counter_files_describe_wire(struct tree *tree, unsigned int device);

/* For `fd`, just opened from `path`. Returns 0, or a negative errno if it must be closed. */
int counter_file_open(int fd, const char *path);

#endif
