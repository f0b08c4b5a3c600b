#include "emit/tensors.hpp"

#include <algorithm>
#include <charconv>
#include <span>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "support/text.hpp"

namespace torchtriage {
namespace {

using Words = std::vector<std::string>;

std::string tuple_of(const Words& items) { return "(" + join(items, ", ") + (items.size() == 1 ? ",)" : ")"); }

Words size_words(const Value& tensor) {
  Words words;
  for (const Dim& dim : tensor.dims) words.push_back(dim.formula.empty() ? std::to_string(dim.size) : dim.formula);
  return words;
}

std::string geometry(const Value& tensor) {
  Words strides;
  for (const std::int64_t stride : tensor.strides) strides.push_back(std::to_string(stride));
  return tuple_of(size_words(tensor)) + ", " + tuple_of(strides);
}

std::string keywords(const Value& tensor, std::string_view default_dtype, bool requires_grad) {
  std::string text;
  if (tensor.dtype != default_dtype) text += ", dtype=torch." + tensor.dtype;
  if (tensor.device != "cpu") text += ", device=" + python_quote(tensor.device);
  if (requires_grad) text += ", requires_grad=True";
  return text;
}

/// The fewest digits that give the same number in this dtype.
std::string shortened(const std::string& element, const std::string& dtype) {
  double number = 0;
  const auto [end, error] = std::from_chars(element.data(), element.data() + element.size(), number);
  if (error != std::errc{} || end != element.data() + element.size() || dtype == "float64") return element;
  const std::string text =
      dtype == "float32" ? fmt::format("{}", static_cast<float>(number)) : fmt::format("{:.5g}", number);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

std::string nested(const Value& tensor, std::span<const std::string> elements, std::size_t dim) {
  if (dim == tensor.dims.size()) return tensor.is_inexact() ? shortened(elements[0], tensor.dtype) : elements[0];
  const std::size_t step = elements.size() / static_cast<std::size_t>(tensor.dims[dim].size);
  Words rows;
  for (std::size_t at = 0; at < elements.size(); at += step) {
    rows.push_back(nested(tensor, elements.subspan(at, step), dim + 1));
  }
  return "[" + join(rows, ", ") + "]";
}

std::string saved_corner(const Value& tensor, const std::string& file) {
  std::string whole = "torch.load(" + python_quote(file) + ")";
  if (tensor.sizes() == tensor.saved_sizes) return whole;
  std::vector<std::int64_t> starts = tensor.saved_starts;
  starts.resize(tensor.saved_sizes.size());
  const std::size_t dropped = starts.size() - tensor.dims.size();
  Words index;
  for (std::size_t i = 0; i < starts.size(); ++i) {
    const std::string start = std::to_string(starts[i]);
    index.push_back(i < dropped
                        ? start
                        : fmt::format("{}:{}", starts[i] == 0 ? "" : start, starts[i] + tensor.dims[i - dropped].size));
  }
  return whole + "[" + join(index, ", ") + "].contiguous()";
}

/// A contiguous tensor with the data of `tensor`. Made-up data can have any sizes.
std::string filled(const Value& tensor, const Words& sizes, const std::string& file, bool requires_grad = false) {
  if (tensor.fill == Fill::saved) return saved_corner(tensor, file) + (requires_grad ? ".requires_grad_()" : "");
  if (tensor.fill == Fill::literal) {
    const char* inferred = tensor.is_inexact() ? "float32" : tensor.dtype == "bool" ? "bool" : "int64";
    return fmt::format("torch.tensor({}{})", nested(tensor, tensor.elements, 0),
                       keywords(tensor, inferred, requires_grad));
  }
  if (tensor.fill == Fill::random && !tensor.is_inexact()) {
    const std::int64_t high = std::min(tensor.high, INT64_MAX - 1) + 1;
    return fmt::format("torch.randint({}{}, {}{})", tensor.low == 0 ? "" : fmt::format("{}, ", tensor.low), high,
                       tuple_of(sizes), keywords(tensor, "int64", false));
  }
  const char* maker = tensor.fill == Fill::ones ? "ones" : tensor.fill == Fill::zeros ? "zeros" : "randn";
  const bool is_divided = tensor.fill == Fill::random && tensor.divisor > 1;
  std::string text = fmt::format("torch.{}({}{})", maker, sizes.empty() ? "()" : join(sizes, ", "),
                                 keywords(tensor, "float32", requires_grad && !is_divided));
  if (is_divided) text += fmt::format(".div({}){}", tensor.divisor, requires_grad ? ".requires_grad_()" : "");
  return text;
}

/// How many elements the tensor spans in memory, after `offset` others.
std::string extent(const Value& tensor, std::int64_t offset) {
  std::int64_t fixed = offset + 1;
  std::string varying;
  for (std::size_t i = 0; i < tensor.dims.size(); ++i) {
    const Dim& dim = tensor.dims[i];
    if (dim.formula.empty()) {
      fixed += (dim.size - 1) * tensor.strides[i];
    } else {
      varying += fmt::format(" + ({}) * {}", dim.formula, tensor.strides[i]);
    }
  }
  return std::to_string(fixed) + varying;
}

std::string permuted(const Value& tensor, const std::vector<std::size_t>& order) {
  const Words sizes = size_words(tensor);
  Words stored;
  std::vector<std::size_t> inverse(order.size());
  std::vector<std::size_t> moved;
  for (std::size_t i = 0; i < order.size(); ++i) {
    stored.push_back(sizes[order[i]]);
    inverse[order[i]] = i;
    if (order[i] != i) moved.push_back(i);
  }
  const std::string source = filled(tensor, stored, "");
  if (order.size() == 2) return source + ".t()";
  if (moved.size() == 2) return fmt::format("{}.transpose({})", source, fmt::join(moved, ", "));
  return fmt::format("{}.permute({})", source, fmt::join(inverse, ", "));
}

std::string laid_out(const Value& tensor, const std::string& file) {
  if (is_contiguous(tensor)) return filled(tensor, size_words(tensor), file);
  Value base = tensor;
  for (std::size_t dim = 0; dim < base.dims.size(); ++dim) {
    if (tensor.strides[dim] != 0 || tensor.dims[dim].size == 1) continue;
    resize(base, dim, 1);
    base.dims[dim].formula.clear();
  }
  if (base.dims != tensor.dims) return laid_out(base, file) + ".expand(" + join(size_words(tensor), ", ") + ")";
  if (tensor.fill >= Fill::literal) {
    return fmt::format("torch.empty_strided({}{}).copy_({})", geometry(tensor), keywords(tensor, "float32", false),
                       filled(tensor, {}, file));
  }
  if (const auto order = dense_order(tensor)) return permuted(tensor, *order);
  return filled(tensor, {extent(tensor, 0)}, file) + ".as_strided(" + geometry(tensor) + ")";
}

std::string wrapped_source(const Value& tensor, const std::string& file) {
  Value inner = tensor;
  inner.wrapper.clear();
  inner.parameter = false;
  inner.leaf = true;
  std::string source = replace_all(tensor.wrapper, "{grad}", tensor_source(inner, file));
  source = replace_all(source, "{plain}", laid_out(tensor, file));
  if (tensor.parameter) return "torch.nn.Parameter(" + source + (tensor.requires_grad ? ")" : ", requires_grad=False)");
  // A wrapper that computes the tensor from one with a gradient gives no leaf in any case.
  if (!tensor.requires_grad || mentions(tensor.wrapper, "from_local")) return source;
  if (tensor.wrapper.find("{grad}") == std::string::npos) source += ".requires_grad_()";
  return tensor.leaf ? source : source + ".clone()";
}

}  // namespace

std::string tensor_source(const Value& tensor, const std::string& file) {
  if (!tensor.wrapper.empty()) return wrapped_source(tensor, file);
  if (tensor.parameter) {
    return "torch.nn.Parameter(" + laid_out(tensor, file) + (tensor.requires_grad ? ")" : ", requires_grad=False)");
  }
  if (!tensor.requires_grad) return laid_out(tensor, file);
  const std::string leaf = is_contiguous(tensor) ? filled(tensor, size_words(tensor), file, true)
                                                 : laid_out(tensor, file) + ".requires_grad_()";
  return tensor.leaf ? leaf : leaf + ".clone()";
}

std::string storage_source(const std::vector<const Value*>& tensors) {
  Words extents;
  for (const Value* tensor : tensors) extents.push_back(extent(*tensor, tensor->alias->offset));
  const auto larger = [](const std::string& a, const std::string& b) { return std::stoll(a) < std::stoll(b); };
  const bool varies = std::ranges::any_of(tensors, &Value::varies);
  const std::string size = varies ? "max(" + join(extents, ", ") + ")" : *std::ranges::max_element(extents, larger);
  Value storage = *tensors.front();
  if (storage.fill >= Fill::literal) storage.fill = Fill::zeros;
  return filled(storage, {size}, "", storage.requires_grad) + (storage.requires_grad ? ".clone()" : "");
}

std::string view_source(const Value& tensor, const std::string& file, const std::string& storage, const Value& first) {
  std::string source = storage + (tensor.alias->root == first.alias->root ? "" : ".data");
  const std::int64_t offset = tensor.alias->offset;
  if (tensor.dims.size() == 1 && is_contiguous(tensor) && !tensor.varies()) {
    source += fmt::format("[{}:{}]", offset == 0 ? "" : std::to_string(offset), offset + tensor.dims[0].size);
  } else {
    source += fmt::format(".as_strided({}{})", geometry(tensor), offset == 0 ? "" : fmt::format(", {}", offset));
  }
  return tensor.fill >= Fill::literal ? source + ".copy_(" + filled(tensor, {}, file) + ")" : source;
}

}  // namespace torchtriage
