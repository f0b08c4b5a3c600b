#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace torchtriage {

/// A size of a tensor.
struct Dim {
  std::int64_t size = 0;
  /// A Python expression over Program::symbols, if the size differs from call to call.
  std::string formula;
  /// The compiler is told to treat it as dynamic.
  bool marked = false;

  bool operator==(const Dim&) const = default;
};

/// Where an input's data comes from, simplest first.
enum class Fill { ones, zeros, random, literal, saved };

/// An input's place in memory that it shares with others.
struct Alias {
  std::int64_t storage = 0;
  /// Tensors with the same root are views of each other for autograd.
  std::int64_t root = 0;
  std::int64_t offset = 0;

  bool operator==(const Alias&) const = default;
};

/// Something that an op takes or gives: enough to make a stand-in for it when its producer is cut away.
struct Value {
  /// An opaque value cannot be made up, so it keeps its producer.
  enum class Kind { opaque, tensor, scalar };
  Kind kind = Kind::opaque;

  std::string dtype;
  std::string device;
  std::vector<Dim> dims;
  std::vector<std::int64_t> strides;
  bool requires_grad = false;
  bool leaf = true;
  bool parameter = false;
  std::optional<Alias> alias;
  /// Makes a DTensor, a nested tensor or the like of the plain one, for which `{plain}` stands in it, or `{grad}`
  /// along with its need of a gradient.
  std::string wrapper;
  /// The function reads it from outside, as an exported module does its weights, and is not called with it.
  bool held = false;

  Fill fill = Fill::ones;
  /// What random numbers are divided by.
  std::int64_t divisor = 1;
  /// The bounds of an integer tensor's elements.
  std::int64_t low = 0;
  std::int64_t high = 0;
  /// Python literals in row-major order, if there are few. A scalar has one.
  std::vector<std::string> elements;
  /// The file of a saved tensor, its sizes there, and where the part begins that shrinking has left.
  std::string file;
  std::vector<std::int64_t> saved_sizes;
  std::vector<std::int64_t> saved_starts;

  /// A scalar's expression over Program::symbols, if it differs from call to call.
  std::string formula;
  /// A scalar that is passed as an argument rather than written as a constant.
  bool argument = false;

  bool operator==(const Value&) const = default;

  [[nodiscard]] bool is_tensor() const { return kind == Kind::tensor; }
  [[nodiscard]] bool is_complex() const { return dtype.starts_with("complex"); }
  [[nodiscard]] bool is_inexact() const { return is_complex() || dtype.find("float") != std::string::npos; }
  [[nodiscard]] bool varies() const;
  [[nodiscard]] std::vector<std::int64_t> sizes() const;
  [[nodiscard]] std::int64_t numel() const;
};

/// The dimensions from outermost in memory to innermost, if the tensor fills its memory without gaps or overlap.
std::optional<std::vector<std::size_t>> dense_order(const Value& tensor);

bool is_contiguous(const Value& tensor);
void make_contiguous(Value& tensor);

/// Shrinks one dimension, keeping the kind of layout and the data from index `start` on.
void resize(Value& tensor, std::size_t dim, std::int64_t size, std::int64_t start = 0);

/// Keeps index 0 of the first dimension.
void drop_first_dim(Value& tensor);

/// Chooses made-up data that ops are likely to accept: integers stay within the bounds that they had.
void make_synthetic(Value& tensor);

}  // namespace torchtriage
