# A user's project, which the tests build against an installed tree.

cmake_minimum_required(VERSION 3.18)
project(consumer C)
find_package(glassheap 0.1 REQUIRED)

add_link_options(-Wl,--as-needed)
foreach(target glassheap static)
  add_executable(silent_${target} silent.c)
  target_link_libraries(silent_${target} PRIVATE glassheap::${target})
endforeach()
foreach(target glassheap static headers)
  add_executable(asks_${target} asks.c)
  target_link_libraries(asks_${target} PRIVATE glassheap::${target})
endforeach()
