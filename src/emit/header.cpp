#include "emit/header.hpp"

#include <fmt/format.h>

#include "emit/templates.hpp"
#include "support/text.hpp"

namespace torchtriage {

// The message stands below line 2, where Python would take "coding: x" for the file's encoding.
std::string render_header(const Header& header) {
  constexpr std::size_t kLongest = 300;
  std::string needs = header.rate.empty() ? "" : "# " + header.rate + "\n";
  for (const std::string& need : header.needs) needs += "# Needs: " + one_line(need, kLongest) + "\n";
  std::string text =
      fill_template("header.py.in", fmt::arg("kind", header.kind),
                    fmt::arg("phase", header.phase.empty() ? "" : " in the " + header.phase + " pass"),
                    fmt::arg("torch", one_line(header.torch, kLongest)), fmt::arg("control", header.control),
                    fmt::arg("message", one_line(header.message, kLongest)), fmt::arg("needs", needs));
  text.pop_back();
  return text;
}

}  // namespace torchtriage
