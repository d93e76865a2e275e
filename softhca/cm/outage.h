/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What this process's ids learn when a device or an address goes. Under the device lock. */
#ifndef SOFTHCA_CM_OUTAGE_H
#define SOFTHCA_CM_OUTAGE_H

#include <stdint.h>

/*
 * Ends the device's ids: each gets DEVICE_REMOVAL and can then only be destroyed,
 * and its peer is disconnected. A wildcard listener has no device, and stays.
 */
void cm_device_removed(unsigned int device);

/* Gives ADDR_CHANGE to the ids that use the GID. They go on as before. */
void cm_address_changed(const uint8_t old_gid[16]);

#endif
