/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Unless a device has IBV_ATOMIC_GLOB, its atomics are atomic only with each other. The owner
 * of a counter that peers update then makes its own updates over a QP connected to itself.
 */
#ifndef LIBRDMACM_EXT_EXPORT_LOOPBACK_H
#define LIBRDMACM_EXT_EXPORT_LOOPBACK_H

#include "librdmacm-ext/event/event.h"
#include "librdmacm-ext/link/link.h"

/* On the guest's domain and port. */
int loopback_create(struct event *event, const struct link *guest, uint64_t *handle);
/* Finishes what has been started. */
void loopback_destroy(uint64_t handle);

/* As operation_perform(). The counter has lately held `value`. */
int loopback_perform(uint64_t handle, struct operation *operation, uint64_t value);

#endif
