# The report page. Its script and styles are bundled in the build folder and embedded in the command. Without
# Node the bundle is empty, and `report --html` says so.

set(GH_WEB_BUILD ${PROJECT_BINARY_DIR}/web)
set(GH_WEB_EMBEDDER ${PROJECT_SOURCE_DIR}/src/cli/outputs/html/bundle.c)

# Runs on every build, so that a page that could not be made is tried again; it returns at once when the page is
# up to date.
add_custom_target(web_bundle
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR}/web -DBUILD=${GH_WEB_BUILD}
          -P ${PROJECT_SOURCE_DIR}/web/bundle.cmake
  BYPRODUCTS ${GH_WEB_BUILD}/page.html ${GH_WEB_BUILD}/licenses.txt VERBATIM)
add_dependencies(gh_cli web_bundle)
set_source_files_properties(${GH_WEB_EMBEDDER} PROPERTIES
  OBJECT_DEPENDS ${GH_WEB_BUILD}/page.html COMPILE_DEFINITIONS GH_PAGE_PATH="${GH_WEB_BUILD}/page.html")

# The checkers and the browser driver go in web/node_modules, where editors look for them too.
set(GH_WEB_TOOLS ${PROJECT_SOURCE_DIR}/web/node_modules/.package-lock.json)
add_custom_command(OUTPUT ${GH_WEB_TOOLS}
  COMMAND npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
  DEPENDS ${PROJECT_SOURCE_DIR}/web/package-lock.json WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/web VERBATIM)
add_custom_target(web_tools DEPENDS ${GH_WEB_TOOLS})
add_custom_target(web_lint COMMAND npm run --silent lint WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/web VERBATIM)

# The types of the JSON's figures come from the model's tables. Only the checkers need them.
set(GH_WEB_TYPES ${PROJECT_SOURCE_DIR}/web/generated/figures.d.ts)
add_executable(web_types_writer EXCLUDE_FROM_ALL web/types.c src/cli/model/model.c src/inspect/snapshot.c)
add_custom_command(OUTPUT ${GH_WEB_TYPES}
  COMMAND ${CMAKE_COMMAND} -E make_directory ${PROJECT_SOURCE_DIR}/web/generated
  COMMAND web_types_writer ${GH_WEB_TYPES} DEPENDS web_types_writer VERBATIM)
add_custom_target(web_types DEPENDS ${GH_WEB_TYPES})
add_dependencies(web_lint web_tools web_types)
