/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Our mappings of a peer's shared memory: the other half of shared-file.h. */
#ifndef SOFTHCA_MEMORY_PEER_FILE_H
#define SOFTHCA_MEMORY_PEER_FILE_H

#include "softhca/fabric/peer.h"

/* Our pointer to the peer's address in that file. NULL if it has yet to come; it is asked for. */
void *peer_file_pointer(struct peer *peer, uint32_t serial, uint64_t address, uint64_t length);

/* These are for the agent. `fd` is what came with MESSAGE_FILE, and is closed. */
void peer_file_map(struct peer *peer, uint32_t serial, int fd);
/* Unmaps the files that no region of the peer's lies in any more, or all of them. */
void peer_files_unmap(struct peer *peer, bool all);

#endif
