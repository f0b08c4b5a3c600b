#pragma once

#include <array>
#include <fstream>

#include "classify/classifier.hpp"
#include "sandbox/process.hpp"
#include "support/files.hpp"

namespace torchtriage {

/// Takes a program's two streams as one log: classifies all of it, and keeps its beginning and its end in a file.
class LogFile {
 public:
  LogFile(fs::path path, ClassifyOptions options);

  void add(Stream stream, std::string_view bytes);
  /// Completes the file, and hands over the classifier for its verdict. Throws std::system_error.
  Classifier close();

 private:
  void write(std::string_view lines);

  fs::path path_;
  std::ofstream file_;
  Classifier classifier_;
  /// Whole lines are taken from each stream, so that one cannot cut into a traceback on the other.
  std::array<std::string, 2> unfinished_;
  std::size_t head_size_ = 0;
  std::string tail_;
  bool cut_ = false;
};

}  // namespace torchtriage
