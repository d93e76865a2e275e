# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
man_page(rdma_sync_worker 7)
man_page(rdma_sync_create_group 3 rdma_sync_destroy_group rdma_sync_query_worker)
man_page(rdma_sync_activate 3 rdma_sync_cancel_worker rdma_sync_join)
man_page(rdma_sync_send 3 rdma_sync_receive rdma_sync_group_barrier)
man_page(rdma_sync_start_write 3 rdma_sync_start_read rdma_sync_wait_tags)
