# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
configure_file(rdma_sync_worker.h ${PROJECT_BINARY_DIR}/include/rdma/rdma_sync_worker.h COPYONLY)
target_sources(rdmacm-ext PRIVATE worker.c worker-group.c worker-rank.c worker-transfer.c)
install(FILES rdma_sync_worker.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/rdma)
