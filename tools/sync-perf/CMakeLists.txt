# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
add_library(sync-perf STATIC address.c options.c report.c session.c)
target_compile_definitions(sync-perf PRIVATE ARBEL_VERSION="${PROJECT_VERSION}")
target_link_libraries(sync-perf PUBLIC rdmacm-ext PkgConfig::IBVERBS)

add_executable(rdma_sync_lat latency.c)
target_link_libraries(rdma_sync_lat PRIVATE sync-perf m)
add_executable(rdma_sync_bw bandwidth.c)
target_link_libraries(rdma_sync_bw PRIVATE sync-perf)

install_tools(rdma_sync.bash rdma_sync_lat rdma_sync_bw)
add_subdirectory(man)
