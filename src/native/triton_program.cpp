#include "native/triton_program.hpp"

#include <map>

#include <fmt/format.h>
#include <re2/re2.h>

#include "emit/layout.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

using nlohmann::json;
using Words = std::vector<std::string>;

/// Without the decorator by which Inductor tunes and launches it.
std::string plain_kernel(std::string source) {
  const std::size_t jit = source.find("@triton.jit\ndef ", source.find("@triton_heuristics"));
  if (jit == std::string::npos) throw NotNative("its kernel is not of a known form");
  const std::size_t tuner = source.find("@triton_heuristics");
  source.replace(tuner, jit - tuner, "\n");
  source.erase(source.find_last_not_of(" \n") + 1);
  return source.erase(0, source.find_first_not_of('\n')) + "\n\n\n";
}

std::string number(const std::string& text) {
  return text == "inf" || text == "-inf" || text == "nan" ? "float(\"" + text + "\")" : text;
}

class Writer {
 public:
  std::string write(const std::vector<json>& steps) {
    for (const json& step : steps) {
      const std::string kind = step.at("event");
      if (kind == "op") op(step);
      if (kind == "kernel") kernel(step);
      if (kind == "given") given(step);
      if (kind == "seed") body_.push_back("torch.manual_seed(" + step.at("seed").dump() + ")");
      if (kind == "compare") {
        body_.push_back(fmt::format("torch.testing.assert_close({}, {}, rtol={}, atol={}, equal_nan={})",
                                    value(step["args"].at(0)), value(step["args"].at(1)), step.at("rtol").dump(),
                                    step.at("atol").dump(), value(step.at("equal_nan"))));
      }
    }
    if (steps.back().at("event") != "compare") body_.emplace_back("torch.cuda.synchronize()");
    return "import torch\n" + kernels_ + wrapped(body_) + "\n";
  }

 private:
  std::string value(const json& given) const {
    if (given.is_null()) return "None";
    if (given.is_boolean()) return given == true ? "True" : "False";
    if (given.is_string()) return python_quote(given.get<std::string>());
    if (given.is_number()) return given.dump();
    if (given.is_array()) {
      Words words;
      for (const json& item : given) words.push_back(value(item));
      return "[" + join(words, ", ") + "]";
    }
    if (given.contains("tensor")) return names_.at(given["tensor"]);
    if (given.contains("unknown")) throw NotNative("an op takes a " + given["unknown"].get<std::string>());
    const std::string text = given.front();
    return given.contains("float") ? number(text) : given.contains("device") ? python_quote(text) : "torch." + text;
  }

  std::string declare(const json& step) {
    Words names;
    bool any_new = false;
    for (const json& result : step.value("results", json::array())) {
      if (result.is_null()) {
        names.emplace_back("_");
        continue;
      }
      const auto [entry, is_new] = names_.try_emplace(result.at("tensor"), "t" + std::to_string(names_.size() + 1));
      names.push_back(entry->second);
      any_new = any_new || is_new;
    }
    return any_new ? join(names, ", ") + (step.value("list", false) ? ", = " : " = ") : "";
  }

  void op(const json& step) {
    Words words;
    bool skipped = false;
    for (const json& arg : step.at("args")) {
      const bool usual = arg.at("default") == true || arg.at("name") == "pin_memory";
      skipped = skipped || usual || arg.at("keyword") == true;
      if (!usual) words.push_back((skipped ? arg["name"].get<std::string>() + "=" : "") + value(arg.at("value")));
    }
    if (const std::string dtype = dtype_by_default(step); !dtype.empty()) words.push_back("dtype=torch." + dtype);
    const std::string name = step.at("namespace").get<std::string>() + "." + step.at("name").get<std::string>();
    body_.push_back(fmt::format("{}torch.ops.{}({})", declare(step), name, join(words, ", ")));
  }

  void given(const json& step) {
    const json& result = step.at("results").at(0);
    const json& described = step.at("value");
    std::string source;
    if (result.at("storage") != result.at("tensor")) {
      source = fmt::format("{}.as_strided({}, {}, {})", names_.at(result["storage"]), value(described.at("sizes")),
                           value(described.at("strides")), step.at("offset").dump());
    } else if (step.contains("elements")) {
      Words elements;
      for (const json& element : step["elements"]) elements.push_back(number(element));
      source = fmt::format(
          "torch.empty_strided({0}, {1}, {2}).copy_(torch.tensor([{3}], {2}).view({0}))", value(described.at("sizes")),
          value(described.at("strides")),
          "dtype=torch." + described.at("dtype").get<std::string>() + ", device=" + value(described.at("device")),
          join(elements, ", "));
    } else {
      throw NotNative("it needs a tensor that is too large to write out");
    }
    body_.push_back(declare(step) + source);
  }

  void kernel(const json& step) {
    if (!is_triton_kernel(step)) throw NotNative("it runs both C++ and Triton kernels");
    if (!RE2::FullMatch(step.at("grid").get<std::string>(), "Grid[123]D"))
      throw NotNative("its kernel is launched on a grid that torchtriage cannot write");
    const auto [known, is_new] = kernel_names_.try_emplace(step.at("source"), step.at("name"));
    if (is_new) {
      while (mentions(kernels_, known->second)) known->second += "_";
      kernels_ += replace_word(plain_kernel(known->first), step["name"].get<std::string>(), known->second);
    }
    const json& constants = step.at("constants");
    Words words;
    Words grid;
    for (const std::string parameter : step.at("parameters")) {
      if (constants.contains(parameter)) {
        words.push_back(parameter + "=" + value(constants[parameter]));
        continue;
      }
      const json& argument = step.at("args").at(words.size());
      words.push_back(value(argument));
      if (parameter != "xnumel" && parameter != "ynumel" && parameter != "znumel") continue;
      const auto block = constants.value(std::string(1, static_cast<char>(std::toupper(parameter[0]))) + "BLOCK", 1);
      grid.insert(grid.begin(), std::to_string((argument.get<std::int64_t>() + block - 1) / block));
    }
    body_.push_back(fmt::format("{}[({},)]({}, num_warps={}, debug=True, sanitize_overflow=False)", known->second,
                                join(grid, ", "), join(words, ", "), step.at("warps").dump()));
  }

  std::string kernels_;
  std::map<std::string, std::string> kernel_names_;
  Lines body_;
  std::map<std::int64_t, std::string> names_;
};

}  // namespace

std::string triton_program(const std::vector<json>& steps) { return Writer().write(steps); }

std::string triton_launch(const json& definition) {
  static const std::map<std::string, std::string> kDtypes{
      {"fp64", "float64"}, {"fp32", "float32"}, {"fp16", "float16"}, {"bf16", "bfloat16"}, {"i64", "int64"},
      {"i32", "int32"},    {"i16", "int16"},    {"i8", "int8"},      {"u8", "uint8"},      {"i1", "bool"}};
  static const RE2 kSignature(R"('signature': \{([^}]*)\})");
  static const RE2 kType(R"(: '(\*?)(\w+)')");
  const std::string source = definition.at("source");
  std::string signature;
  RE2::PartialMatch(source, kSignature, &signature);
  Words words;
  re2::StringPiece rest(signature);
  for (std::string pointer, type; RE2::FindAndConsume(&rest, kType, &pointer, &type);) {
    const std::string dtype = kDtypes.contains(type) ? kDtypes.at(type) : "uint8";
    words.push_back(pointer.empty() ? "16" : "torch.zeros(4096, dtype=torch." + dtype + ", device=\"cuda\")");
  }
  const std::string launch = definition.at("name").get<std::string>() + "[(1,)](" + join(words, ", ") + ")";
  return "import torch\n" + plain_kernel(source) + wrapped({launch}) + "\n";
}

}  // namespace torchtriage
