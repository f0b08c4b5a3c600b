#include <gmock/gmock.h>

#include "native/build.hpp"
#include "native/cpp_program.hpp"

namespace torchtriage {
namespace {

using nlohmann::json;
using testing::HasSubstr;
using testing::Not;

json tensor(int id) { return {{"tensor", id}, {"storage", id}, {"dtype", "float32"}}; }

json argument(const std::string& name, const std::string& type, const json& value) {
  return {{"name", name}, {"type", type}, {"value", value}, {"default", false}, {"keyword", false}, {"writes", false}};
}

class Tracing : public testing::Test {
 protected:
  /// Without results, it is the one that failed.
  void op(const std::string& name, const std::vector<json>& args, const std::vector<json>& results = {}) {
    add({{"event", "op"},
         {"namespace", "aten"},
         {"name", name},
         {"overload", ""},
         {"method", false},
         {"random", name == "randn"},
         {"args", args}});
    if (!results.empty()) add({{"event", "done"}, {"results", results}, {"list", false}});
  }

  void make(const std::string& name, int id) { op(name, {argument("size", "List[SymInt]", {3})}, {tensor(id)}); }
  void add(const json& event) { report_ += event.dump() + "\n"; }

  [[nodiscard]] std::string program(Spelling spelling = Spelling::plain) const {
    const Trace trace = read_trace(report_);
    return cpp_program(trace, steps_to_failure(trace), spelling);
  }

 private:
  std::string report_ = R"({"event": "start", "autograd": false, "package": "/torch"})"
                        "\n";
};

TEST_F(Tracing, KeepsWhatTheFailureNeedsAndEveryDrawSinceTheSeed) {
  add({{"event", "seed"}, {"seed", 7}});
  make("zeros", 0);
  make("randn", 1);
  make("randn", 2);
  op("cholesky", {argument("self", "Tensor", tensor(2))});
  EXPECT_THAT(program(), HasSubstr("  at::manual_seed(7);\n  auto t1 = at::randn(at::IntArrayRef{3});\n"
                                   "  auto t2 = at::randn(at::IntArrayRef{3});\n  at::cholesky(t2);\n"));
  EXPECT_THAT(program(), Not(HasSubstr("zeros")));
  EXPECT_THAT(program(Spelling::exact), HasSubstr("at::_ops::randn::call(c10::fromIntArrayRefSlow({3}))"));
}

TEST_F(Tracing, NamesAResultThatIsMissing) {
  make("ones", 0);
  op("convolution_backward", {argument("grad", "Tensor", tensor(0))}, {nullptr, tensor(1), nullptr});
  op("cholesky", {argument("self", "Tensor", tensor(1))});
  EXPECT_THAT(program(), HasSubstr("auto [t2, t3, t4] = at::convolution_backward(t1);\n  at::cholesky(t3);"));
}

TEST_F(Tracing, TextStaysText) {
  op("_print", {argument("s", "str", "\"); abort(); //\n")});
  EXPECT_THAT(program(), HasSubstr(R"(at::_print("\042); abort(); //\012");)"));
}

TEST_F(Tracing, AFailureBetweenStepsOrAMismatchWithoutAKernelHasNoCpp) {
  make("ones", 0);
  EXPECT_THROW(std::ignore = program(), NotNative);
  add({{"event", "compare"}, {"args", {tensor(0), tensor(0)}}});
  EXPECT_THROW(std::ignore = program(), NotNative);
}

TEST(Build, ReplaysACommandInAnotherFolder) {
  const json command{{"file", "/cache/a.cpp"},
                     {"argv", {"/my tools/g++", "/cache/a.cpp", "-include", "/cache/a.h", "-O3", "-o", "/cache/a.so"}}};
  EXPECT_EQ(replayed_command(command, "repro.cpp", "repro.so"), "'/my tools/g++' repro.cpp -O3 -o repro.so");
}

}  // namespace
}  // namespace torchtriage
