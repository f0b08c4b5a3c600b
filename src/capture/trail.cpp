#include "capture/trail.hpp"

#include <algorithm>

#include "capture/questions.hpp"
#include "classify/stack.hpp"
#include "support/text.hpp"

namespace torchtriage {

std::vector<SourceLine> trail_of(const Site& site, const Failure& failure) {
  std::vector<SourceLine> trail = failure.stack;
  if (failure.user_line) trail.push_back(*failure.user_line);
  if (const SizeRecord* size = what_broke_a_constraint(site, failure)) trail = size->lines;
  // Dynamo does not run the code that it traces, and quotes its stack in the message.
  const auto lines = site.failed == nullptr ? std::vector<std::string_view>{} : lines_of(site.failed->traceback);
  for (std::size_t i = 0; i + 1 < lines.size(); ++i) {
    if (auto frame = classification::parse_frame(lines[i])) {
      frame->code = lines[i + 1];
      trail.push_back(std::move(*frame));
    }
  }
  std::erase_if(trail, [](const SourceLine& frame) {
    return !classification::line_outside_torch({frame}, std::nullopt) ||
           frame.file.find("/torchtriage_agent/") != std::string::npos;
  });
  return trail;
}

bool is_an_op(const GraphNode& node) {
  return node.kind == GraphNode::Kind::function || node.kind == GraphNode::Kind::method;
}

bool is_in_torch(const SourceLine& frame) { return frame.file.find("-packages/torch/") != std::string::npos; }

const SourceLine* origin_in(const std::vector<SourceLine>& stack) {
  return last_of(stack, [](const SourceLine& frame) { return !is_in_torch(frame); });
}

}  // namespace torchtriage
