/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the shim's tests share. */
#ifndef TESTS_SHIM_CHECK_H
#define TESTS_SHIM_CHECK_H

#include <dlfcn.h>

#include "tests/support/test.h"

/* A function by its exact name, which headers would rename or do not declare. */
#define LIBC(name, type, ...) ((type(*)(__VA_ARGS__))dlsym(RTLD_DEFAULT, name))

#endif
