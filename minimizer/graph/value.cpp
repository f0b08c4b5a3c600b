#include "minimizer/graph/value.hpp"

#include <algorithm>
#include <numeric>

namespace torchtriage {
namespace {

std::vector<std::size_t> natural_order(const Value& tensor) {
  std::vector<std::size_t> order(tensor.dims.size());
  std::iota(order.begin(), order.end(), 0);
  return order;
}

bool packed_in(const Value& tensor, const std::vector<std::size_t>& order) {
  std::int64_t expected = 1;
  for (auto dim = order.rbegin(); dim != order.rend(); ++dim) {
    if (tensor.dims[*dim].size > 1 && tensor.strides[*dim] != expected) return false;
    expected *= tensor.dims[*dim].size;
  }
  return true;
}

void pack(Value& tensor, const std::vector<std::size_t>& order) {
  tensor.strides.resize(order.size());
  std::int64_t stride = 1;
  for (auto dim = order.rbegin(); dim != order.rend(); ++dim) {
    tensor.strides[*dim] = stride;
    stride *= std::max<std::int64_t>(tensor.dims[*dim].size, 1);
  }
}

}  // namespace

bool Value::varies() const {
  return !formula.empty() || std::ranges::any_of(dims, [](const Dim& dim) { return !dim.formula.empty(); });
}

std::vector<std::int64_t> Value::sizes() const {
  std::vector<std::int64_t> result(dims.size());
  std::ranges::transform(dims, result.begin(), &Dim::size);
  return result;
}

std::int64_t Value::numel() const {
  std::int64_t count = 1;
  for (const Dim& dim : dims) count *= dim.size;
  return count;
}

std::optional<std::vector<std::size_t>> dense_order(const Value& tensor) {
  std::vector<std::size_t> order = natural_order(tensor);
  if (is_contiguous(tensor)) return order;
  std::ranges::stable_sort(order, std::greater{}, [&](std::size_t dim) { return tensor.strides[dim]; });
  if (packed_in(tensor, order)) return order;
  return std::nullopt;
}

bool is_contiguous(const Value& tensor) { return tensor.numel() == 0 || packed_in(tensor, natural_order(tensor)); }

void make_contiguous(Value& tensor) { pack(tensor, natural_order(tensor)); }

void resize(Value& tensor, std::size_t dim, std::int64_t size, std::int64_t start) {
  const auto order = dense_order(tensor);
  std::int64_t inner = 1;
  for (std::size_t i = dim + 1; i < tensor.dims.size(); ++i) inner *= tensor.dims[i].size;
  std::vector<std::string> corner;
  for (std::size_t i = 0; i < tensor.elements.size(); ++i) {
    const std::int64_t index = static_cast<std::int64_t>(i) / inner % tensor.dims[dim].size;
    if (index >= start && index < start + size) corner.push_back(tensor.elements[i]);
  }
  if (tensor.saved_sizes.size() >= tensor.dims.size()) {
    tensor.saved_starts.resize(tensor.saved_sizes.size());
    tensor.saved_starts[tensor.saved_sizes.size() - tensor.dims.size() + dim] += start;
  }
  tensor.elements = std::move(corner);
  tensor.dims[dim].size = size;
  if (order) pack(tensor, *order);
}

void drop_first_dim(Value& tensor) {
  resize(tensor, 0, 1);
  tensor.dims.erase(tensor.dims.begin());
  tensor.strides.erase(tensor.strides.begin());
}

void make_synthetic(Value& tensor) {
  constexpr std::size_t kShortLiteral = 16;
  if (tensor.is_inexact() || (tensor.low == 1 && tensor.high == 1)) {
    tensor.fill = Fill::ones;
  } else if (tensor.low == 0 && tensor.high == 0) {
    tensor.fill = Fill::zeros;
  } else {
    const bool short_literal = !tensor.elements.empty() && tensor.elements.size() <= kShortLiteral && !tensor.varies();
    tensor.fill = short_literal ? Fill::literal : Fill::random;
  }
}

}  // namespace torchtriage
