#include "native/cpp_program.hpp"

#include <map>
#include <set>

#include <fmt/format.h>
#include <re2/re2.h>

#include "emit/layout.hpp"
#include "emit/templates.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

using nlohmann::json;
using Words = std::vector<std::string>;

std::string enumerator(const std::string& name) {
  static const std::map<std::string, std::string> kNames{{"float32", "kFloat"},
                                                         {"float64", "kDouble"},
                                                         {"float16", "kHalf"},
                                                         {"bfloat16", "kBFloat16"},
                                                         {"int64", "kLong"},
                                                         {"int32", "kInt"},
                                                         {"int16", "kShort"},
                                                         {"int8", "kChar"},
                                                         {"uint8", "kByte"},
                                                         {"uint16", "kUInt16"},
                                                         {"uint32", "kUInt32"},
                                                         {"uint64", "kUInt64"},
                                                         {"bool", "kBool"},
                                                         {"complex64", "kComplexFloat"},
                                                         {"complex128", "kComplexDouble"},
                                                         {"float8_e4m3fn", "kFloat8_e4m3fn"},
                                                         {"float8_e5m2", "kFloat8_e5m2"},
                                                         {"strided", "kStrided"},
                                                         {"cpu", "kCPU"},
                                                         {"cuda", "kCUDA"},
                                                         {"contiguous_format", "MemoryFormat::Contiguous"},
                                                         {"preserve_format", "MemoryFormat::Preserve"},
                                                         {"channels_last", "MemoryFormat::ChannelsLast"},
                                                         {"channels_last_3d", "MemoryFormat::ChannelsLast3d"}};
  const auto found = kNames.find(name.substr(0, name.find(':')));
  if (found == kNames.end()) throw NotNative("torchtriage cannot write " + name + " in C++");
  return "at::" + found->second;
}

/// From Python's repr of a number.
std::string number(const std::string& text) {
  static const std::map<std::string, std::string> kWords{
      {"inf", "INFINITY"}, {"-inf", "-INFINITY"}, {"nan", "NAN"}, {"True", "1"}, {"False", "0"}};
  return kWords.contains(text) ? kWords.at(text) : text;
}

std::string string_literal(const std::string& text) {
  std::string literal = "\"";
  for (const unsigned char c : text) {
    const bool plain = c >= ' ' && c <= '~' && c != '"' && c != '\\' && c != '?';
    literal += plain ? std::string(1, static_cast<char>(c)) : fmt::format("\\{:03o}", c);
  }
  return literal + "\"";
}

std::string options(const std::string& dtype, const std::string& device) {
  if (device.empty() || device == "cpu") return dtype.empty() ? "at::TensorOptions()" : enumerator(dtype);
  return "at::device(" + enumerator(device) + ")" + (dtype.empty() ? "" : ".dtype(" + enumerator(dtype) + ")");
}

class Writer {
 public:
  Writer(const Trace& trace, Spelling spelling) : trace_(trace), spelling_(spelling) {}

  std::string write(const std::vector<json>& steps) {
    for (const json& step : steps) {
      const std::string kind = step.at("event");
      if (kind == "op") op(step);
      if (kind == "kernel") kernel(step);
      if (kind == "given") given(step);
      if (kind == "seed") body_.push_back(fmt::format("at::manual_seed({});", step.at("seed").dump()));
      if (kind == "leaf") body_.push_back(value(step.at("args").at(0)) + ".requires_grad_();");
      if (kind == "backward" || kind == "grad") autograd(step);
      if (kind == "compare") compare(step);
    }
    Lines lines;
    for (const std::string& line : body_) lines.push_back(line.empty() ? "" : "  " + line);
    Lines includes{"#include <cmath>", "#include <iostream>", ""};
    includes.insert(includes.end(), includes_.begin(), includes_.end());
    return fill_template("program.cpp.in", fmt::arg("includes", join(includes, "\n")), fmt::arg("kernels", kernels_),
                         fmt::arg("body", wrapped(lines)));
  }

 private:
  std::string value(const json& given, const std::string& type = "") const {
    if (given.is_null()) return type.find("Tensor") == std::string::npos ? "std::nullopt" : "at::Tensor()";
    if (given.is_string()) return string_literal(given);
    if (given.is_array()) return list(given, type);
    if (given.contains("tensor")) return names_.at(given["tensor"]);
    if (given.contains("unknown")) throw NotNative("an op takes a " + given["unknown"].get<std::string>());
    if (given.is_object() && !given.contains("float")) return enumerator(given.front());
    std::string text = given.is_object() ? number(given["float"]) : given.dump();
    // A schema gives the defaults of these as numbers.
    for (const char* name : {"ScalarType", "MemoryFormat", "Layout"}) {
      if (type.find(name) != std::string::npos) return fmt::format("static_cast<at::{}>({})", name, text);
    }
    if (type != "Tensor" || spelling_ == Spelling::plain) return text;
    return "at::native::wrapped_scalar_tensor(" + text + ")";
  }

  std::string list(const json& items, const std::string& type) const {
    Words words;
    for (const json& item : items) words.push_back(value(item));
    std::string braced = "{" + join(words, ", ") + "}";
    if (type.find("List[Optional[Tensor]]") != std::string::npos)
      return "c10::List<std::optional<at::Tensor>>" + braced;
    if (type.find("List[int]") == std::string::npos && type.find("List[SymInt]") == std::string::npos) return braced;
    if (spelling_ == Spelling::exact && type.find("SymInt") != std::string::npos)
      return "c10::fromIntArrayRefSlow(" + braced + ")";
    // Fewer than two numbers in braces would also suit other overloads.
    return items.size() < 2 || type.starts_with("Optional") ? "at::IntArrayRef" + braced : braced;
  }

  std::string declare(const json& results, bool as_list, const std::string& stem = "t") {
    const auto is_known = [&](const json& result) { return result.is_null() || names_.contains(result.at("tensor")); };
    if (std::ranges::all_of(results, is_known)) return "";
    const auto fresh = [&] { return stem + std::to_string(++counts_[stem]); };
    Words names;
    const std::string whole = as_list ? fresh() : "";
    for (const json& result : results) {
      names.push_back(as_list ? fmt::format("{}[{}]", whole, names.size()) : fresh());
      if (!result.is_null()) names_.try_emplace(result.at("tensor"), names.back());
    }
    if (as_list || names.size() == 1) return "auto " + (as_list ? whole : names[0]) + " = ";
    return "auto [" + join(names, ", ") + "] = ";
  }

  /// The four arguments that say what kind of tensor to make are one in the plain spelling.
  Words plain_arguments(const json& args) const {
    const auto field = [&](const char* name) {
      const auto found = std::ranges::find(args, name, [](const json& arg) { return arg.at("name"); });
      return found != args.end() && found->at("value").is_object() ? found->at("value").front().get<std::string>() : "";
    };
    const bool makes = std::ranges::any_of(args, [](const json& arg) { return arg.at("name") == "pin_memory"; });
    Words outs;
    Words words;
    std::size_t needed = 0;
    for (const json& arg : args) {
      const std::string name = arg.at("name");
      if (makes && (name == "layout" || name == "device" || name == "pin_memory")) continue;
      if (name == "memory_format" && arg.at("value") == json{{"memory_format", "preserve_format"}}) continue;
      if (arg.at("keyword") == true && arg.at("writes") == true) {
        outs.push_back(value(arg.at("value")));
      } else if (makes && name == "dtype") {
        words.push_back(options(field("dtype"), field("device")));
        if (words.back() != "at::TensorOptions()") needed = words.size();
      } else {
        words.push_back(value(arg.at("value"), arg.at("type")));
        if (arg.at("default") == false) needed = words.size();
      }
    }
    words.resize(needed);
    words.insert(words.begin(), outs.begin(), outs.end());
    return words;
  }

  void op(const json& step) {
    const std::string name = step.at("name");
    if (step.at("namespace") != "aten")
      throw NotNative("it calls " + step["namespace"].get<std::string>() + "::" + name + ", which ATen does not have");
    if (trace_.install.at("autograd") == true && step.at("grad") != std::exchange(grad_, step.at("grad"))) {
      includes_.emplace("#include <ATen/core/grad_mode.h>");
      body_.push_back(fmt::format("at::GradMode::set_enabled({});", grad_));
    }

    json args = step.at("args");
    for (json& arg : args) {
      if (arg.at("name") == "dtype" && !dtype_by_default(step).empty())
        arg["value"] = {{"dtype", dtype_by_default(step)}};
    }
    const auto is_out = [](const json& arg) { return arg.at("keyword") == true && arg.at("writes") == true; };
    std::string call;
    if (spelling_ == Spelling::exact) {
      Words words;
      for (const json& arg : args) words.push_back(value(arg.at("value"), arg.at("type")));
      const std::string overload = step.at("overload");
      call = fmt::format("at::_ops::{}{}::call({})", name, overload.empty() ? "" : "_" + overload, join(words, ", "));
    } else if (const Words words = plain_arguments(args); step.at("method") == true) {
      call = fmt::format("{}.{}({})", words.at(0), name, join({words.begin() + 1, words.end()}, ", "));
    } else {
      call = fmt::format("at::{}{}({})", name, std::ranges::any_of(args, is_out) ? "_out" : "", join(words, ", "));
    }
    const std::string stem = name == "empty_strided" ? "buffer" : "t";
    body_.push_back(declare(step.value("results", json::array()), step.value("list", false), stem) + call + ";");
  }

  void given(const json& step) {
    const json& result = step.at("results").at(0);
    const json& described = step.at("value");
    if (!described.contains("sizes")) throw NotNative("it takes a tensor that is not dense");
    const std::string sizes = list(described["sizes"], "List[int]");
    std::string source;
    if (result.at("storage") != result.at("tensor")) {
      source = fmt::format("{}.as_strided({}, {}, {})", names_.at(result["storage"]), list(described["sizes"], ""),
                           list(described.at("strides"), ""), step.at("offset").dump());
    } else if (step.contains("elements")) {
      Words elements;
      for (const json& element : step["elements"]) elements.push_back(number(element));
      const std::string dtype = described.at("dtype");
      source = fmt::format("at::tensor(std::vector<{}>{{{}}}).to({}).view({})",
                           dtype.find("float") == std::string::npos ? "int64_t" : "double", join(elements, ", "),
                           options(dtype, described.at("device")), sizes);
      Value layout{.strides = described.at("strides")};
      for (const std::int64_t size : described["sizes"]) layout.dims.push_back({size});
      if (!is_contiguous(layout)) {
        source = fmt::format("at::empty_strided({}, {}, {}).copy_({})", sizes, list(described["strides"], "List[int]"),
                             options(dtype, described["device"]), source);
      }
    } else {
      throw NotNative("it needs a tensor that is too large to write out");
    }
    body_.push_back(declare(step["results"], false) + source + ";");
  }

  void kernel(const json& step) {
    if (is_triton_kernel(step)) throw NotNative("its kernels are written in Triton");
    const auto [known, is_new] = kernel_names_.try_emplace(step.at("source"), step.at("name"));
    if (is_new) {
      while (mentions(kernels_, known->second)) known->second += "_";
      const std::string source = replace_word(without_python(step["source"], trace_.install), "kernel", known->second);
      kernels_ += "\n// As Inductor generated it.\n";
      for (const std::string_view line : lines_of(source)) {
        if (line.starts_with("#include")) {
          includes_.emplace(line);
        } else if (line.find_first_not_of(' ') != std::string_view::npos) {
          kernels_.append(line) += '\n';
        }
      }
    }
    Words words;
    for (const json& argument : step.at("args")) {
      const std::string type = step.at("types").at(words.size());
      words.push_back(type.ends_with('*') ? fmt::format("static_cast<{}>({}.data_ptr())", type, value(argument))
                                          : value(argument));
    }
    body_.push_back(known->second + "(" + join(words, ", ") + ");");
  }

  void autograd(const json& step) {
    const json& args = step.at("args");
    const json& flags = step.at("flags");
    if (step["event"] == "backward" && args.at(0).size() == 1 && args.at(1).empty() && args.at(2).empty() &&
        flags.at(0) == false) {
      body_.push_back(value(args[0][0]) + ".backward();");
      return;
    }
    includes_.emplace("#include <torch/autograd.h>");
    const std::string outputs = value(args.at(0));
    const std::string rest = fmt::format("{}, {}, {}", value(args.at(1)), flags.at(0).dump(), flags.at(1).dump());
    const std::string inputs = value(args.at(2));
    body_.push_back(step["event"] == "backward"
                        ? fmt::format("torch::autograd::backward({}, {}, {});", outputs, rest, inputs)
                        : fmt::format("{}torch::autograd::grad({}, {}, {}, {});",
                                      declare(step.value("results", json::array()), true), outputs, inputs, rest,
                                      flags.at(2).dump()));
  }

  void compare(const json& step) {
    const json& args = step.at("args");
    if (!args.at(0).contains("tensor") || !args.at(1).contains("tensor"))
      throw NotNative("the wrong value is computed in Python");
    if (kernels_.empty()) throw NotNative("no generated kernel takes part: the compiler chose the wrong ATen calls");
    const std::string text =
        fill_template("compare.cpp.in", fmt::arg("got", value(args[0])), fmt::arg("expected", value(args[1])),
                      fmt::arg("rtol", step.at("rtol").dump()), fmt::arg("atol", step.at("atol").dump()),
                      fmt::arg("equal_nan", step.at("equal_nan").dump()));
    for (const std::string_view line : lines_of(text)) body_.emplace_back(line);
  }

  const Trace& trace_;
  Spelling spelling_;
  std::set<std::string> includes_{"#include <ATen/ATen.h>"};
  std::string kernels_;
  Lines body_;
  std::map<std::int64_t, std::string> names_;
  std::map<std::string, int> counts_;
  std::map<std::string, std::string> kernel_names_;
  bool grad_ = true;
};

}  // namespace

std::string cpp_program(const Trace& trace, const std::vector<json>& steps, Spelling spelling) {
  return Writer(trace, spelling).write(steps);
}

std::string without_python(std::string source, const json& install) {
  source.erase(std::min(source.find("// Python bindings"), source.size()));
  // Before 2.8 the prefix is copied into the cache.
  static const RE2 kCachedPrefix(R"(#include ".*/c[a-z0-9]{51}\.h")");
  const std::string prefix = install.at("package").get<std::string>() + "/_inductor/codegen/cpp_prefix.h";
  if (re2::StringPiece found; kCachedPrefix.Match(source, 0, source.size(), RE2::UNANCHORED, &found, 1))
    source.replace(static_cast<std::size_t>(found.data() - source.data()), found.size(), "#include \"" + prefix + "\"");
  source.erase(source.find_last_not_of(" \n") + 1);
  return source.erase(0, source.find_first_not_of('\n')) + "\n";
}

}  // namespace torchtriage
