#include "logs/stored_log.hpp"

#include <algorithm>

#include "classify/text.hpp"
#include "logs/unpacking.hpp"
#include "logs/unwrapping.hpp"
#include "support/decoding.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"

namespace torchtriage {
namespace {

using classification::contains;
using stored::Bytes;

constexpr std::size_t kBlock = std::size_t{1} << 20U;

/// Logs have stray control characters, but random bytes have one in ten.
bool is_text(std::string_view sample) {
  const auto is_odd = [](char c) { return c > 0 && c < ' ' && !contains("\t\n\r\x1b\b\a\f", {&c, 1}); };
  const auto zeros = std::ranges::count(sample, '\0');
  const auto others = std::ssize(sample) - zeros;
  // The text of a PDF file is not readable even where it is not compressed.
  if (sample.starts_with("%PDF-") || zeros > 16 * others) return false;
  return 25 * std::ranges::count_if(sample, is_odd) <= others;
}

class FileReader {
 public:
  FileReader(std::string name, ClassifyOptions options) : name_(std::move(name)), options_(options) {}

  std::vector<StoredLog> read(const Bytes& bytes) {
    try {
      stored::unpack(bytes, [&](const std::string& path, const Bytes& content) { read_member(name_ + path, content); });
    } catch (const stored::Damage& damage) {
      if (logs_.empty()) throw UsageError(std::string("it is compressed or an archive, and damaged: ") + damage.what());
      logs_.push_back({name_, true, {}, damage.what()});
    }
    // Checkpoints and wheels are archives too, and hold a few words of text.
    const bool has_data = !std::ranges::all_of(logs_, &StoredLog::is_text);
    if (has_data && !has_log_) return {{name_, false}};
    return std::move(logs_);
  }

 private:
  void read_member(const std::string& name, const Bytes& bytes) {
    StoredLog log{name};
    const Bytes undamaged = [&]() -> std::string_view {
      try {
        return log.damage.empty() ? bytes() : "";
      } catch (const stored::Damage& damage) {
        log.damage = damage.what();
        return "";
      }
    };
    std::string start;
    for (std::string_view more; start.size() < kBlock && !(more = undamaged()).empty();) start += more;
    Decoder decoder(start);
    const std::string_view sample = decoder.convert(start);
    log.is_text = is_text(sample);
    if (log.is_text) {
      has_log_ = has_log_ || std::ranges::count(sample, '\n') > 1;
      Classifier classifier(options_);
      stored::Unwrapper unwrapper(classifier, contains(sample, "\n") || !contains(sample, "\r") ? '\n' : '\r');
      unwrapper.feed(sample);
      for (std::string_view more; start.size() >= kBlock && !(more = undamaged()).empty();)
        unwrapper.feed(decoder.convert(more));
      unwrapper.finish();
      log.failures = classifier.finish();
      has_log_ = has_log_ || !log.failures.empty();
    }
    logs_.push_back(std::move(log));
  }

  std::string name_;
  ClassifyOptions options_;
  std::vector<StoredLog> logs_;
  bool has_log_ = false;
};

}  // namespace

std::vector<StoredLog> classify_stored(const std::string& file, ClassifyOptions options) {
  std::vector<StoredLog> logs;
  stored::read_blocks(file, [&](const Bytes& bytes) { logs = FileReader(file, options).read(bytes); });
  return logs;
}

std::vector<std::string> files_at(const std::string& path) {
  std::error_code error;
  if (path == "-" || !fs::is_directory(path, error)) return {path};
  std::vector<std::string> files;
  for (fs::recursive_directory_iterator entry(path, error), end; !error && entry != end; entry.increment(error)) {
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file()) {
      files.push_back(entry->path());
    }
  }
  if (error) throw UsageError("cannot read " + path + ": " + error.message());
  if (files.empty()) throw UsageError("the directory " + path + " holds no logs");
  std::ranges::sort(files);
  return files;
}

}  // namespace torchtriage
