# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
man_page(rdma_sync_lat 1 rdma_sync_bw)
