# cmake -DSOURCE=web -DBUILD=build/web -P bundle.cmake
#
# Makes BUILD/page.html and BUILD/licenses.txt. If it cannot, it warns and leaves both empty, so that the rest of
# glassheap still builds.

cmake_minimum_required(VERSION 3.18)

# Sets `digest` to a hash of the named files, and `stale` if the stamp holds another.
function(compare_with_stamp stamp)
  set(hashes "")
  foreach(file ${ARGN})
    file(SHA256 ${SOURCE}/${file} hash)
    string(APPEND hashes "${hash} ${file}\n")
  endforeach()
  set(recorded "")
  if(EXISTS ${stamp})
    file(READ ${stamp} recorded)
  endif()
  string(COMPARE NOTEQUAL "${hashes}" "${recorded}" differs)
  set(digest "${hashes}" PARENT_SCOPE)
  set(stale ${differs} PARENT_SCOPE)
endfunction()

# Runs a command in BUILD, and ends the script with an empty page if it fails.
macro(run_or_give_up what)
  execute_process(COMMAND ${ARGN} WORKING_DIRECTORY ${BUILD} RESULT_VARIABLE result TIMEOUT 300)
  if(NOT result EQUAL 0)
    message(WARNING "Building without the report page: ${what} failed (${result}). "
                    "For `glassheap report --html`, install Node.js 18 or later and npm, and build again.")
    # Unlike WRITE, this leaves an empty file alone, so nothing is linked again.
    file(CONFIGURE OUTPUT ${BUILD}/page.html CONTENT "")
    file(WRITE ${BUILD}/licenses.txt "")
    return()
  endif()
endmacro()

set(manifests package.json package-lock.json)
file(GLOB_RECURSE sources RELATIVE ${SOURCE} ${SOURCE}/src/*)
compare_with_stamp(${BUILD}/page.stamp ${manifests} bundle.js ${sources})
if(NOT stale AND EXISTS ${BUILD}/page.html)
  return()
endif()
set(page_digest "${digest}")

file(REMOVE_RECURSE ${BUILD}/page.stamp ${BUILD}/src)
file(MAKE_DIRECTORY ${BUILD})
file(COPY ${SOURCE}/src DESTINATION ${BUILD})
foreach(file ${manifests} bundle.js)
  configure_file(${SOURCE}/${file} ${BUILD}/${file} COPYONLY)
endforeach()

compare_with_stamp(${BUILD}/node_modules/stamp ${manifests})
if(stale)
  run_or_give_up("npm ci" npm ci --omit=dev --ignore-scripts --no-audit --no-fund --prefer-offline
                 --fetch-retries=1 --fetch-retry-mintimeout=1000 --loglevel=error)
  file(WRITE ${BUILD}/node_modules/stamp "${digest}")
endif()
run_or_give_up("bundling" node bundle.js)
file(WRITE ${BUILD}/page.stamp "${page_digest}")
