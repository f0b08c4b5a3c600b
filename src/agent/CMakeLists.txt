add_component(agent -Og tt_support)
embed_files(tt_agent agent_files ${CMAKE_CURRENT_SOURCE_DIR} *.py)
