foreach(component IN ITEMS support agent classify sandbox emit capture oracle report triage cli)
  add_subdirectory(${component})
endforeach()
