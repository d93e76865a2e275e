/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A member that sends to our QPs, or arbelctl, and what it asks of us. Under the device lock. */
#ifndef SOFTHCA_DEVICE_VISITOR_H
#define SOFTHCA_DEVICE_VISITOR_H

#include "softhca/device/protocol.h"

struct visitor;

/* The socket stays the caller's. */
struct visitor *visitor_create(int socket);
void visitor_destroy(struct visitor *visitor);

/* These return 0, or an errno if the connection is of no more use. `fd` stays the caller's. */
int visitor_welcome(struct visitor *visitor);
int visitor_receive(struct visitor *visitor, struct message *message, int fd);

/*
 * Has peers unmap a shared file, and drops the lock to wait a little for them: until they have,
 * the program could not seal the file, nor would its memory be freed.
 */
void visitors_recall_file(uint32_t serial);

#endif
