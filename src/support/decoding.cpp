#include "support/decoding.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>

#include <unicode/ucnv.h>
#include <unicode/ucsdet.h>
#include <unicode/utf8.h>

// Unicode's own encodings need none of ICU's 30 MB of tables, so this stands in for them.
extern "C" {
alignas(16) extern const char U_ICUDATA_ENTRY_POINT[64] = {};
}

namespace torchtriage {
namespace {

std::string wide_encoding_of(std::string_view start) {
  constexpr int kSure = 50;
  start = start.substr(0, 4096);
  // A stray pair of bytes can look like a byte order mark, but wide text also has a zero in each line end.
  if (start.find('\0') == std::string_view::npos) return "";
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUCharsetDetectorPointer detector(ucsdet_open(&status));
  ucsdet_setText(detector.getAlias(), start.data(), static_cast<int>(start.size()), &status);
  const UCharsetMatch* match = ucsdet_detect(detector.getAlias(), &status);
  if (match == nullptr || ucsdet_getConfidence(match, &status) < kSure) return "";
  const std::string name = ucsdet_getName(match, &status);
  return name.starts_with("UTF-") && name != "UTF-8" ? name : "";
}

}  // namespace

struct Decoder::Converters {
  UErrorCode status = U_ZERO_ERROR;
  icu::LocalUConverterPointer from;
  icu::LocalUConverterPointer to{ucnv_open("UTF-8", &status)};
  std::array<UChar, 1024> pivot{};
  UChar* pivot_source = pivot.data();
  UChar* pivot_target = pivot.data();
};

Decoder::Decoder(std::string_view start) {
  const std::string encoding = wide_encoding_of(start);
  if (encoding.empty()) return;
  converters_ = std::make_unique<Converters>();
  converters_->from.adoptInstead(ucnv_open(encoding.c_str(), &converters_->status));
  if (U_FAILURE(converters_->status)) throw std::runtime_error("ICU cannot read " + encoding);
}

Decoder::~Decoder() = default;

std::string_view Decoder::convert(std::string_view bytes) {
  if (!converters_ || bytes.empty()) return bytes;
  Converters& with = *converters_;
  text_.resize(2 * bytes.size() + 16);
  char* target = text_.data();
  const char* source = bytes.data();
  ucnv_convertEx(with.to.getAlias(), with.from.getAlias(), &target, target + text_.size(), &source,
                 source + bytes.size(), with.pivot.data(), &with.pivot_source, &with.pivot_target,
                 with.pivot.data() + with.pivot.size(), /*reset=*/0, /*flush=*/0, &with.status);
  return {text_.data(), target};
}

Character take_character(std::string_view& text) {
  const int available = static_cast<int>(std::min<std::size_t>(text.size(), U8_MAX_LENGTH));
  int size = 0;
  UChar32 code = 0;
  U8_NEXT(text.data(), size, available, code);
  const Character taken{code, text.substr(0, size)};
  text.remove_prefix(size);
  return taken;
}

std::string utf8_of(unsigned code) {
  std::array<char, U8_MAX_LENGTH> bytes{};
  std::size_t size = 0;
  if (U_IS_UNICODE_CHAR(code)) U8_APPEND_UNSAFE(bytes.data(), size, code);
  return {bytes.data(), size};
}

}  // namespace torchtriage
