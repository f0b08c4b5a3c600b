#include "native/build.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include "emit/templates.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

using nlohmann::json;
using Words = std::vector<std::string>;

std::string shell_line(Words words) {
  // An equals sign is only special in the first word.
  static const RE2 kFlag(R"(-[\w=,.+/-]+)");
  for (std::string& word : words) word = RE2::FullMatch(word, kFlag) ? word : shell_quote(word);
  return join(words, " ");
}

/// The flags that decide what code is generated. `-D X` becomes one word.
Words code_flags(const Words& argv) {
  static const RE2 kKept(R"(-(D|O|f|m).+)");
  Words flags;
  for (std::size_t i = 1; i < argv.size(); ++i) {
    const std::string word = argv[i] == "-D" && i + 1 < argv.size() ? "-D" + argv[++i] : argv[i];
    if (RE2::FullMatch(word, kKept) && !word.starts_with("-D_GLIBCXX_USE")) flags.push_back(word);
  }
  return flags;
}

std::string cmake_list(const Words& words) {
  static const RE2 kSpecial(R"([\\"$;])");
  static const RE2 kPlain(R"([\w=,.+/-]*)");
  Words quoted;
  for (std::string word : words) {
    const bool plain = RE2::FullMatch(word, kPlain);
    RE2::GlobalReplace(&word, kSpecial, R"(\\\0)");
    quoted.push_back(plain ? word : '"' + word + '"');
  }
  return join(quoted, " ");
}

}  // namespace

Build libtorch_build(const json& install, const json* kernel_command, bool cuda) {
  Build build{install.at("compiler"), {"-std=c++20"}};
  build.flags.push_back(fmt::format("-D_GLIBCXX_USE_CXX11_ABI={:d}", install.at("new_abi").get<bool>()));
  if (kernel_command != nullptr) {
    const Words argv = kernel_command->at("argv");
    build.compiler = argv.at(0);
    std::ranges::copy(code_flags(argv), std::back_inserter(build.flags));
    if (std::ranges::count(argv, "-fopenmp") > 0) build.link_flags.emplace_back("-fopenmp");
  }
  for (const std::string folder : install.at("includes")) build.flags.push_back("-I" + folder);
  for (const std::string folder : install.at("libraries")) {
    build.link_flags.push_back("-L" + folder);
    build.link_flags.push_back("-Wl,-rpath," + folder);
  }
  // What LibTorch itself needs is found when it is loaded, and may be newer than the compiler's own libraries.
  build.link_flags.emplace_back("-Wl,--allow-shlib-undefined");
  if (cuda) build.link_flags.insert(build.link_flags.end(), {"-Wl,--no-as-needed", "-ltorch_cuda"});
  build.link_flags.insert(build.link_flags.end(), {"-ltorch_cpu", "-lc10"});
  return build;
}

std::string build_command(const Build& build, const std::string& source, const std::string& program) {
  return join(
      {shell_line({build.compiler, source, "-o", program}), shell_line(build.flags), shell_line(build.link_flags)},
      " ");
}

std::string replayed_command(const json& command, const std::string& source, const std::string& output) {
  const Words argv = command.at("argv");
  Words words;
  for (std::size_t i = 0; i < argv.size(); ++i) {
    if (argv[i] == "-include") {
      ++i;
    } else {
      words.push_back(argv[i] == command.at("file").get<std::string>() ? source
                      : i > 0 && argv[i - 1] == "-o"                   ? output
                                                                       : argv[i]);
    }
  }
  return shell_line(words);
}

std::string cmake_project(const json& install, const Build& build, bool runs) {
  const auto without = [](Words words, const char* pattern) {
    std::erase_if(words, [&](const std::string& word) { return RE2::PartialMatch(word, pattern); });
    return cmake_list(words);
  };
  // conda keeps what LibTorch depends on beside it.
  std::string prefixes = install.at("cmake");
  for (const std::string folder : install.at("libraries")) prefixes += ";" + folder.substr(0, folder.rfind('/'));
  const std::string options = shell_line({"-DCMAKE_PREFIX_PATH=" + prefixes, "-DCMAKE_CXX_COMPILER=" + build.compiler});
  return fill_template(
      "CMakeLists.txt.in", fmt::arg("options", one_line(options, options.size())),
      fmt::arg("run", runs ? " && build/repro" : ""),
      fmt::arg("target", runs ? "add_executable(repro repro.cpp)" : "add_library(repro SHARED repro.cpp)"),
      fmt::arg("flags", without(build.flags, "^-(I|std=)")),
      fmt::arg("link_flags", without(build.link_flags, "^-[Ll]")));
}

}  // namespace torchtriage
