/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * How the members on one interface share the port. Each has a socket of its own in one
 * SO_REUSEPORT group, and a filter picks the socket by the packet's QP number. The filter
 * names a socket by its index in the group, which the kernel changes as others close and
 * never tells. So each index is a guess: a packet that goes astray is relayed, and corrects it.
 * Under the device lock.
 */
#ifndef SOFTHCA_WIRE_STEERING_H
#define SOFTHCA_WIRE_STEERING_H

#include <stdbool.h>
#include <stdint.h>

/* Opens the socket, under the fabric's join lock. Returns 0 or an errno. */
int steering_open(unsigned int interface);
void steering_close(void);

/* Whether that member is alive, and on our interface. */
bool steering_is_neighbour(uint32_t member);
/* What the filter must return to pick that neighbour. */
uint32_t steering_place(uint32_t member);

/* Brings the filter up to date with the members, their QP numbers and their listeners. */
void steering_update(void);

/* Changes whenever the filter does. */
uint32_t steering_epoch(void);

/* The filter of that epoch has sent us a datagram for a neighbour's QP. */
void steering_correct(uint32_t epoch, uint32_t member, uint32_t qpn);

#endif
