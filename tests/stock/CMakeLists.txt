# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The distribution's own programs, unmodified, under arbel-run.

# stock_test(RUN <command>... [LAUNCH <arbel-run option>...] [CHECK <run-stock option>...]
#            [NOBODY] [SLOW])
# The test is named after what it runs. FIXED holds arguments that the name leaves out.
function(stock_test)
  cmake_parse_arguments(PARSE_ARGV 0 arg "NOBODY;SLOW" "" "RUN;FIXED;LAUNCH;CHECK")
  set(words ${arg_RUN} ${arg_LAUNCH})
  set(labels stock)
  if(arg_NOBODY)
    list(APPEND words nobody)
    list(APPEND arg_CHECK -u)
  endif()
  if(arg_SLOW)
    list(APPEND labels slow)
  endif()
  string(REGEX REPLACE "[-;=]+" "-" name "${words}")
  add_test(NAME stock/${name}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run-stock ${arg_CHECK}
      -- $<TARGET_FILE:arbel-run> ${arg_LAUNCH} -- ${arg_RUN} ${arg_FIXED})
  # Server and client each spin on a core. Their leaks are not ours to report.
  set_tests_properties(stock/${name} PROPERTIES
    RUN_SERIAL ON LABELS "${labels}" SKIP_RETURN_CODE 77 TIMEOUT 200
    ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)
endfunction()

# pingpong("<command>" [<stock_test argument>...])
# -c prints a mismatch but still exits with 0. The receive queue is short so that it wraps.
function(pingpong command)
  separate_arguments(command)
  set(result "^200 iters in ")
  stock_test(RUN ${command} FIXED -c -n 200 -r 48 ${ARGN}
    CHECK -c ${result} -s ${result} -x "invalid data")
endfunction()

# perftest("<command>" [<stock_test argument>...])
# Expects a row of results for each size. Its figures are not judged.
function(perftest command)
  set(iterations 400)
  set(sizes "[0-9]+")
  if(command MATCHES " -a")
    set(iterations 20)
    set(last_power 23)
    if(command MATCHES " -c UD")
      set(last_power 12)
    endif()
    set(sizes)
    foreach(power RANGE 1 ${last_power})
      math(EXPR size "1 << ${power}")
      list(APPEND sizes ${size})
    endforeach()
    list(APPEND ARGN SLOW)
  endif()
  set(total ${iterations})
  if(command MATCHES " -q ([0-9]+)")
    math(EXPR total "${iterations} * ${CMAKE_MATCH_1}")
  endif()
  foreach(size IN LISTS sizes)
    list(APPEND rows -c "^ ${size} +${total} ")
  endforeach()
  separate_arguments(command)
  stock_test(RUN ${command} FIXED -F -n ${iterations} ${ARGN}
    CHECK ${rows} -x "Couldn't|Failed|Unable|with error")
endfunction()

set(link_layer_roce Ethernet)
set(link_layer_ib InfiniBand)
set(gid_roce 1)
set(gid_ib 0)
foreach(link roce ib)
  stock_test(RUN ibv_devices LAUNCH --link ${link} CHECK -1 -c "^ +arbel0\\s+[0-9a-f]{16}$")
  stock_test(RUN ibv_devinfo -v LAUNCH --link ${link}
    CHECK -1 -c "^hca_id:\\s+arbel0$" -c "vendor_part_id:\\s+25218$" -c "state:\\s+PORT_ACTIVE"
      -c "link_layer:\\s+${link_layer_${link}}$" -c "GID.  0.:\\s+fe80:" -x "Failed")
  foreach(kind rc uc ud srq)
    foreach(options "" " -e" " -g ${gid_${link}}" " -e -g ${gid_${link}}")
      pingpong("ibv_${kind}_pingpong${options}" LAUNCH --link ${link})
    endforeach()
  endforeach()
endforeach()

# perftest has -b, -q and -l for bandwidth only, -e for all but writes, UC for sends and
# writes, and UD and --use-srq for sends.
foreach(verb write read send)
  perftest("ib_${verb}_lat -a")
  perftest("ib_${verb}_bw -a")
endforeach()
foreach(verb write read send atomic)
  perftest("ib_${verb}_lat")
  foreach(options "" " -b" " -q 4" " -l 8")
    perftest("ib_${verb}_bw${options}")
  endforeach()
endforeach()
foreach(figure lat bw)
  perftest("ib_atomic_${figure} -A CMP_AND_SWAP")
  perftest("ib_atomic_${figure} -e")
  perftest("ib_read_${figure} -e")
  perftest("ib_write_${figure} -c UC")
  foreach(options "-e" "--use-srq" "-c UC" "-c UD")
    perftest("ib_send_${figure} ${options}")
  endforeach()
endforeach()
perftest("ib_send_bw -a -c UD")
perftest("ib_send_bw -b -q 4 -l 8 --use-srq")
perftest("ib_send_lat -I 236 -s 200")
perftest("ib_write_bw" LAUNCH --link ib)
perftest("ib_send_lat -c UD" LAUNCH --link ib)

foreach(way cma agent)
  foreach(command ibv_rc_pingpong "ibv_uc_pingpong -e" "ibv_ud_pingpong -g 1" "ibv_srq_pingpong -e")
    pingpong(${command} LAUNCH --memory ${way})
  endforeach()
  foreach(command ib_write_lat "ib_write_bw -b" "ib_read_bw -q 4" "ib_send_bw -l 8" ib_atomic_bw)
    perftest(${command} LAUNCH --memory ${way})
  endforeach()
endforeach()

stock_test(RUN ibv_devinfo -v NOBODY CHECK -1 -c "state:\\s+PORT_ACTIVE")
pingpong("ibv_rc_pingpong -e" NOBODY)
foreach(way auto cma agent)
  perftest("ib_write_bw" LAUNCH --memory ${way} NOBODY)
endforeach()
perftest("ib_send_lat" NOBODY)
