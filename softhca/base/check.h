/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The messages of --check. An explanation says why a call or a request failed. A misuse is
 * something that works here and may not on hardware; only a misuse can fail the run.
 */
#ifndef SOFTHCA_BASE_CHECK_H
#define SOFTHCA_BASE_CHECK_H

#include "softhca/base/config.h"

static inline bool check_is_on(void)
{
	return config_get()->check;
}

/* Each prints one line, if checking is on. */
void check_explain(const char *format, ...) __attribute__((format(printf, 1, 2)));
void check_misuse(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Keeps the reason why this thread's command is about to fail. */
void check_keep_reason(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define refuse(error, ...) (check_keep_reason(__VA_ARGS__), (error))

/*
 * Called as a command ends. Explains a non-zero `error` by the reason kept, or else by its value.
 */
void check_refused(const char *call, int error);

#endif
