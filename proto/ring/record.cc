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
    const Dtype dtype = dtypes[index];
    const bool is_optional = index >= schema.weights_column(0) && index <= schema.ids_column();
    if (BytesOf(dtype) == 0 && !(is_optional && dtype == Dtype::kAbsent)) {
      return absl::InvalidArgumentError(absl::StrCat("column ", index, " has no known dtype"));
    }
    const int64_t row_bytes = BytesOf(dtype) * (index < schema.tasks() ? schema.scores[index] : 1);
    form.row_bytes += row_bytes;
    if (rows < 0 || rows > kMostBytes / form.row_bytes) {
      return absl::InvalidArgumentError(absl::StrCat("no memory holds a batch of ", rows, " rows"));
    }
    if (index % schema.tasks() == 0 || dtype != dtypes[index - 1]) end = Aligned(end);
    form.columns.push_back({.dtype = dtype, .offset = end, .row_bytes = row_bytes});
    end += row_bytes * rows;
  }
  form.bytes = Aligned(end);
  return form;
}

}  // namespace recmeter::ring
