# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The distribution's programs, with the server on one host and the client on another.

foreach(command "ibv_rc_pingpong -g 0" "ibv_rc_pingpong -e -g 1" "ibv_uc_pingpong -g 1"
                "ibv_ud_pingpong -g 1" "ibv_ud_pingpong -e -g 2")
  pingpong(${command} HOSTS)
endforeach()

foreach(command ib_write_lat ib_send_lat "ib_send_lat -e" "ib_write_bw -b -q 4" ib_read_bw
                "ib_send_bw --use-srq" ib_atomic_bw "ib_write_bw -R")
  perftest(${command} HOSTS SLOW)
endforeach()

rping("" 192.0.2.1 HOSTS)
rping("-S 60000" 2001:db8::1 HOSTS)

if(TARGET mpi-check)
  hosts_test(mpi HOSTS 4 SLOW ENVIRONMENT ASAN_OPTIONS=detect_leaks=0
    COMMAND run-mpi $<TARGET_FILE:arbel-run> $<TARGET_FILE:mpi-check> ${MPI_OVER_UCX})
endif()
