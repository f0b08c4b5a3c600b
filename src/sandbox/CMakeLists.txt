add_component(sandbox -O0 tt_support Boost::filesystem Threads::Threads)
