// The part of fmt that is no template, compiled once. Debian has no static fmt, and its header-only mode would compile
// all of this again in each file that formats anything.
#include <fmt/format-inl.h>

template auto fmt::detail::thousands_sep_impl<char>(locale_ref) -> thousands_sep_result<char>;
template auto fmt::detail::decimal_point_impl<char>(locale_ref) -> char;
