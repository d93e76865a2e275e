/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the shim's tests share. */
#ifndef TESTS_SHIM_CHECK_H
#define TESTS_SHIM_CHECK_H

#include <dlfcn.h>

#include "tests/support/test.h"

/* For libc calls, which return -1 and set errno. */
#define assert_fails(call, error)                       \
	do {                                            \
		errno = 0;                              \
		assert_int_equal((intptr_t)(call), -1); \
		assert_int_equal(errno, error);         \
	} while (0)

/* A function by its exact name, which headers would rename or do not declare. */
#define LIBC(name, type, ...) ((type(*)(__VA_ARGS__))dlsym(RTLD_DEFAULT, name))

#endif
