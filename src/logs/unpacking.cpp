#include "logs/unpacking.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <exception>
#include <memory>
#include <utility>
#include <vector>

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>

#include "support/errors.hpp"

namespace torchtriage::stored {
namespace {

constexpr int kDeepest = 4;
constexpr std::uint64_t kMostMembers = 100'000;
constexpr std::uint64_t kMostGigabytes = 100;

/// libarchive's reader of one file.
class Reader {
 public:
  explicit Reader(const Bytes& bytes) : bytes_(bytes) {
    // Only the filters that are built in: for the others libarchive would start a program.
    for (const auto support :
         {archive_read_support_filter_gzip, archive_read_support_filter_bzip2, archive_read_support_filter_xz,
          archive_read_support_filter_zstd, archive_read_support_filter_lz4, archive_read_support_format_tar,
          archive_read_support_format_zip_streamable, archive_read_support_format_raw,
          archive_read_support_format_empty})
      support(archive_.get());
    check(archive_read_open(archive_.get(), this, nullptr, &Reader::pull, nullptr));
  }

  /// Null at the end.
  archive_entry* next_member() {
    archive_entry* entry = nullptr;
    return check(archive_read_next_header(archive_.get(), &entry)) == ARCHIVE_EOF ? nullptr : entry;
  }

  std::string_view read() {
    const void* block = nullptr;
    std::size_t size = 0;
    la_int64_t offset = 0;
    while (size == 0) {
      if (check(archive_read_data_block(archive_.get(), &block, &size, &offset)) == ARCHIVE_EOF) return {};
    }
    return {static_cast<const char*>(block), size};
  }

  bool is_archive() const {
    const int format = archive_format(archive_.get());
    return format != ARCHIVE_FORMAT_RAW && format != ARCHIVE_FORMAT_EMPTY;
  }

  bool is_compressed() const { return archive_filter_count(archive_.get()) > 1; }

 private:
  // An exception must not pass through C, so it waits here until libarchive has returned.
  static la_ssize_t pull(archive* /*unused*/, void* self, const void** block) {
    auto& reader = *static_cast<Reader*>(self);
    try {
      const std::string_view bytes = reader.next_bytes();
      *block = bytes.data();
      return static_cast<la_ssize_t>(bytes.size());
    } catch (...) {
      reader.thrown_ = std::current_exception();
      return ARCHIVE_FATAL;
    }
  }

  /// A log that was truncated while its writer had it open begins with zeros, which would read as an empty tar file.
  std::string_view next_bytes() {
    constexpr std::string_view kHole("\0\0\0\0\0\0\0\0", 8);
    std::string_view bytes = bytes_();
    if (std::exchange(has_begun_, true) || !bytes.starts_with(kHole)) return bytes;
    while (!bytes.empty() && bytes.find_first_not_of('\0') == std::string_view::npos) bytes = bytes_();
    return bytes.empty() ? kHole : bytes.substr(bytes.find_first_not_of('\0'));
  }

  int check(int status) const {
    if (thrown_) std::rethrow_exception(thrown_);
    if (status >= ARCHIVE_WARN) return status;
    const char* reason = archive_error_string(archive_.get());
    throw Damage(reason != nullptr ? reason : "its compressed data is cut short");
  }

  const Bytes& bytes_;
  bool has_begun_ = false;
  std::exception_ptr thrown_;
  std::unique_ptr<archive, int (*)(archive*)> archive_{archive_read_new(), archive_read_free};
};

class Unpacker {
 public:
  explicit Unpacker(const std::function<void(const std::string&, const Bytes&)>& visit) : visit_(visit) {}

  void unpack(const Bytes& bytes, const std::string& path, int depth) {
    Reader reader(bytes);
    const Bytes content = [&] {
      const std::string_view block = reader.read();
      if (reader.is_archive() || reader.is_compressed()) unpacked_ += block.size();
      if (unpacked_ > kMostGigabytes << 30U) throw UsageError(fmt::format("it unpacks to over {} GB", kMostGigabytes));
      return block;
    };
    archive_entry* entry = reader.next_member();
    if (!reader.is_archive())
      return visit_(
          path, entry != nullptr ? content : [] { return std::string_view(); });
    if (depth == kDeepest) throw UsageError(fmt::format("its archives are nested more than {} deep", kDeepest));
    for (; entry != nullptr; entry = reader.next_member()) {
      if (++members_ > kMostMembers) throw UsageError(fmt::format("it holds more than {} files", kMostMembers));
      if (archive_entry_filetype(entry) != AE_IFREG) continue;
      // A name that is not ASCII has no form in the C locale.
      const char* name = archive_entry_pathname(entry);
      unpack(content, path + "/" + (name != nullptr ? name : fmt::format("file {}", members_)), depth + 1);
    }
  }

 private:
  const std::function<void(const std::string&, const Bytes&)>& visit_;
  std::uint64_t members_ = 0;
  std::uint64_t unpacked_ = 0;
};

}  // namespace

void read_blocks(const std::string& file, const std::function<void(const Bytes&)>& read) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> opened(file == "-" ? nullptr : std::fopen(file.c_str(), "rbe"),
                                                               std::fclose);
  std::FILE* stream = file == "-" ? stdin : opened.get();
  try {
    if (stream == nullptr) throw UsageError(std::strerror(errno));
    std::vector<char> buffer(std::size_t{1} << 20U);
    read([&] {
      const std::size_t size = std::fread(buffer.data(), 1, buffer.size(), stream);
      if (std::ferror(stream) != 0) throw UsageError(std::strerror(errno));
      return std::string_view(buffer.data(), size);
    });
  } catch (const UsageError& error) {
    throw UsageError("cannot read " + file + ": " + error.what());
  }
}

void unpack(const Bytes& bytes, const std::function<void(const std::string& path, const Bytes&)>& visit) {
  Unpacker(visit).unpack(bytes, "", 0);
}

}  // namespace torchtriage::stored
