# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
sync_test(workers SOURCES group.c life.c messages.c barrier.c transfers.c local.c LOCAL)
sync_test(workers-remote SOURCES group.c transfers.c remote.c)
