add_component(sandbox tt_support Boost::filesystem Threads::Threads)
