/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A path as programs read and write it: the SA's PathRecord (IBA 15.2.5.16). */
#ifndef SOFTHCA_CM_PATH_RECORD_H
#define SOFTHCA_CM_PATH_RECORD_H

#include <infiniband/sa.h>
#include <rdma/ib_user_sa.h>

#include "softhca/cm/protocol.h"

/* The one kind of path that a connection can use. */
#define PATH_RECORD_FLAGS (IB_PATH_GMP | IB_PATH_PRIMARY | IB_PATH_BIDIRECTIONAL)

struct ibv_path_record path_record_pack(const struct cm_path *path, uint64_t service_id);
struct cm_path path_record_unpack(const struct ibv_path_record *record);

/* With a field for each value, as RDMA_USER_CM_CMD_QUERY_ROUTE returns it. */
struct ib_user_path_rec path_record_to_user(const struct cm_path *path);

#endif
