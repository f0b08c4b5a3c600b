add_component(unblock -Og tt_explain)

# The fake lab lives with the tests of triage.
if(TARGET triage_test)
  target_link_libraries(triage_test PRIVATE tt_unblock)
endif()
