add_component(logs -O2 tt_classify archives)

# The tests also write archives, and the static library's writers would need libxml2.
if(TARGET logs_test)
  target_link_options(logs_test PRIVATE LINKER:--no-as-needed -larchive)
endif()
