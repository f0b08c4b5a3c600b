#include <algorithm>
#include <utility>

#include <fmt/format.h>
#include <re2/re2.h>

#include "logs/layout.hpp"
#include "support/text.hpp"

namespace torchtriage::stored {
namespace {

/// A table that a log viewer exports, whose first line names the columns.
class CsvLayout final : public Layout {
 public:
  bool may_take(std::string_view /*line*/) override { return !is_over_; }

  bool take(std::string_view line, Records& out) override {
    if (names_.empty()) return read_header(line);
    if (line.empty() && row_.empty()) return true;
    row_ += line;
    if (std::ranges::count(line, '"') % 2 != 0) in_quotes_ = !in_quotes_;
    if (in_quotes_ && row_.size() < kLongestRow) {
      row_ += '\n';
      return true;
    }
    const std::vector<std::string> cells = cells_of(row_);
    if (cells.size() != names_.size()) {
      finish(out);
      return true;
    }
    Fields fields;
    for (std::size_t i = 0; i < cells.size(); ++i) fields.emplace_back(names_[i], cells[i]);
    out.add(record_of(fields).value_or(Record{}));
    row_.clear();
    return true;
  }

  /// After a line that is no row, the rest is taken for a plain log.
  void finish(Records& out) override {
    if (!row_.empty()) out.add({std::exchange(row_, "")});
    is_over_ = true;
  }

 private:
  static constexpr std::size_t kLongestRow = 1U << 20U;

  bool read_header(std::string_view line) {
    static const RE2 kHeader(R"re("?[\w@. ()\[\]-]*"?(?:([,;\t])"?[\w@. ()\[\]-]*"?)+)re");
    std::string separator;
    if (RE2::FullMatch({line.data(), line.size()}, kHeader, &separator)) {
      cell_.emplace(fmt::format(R"re((?:"((?:[^"]|"")*)"|([^"{0}]*))({0}|$))re", separator), RE2::Latin1);
      names_ = cells_of(line);
    }
    is_over_ = std::ranges::none_of(names_, names_a_message);
    return !is_over_;
  }

  /// None if it is no row.
  [[nodiscard]] std::vector<std::string> cells_of(std::string_view row) const {
    std::vector<std::string> cells;
    re2::StringPiece rest(row.data(), row.size());
    for (std::string quoted, bare, after; cell_ && RE2::Consume(&rest, *cell_, &quoted, &bare, &after);) {
      cells.push_back(bare + replace_all(quoted, "\"\"", "\""));
      if (after.empty()) return cells;
    }
    return {};
  }

  std::optional<RE2> cell_;
  std::vector<std::string> names_;
  std::string row_;
  bool in_quotes_ = false;
  bool is_over_ = false;
};

}  // namespace

std::unique_ptr<Layout> csv_layout() { return std::make_unique<CsvLayout>(); }

}  // namespace torchtriage::stored
