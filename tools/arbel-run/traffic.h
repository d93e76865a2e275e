/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* --require-traffic, for which the launcher stays as the program's parent. */
#ifndef ARBEL_RUN_TRAFFIC_H
#define ARBEL_RUN_TRAFFIC_H

/*
 * Returns only in a new child, which is to run the program. The parent ends as
 * that does, unless it succeeds and no request was completed.
 */
void traffic_require(const char *program);

#endif
