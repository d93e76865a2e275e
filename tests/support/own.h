/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Ties objects to the running test. They are destroyed, newest first, when it
 * ends, and a destructor that fails then fails the test.
 */
#ifndef TESTS_SUPPORT_OWN_H
#define TESTS_SUPPORT_OWN_H

#include <infiniband/verbs.h>
#include <stdbool.h>

#include "tests/support/test.h"

/* Returns 0 or an errno. */
typedef int destructor(void *object);

destructor destroy_context, destroy_pd, destroy_mr, destroy_channel, destroy_cq, destroy_srq,
	destroy_qp, destroy_ah;

/* Wraps a verbs constructor, which must succeed: pd = own(ibv_alloc_pd(context)). */
#define own(call) own_with(call, destructor_of(call))

/* clang-format off */
#define destructor_of(object) _Generic((object),    \
	struct ibv_context *: destroy_context,      \
	struct ibv_pd *: destroy_pd,                \
	struct ibv_mr *: destroy_mr,                \
	struct ibv_comp_channel *: destroy_channel, \
	struct ibv_cq *: destroy_cq,                \
	struct ibv_cq_ex *: destroy_cq,             \
	struct ibv_srq *: destroy_srq,              \
	struct ibv_qp *: destroy_qp,                \
	struct ibv_ah *: destroy_ah)
/* clang-format on */

#define own_with(call, destroy) ((__typeof__(call))own_at(HERE, call, destroy))
void *own_at(struct site site, void *object, destructor *destroy);

/* Zeroed memory that lasts as long as the test. */
void *own_zeroed(size_t size);

/* Closes the descriptor, which must be valid, when the test ends. */
int own_fd(int fd);

/* Destroys an owned object now and returns the verb's result. It stays owned if that is not 0. */
int release(void *object);

/* Hands an owned object back to the caller. */
void disown(void *object);

/* For the harness. A child leaves alone what it inherited. */
bool release_all(void);
void own_after_fork(void);

#endif
