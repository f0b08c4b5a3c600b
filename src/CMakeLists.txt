foreach(component IN ITEMS support agent classify logs sandbox emit native capture lab symptom oracle report triage explain unblock batch cli)
  add_subdirectory(${component})
endforeach()
