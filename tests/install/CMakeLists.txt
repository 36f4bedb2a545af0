# A sanitized command is not what gets installed.
if(NOT GLASSHEAP_SANITIZE)
  gh_add_pytests()
endif()
