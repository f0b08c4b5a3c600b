#include "triage/log_file.hpp"

#include <cerrno>

namespace torchtriage {
namespace {

constexpr std::size_t kKeptAtEachEnd = 16U << 20U;
constexpr std::size_t kLongestLine = 1U << 16U;

}  // namespace

LogFile::LogFile(fs::path path, ClassifyOptions options) : path_(std::move(path)), file_(path_), classifier_(options) {}

void LogFile::add(Stream stream, std::string_view bytes) {
  std::string& text = unfinished_.at(static_cast<std::size_t>(stream));
  text += bytes;
  const std::size_t whole = text.size() > kLongestLine ? text.size() : 0;
  const std::size_t end = text.rfind('\n') == std::string::npos ? whole : text.rfind('\n') + 1;
  write(std::string_view(text).substr(0, end));
  text.erase(0, end);
}

void LogFile::write(std::string_view lines) {
  classifier_.feed(lines);
  if (head_size_ < kKeptAtEachEnd) {
    head_size_ += lines.size();
    file_ << lines << std::flush;
    return;
  }
  tail_ += lines;
  if (tail_.size() > 2 * kKeptAtEachEnd) {
    tail_.erase(0, tail_.size() - kKeptAtEachEnd);
    cut_ = true;
  }
}

Classifier LogFile::close() {
  for (const std::string& rest : unfinished_) {
    if (!rest.empty()) write(rest + "\n");
  }
  file_ << (cut_ ? "\n[torchtriage left out the middle of this log]\n" : "") << tail_;
  file_.close();
  if (!file_)
    throw std::system_error(errno == 0 ? EIO : errno, std::generic_category(), "cannot write " + path_.string());
  return std::move(classifier_);
}

}  // namespace torchtriage
