# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
man_page(arbeldv 7)
man_page(arbeldv_query_device 3 arbeldv_is_supported)
man_page(arbeldv_create_eq 3 arbeldv_destroy_eq arbeldv_query_eq)
man_page(arbeldv_bind_cq 3 arbeldv_unbind_cq arbeldv_subscribe_eq)
man_page(arbeldv_poll_eq 3 arbeldv_update_eq_ci arbeldv_arm_eq arbeldv_wait_eq)
man_page(arbeldv_map_eq 3 arbeldv_decode_eqe)
man_page(arbeldv_read_page_fault 3 arbeldv_resume_page_fault arbeldv_fail_page_fault)
man_page(arbeldv_query_paging 3)
man_page(arbeldv_create_sync 3 arbeldv_destroy_sync arbeldv_sync_get arbeldv_sync_add
         arbeldv_sync_set)
man_page(arbeldv_sync_arm 3 arbeldv_sync_disarm arbeldv_wc_sync_value arbeldv_wc_read_sync_value)
man_page(arbeldv_sync_export 3 arbeldv_sync_import)
man_page(arbeldv_comp_cntr_sync 3)
