#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "minimizer/source/source.hpp"

namespace torchtriage {

/// The text of a repro, and the data files that it loads, by the names that it loads them under.
struct Script {
  std::string text;
  std::map<std::string, std::filesystem::path> files;

  /// The files are the user's, and the script may write to them. Otherwise they are tensors that it only loads.
  bool owns_files = false;
  /// It compares a function of nothing but its arguments, so the agent can measure each call against float64.
  bool measurable = false;
  /// How many ops it gives the compiler, or 0 if that is not known.
  std::int64_t ops = 0;

  bool operator==(const Script&) const = default;
};

Script render(const Source& source);

/// The script with a timer that ends it, printing the stack, if compiling takes longer than this.
Script with_time_limit(Script script, int seconds);

/// Whether it loads a pretrained model by name.
bool downloads(const Script& script);

/// Whether the text names a CUDA device. The word alone also stands in settings that a program on a CPU can make.
bool names_a_gpu(std::string_view text);

/// The text with the CPU in place of each CUDA device that it names.
std::string moved_to_cpu(std::string text);

/// Whether the text calls an exporter, of torch.export or of ONNX.
bool exports(const std::string& text);

/// Import statements for the large modules that PyTorch would load only as the script runs.
std::vector<std::string> heavy_imports(const std::string& text);

/// A hash of the text and of which data it loads. It does not depend on the folders that the data lies in.
std::string identity_of(const Script& script);

}  // namespace torchtriage
