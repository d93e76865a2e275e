# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
include(${PROJECT_SOURCE_DIR}/cmake/man.cmake)
man_page(arbel-run 1)
