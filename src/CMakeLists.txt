foreach(component IN ITEMS support agent classify sandbox emit native capture lab symptom oracle report triage explain batch cli)
  add_subdirectory(${component})
endforeach()
