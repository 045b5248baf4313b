#include "proto/ring/record.h"

#include <array>
#include <utility>

#include "absl/strings/str_cat.h"

namespace recmeter::ring {
namespace {

constexpr int64_t kMostBytes = int64_t{1} << 60;

int64_t Aligned(int64_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

}  // namespace

int64_t BytesOf(Dtype dtype) {
  constexpr std::array<int64_t, 8> kBytes = {0, 4, 2, 2, 8, 1, 4, 8};
  const auto index = static_cast<size_t>(dtype);
  return index < kBytes.size() ? kBytes[index] : 0;
}

absl::StatusOr<Form> Form::Create(const Schema& schema, const std::vector<Dtype>& dtypes, int64_t rows, Target target) {
  if (std::ssize(dtypes) != schema.columns()) {
    return absl::InvalidArgumentError(absl::StrCat(dtypes.size(), " columns, where the run has ", schema.columns()));
  }
  if (std::ssize(target.name) > kMostNameBytes) {
    return absl::InvalidArgumentError(absl::StrCat("the evaluation's name has ", target.name.size(), " bytes"));
  }
  Form form{.rows = rows, .target = std::move(target)};
  form.columns.reserve(dtypes.size());
  int64_t end = int64_t{sizeof(RecordHeader)} + schema.columns() + std::ssize(form.target.name);
  for (int index = 0; index < schema.columns(); ++index) {
    const auto code = static_cast<uint8_t>(dtypes[index]);
    const bool is_predictions = index < schema.tasks();
    const auto width_bits = static_cast<uint8_t>(is_predictions ? code >> kDtypeBits : 0);
    const auto dtype = static_cast<Dtype>(code - (width_bits << kDtypeBits));
    const bool is_optional = index >= schema.weights_column(0) && index <= schema.ids_column();
    if (BytesOf(dtype) == 0 && !(is_optional && dtype == Dtype::kAbsent)) {
      return absl::InvalidArgumentError(absl::StrCat("column ", index, " has no known dtype"));
    }
    const int64_t width = width_bits > 0 ? int64_t{3} << (width_bits - 1) : is_predictions ? schema.scores[index] : 1;
    const int64_t row_bytes = BytesOf(dtype) * width;
    form.row_bytes += row_bytes;
    if (rows < 0 || rows > kMostBytes / form.row_bytes) {
      return absl::InvalidArgumentError(absl::StrCat("no memory holds a batch of ", rows, " rows"));
    }
    if (index % schema.tasks() == 0 || dtype != form.columns.back().dtype) end = Aligned(end);
    form.columns.push_back({.dtype = dtype, .width_bits = width_bits, .offset = end, .row_bytes = row_bytes});
    end += row_bytes * rows;
  }
  form.bytes = Aligned(end);
  return form;
}

}  // namespace recmeter::ring
