#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "logs/layout.hpp"

namespace torchtriage::stored {

/// Offers each line of a log to the layouts, and hands those that none takes to the classifier as they are.
class Unwrapper {
 public:
  Unwrapper(Classifier& classifier, char line_end);

  /// Throws UsageError past the limits of size and nesting.
  void feed(std::string_view text);
  void finish();

 private:
  /// `plain` is the text before the line that has yet to be handed on, which is done before a layout adds anything.
  bool offer(std::string_view line, std::string_view& plain);
  void hold(std::string_view part);
  void end_held_line();

  Records records_;
  std::vector<std::unique_ptr<Layout>> layouts_;
  char line_end_;
  /// The beginning of a line whose end is still to come.
  std::string held_;
  /// That line is too long to hold, and is handed on as it comes.
  bool is_passing_ = false;
};

}  // namespace torchtriage::stored
