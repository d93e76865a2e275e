/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* This host's counters of the wire, as sysfs gives them. */
#ifndef TESTS_WIRE_COUNTER_H
#define TESTS_WIRE_COUNTER_H

#include <stdint.h>

#define MALFORMED "malformed"
#define BAD_ICRCS "bad_icrc"
#define STRANGERS "stranger"
#define DUPLICATES "duplicate"
#define OUT_OF_SEQUENCE "out_of_sequence"
#define RETRANSMITTED "retransmitted"

uint64_t counter(const char *name);

#endif
