// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * For rping before rdma-core 59, which closes and frees its event channel while another thread
 * still loops on it. If that thread is late, it fails with EBADF and exits, on any device.
 */
#include <rdma/rdma_cma.h>

__attribute__((visibility("default"))) void
rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
}
