foreach(component IN ITEMS support agent classify sandbox emit native capture oracle report triage explain batch cli)
  add_subdirectory(${component})
endforeach()
