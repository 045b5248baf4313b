#include "metrics/batch.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cfloat>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "metrics/plan.h"
#include "tests/engine/rows.h"

namespace recmeter::test {
namespace {

using testing::ElementsAre;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

std::vector<float> Read(const ColumnView& column) {
  const size_t rows = column.bytes.size() / DtypeBytes(column.dtype);
  TaskRows out{std::vector<float>(rows), std::vector<float>(rows), std::vector<float>(rows)};
  ReadRows({.kind = TaskKind::kScore}, {column, column}, 0, static_cast<int64_t>(rows),
           {out.predictions.data(), out.labels.data(), out.weights.data()});
  return out.predictions;
}

template <typename T>
std::vector<uint64_t> KeysAfterTheFirst(Dtype dtype, const std::vector<T>& values) {
  std::vector<uint64_t> keys(values.size() - 1);
  ReadKeys(ViewOf(dtype, values), 1, std::ssize(keys), keys.data());
  return keys;
}

TEST(ReadRowsTest, KnowsTheLandmarksOfTheNarrowFloats) {
  EXPECT_THAT(Read(ViewOf<uint16_t>(Dtype::kFloat16, {0x0001, 0x03FF, 0x0400, 0x3C00, 0xC000, 0x7BFF, 0xFC00})),
              ElementsAre(0x1p-24F, 0x3FFp-24F, 0x1p-14F, 1, -2, 65504, -kInfinity));
  EXPECT_THAT(Read(ViewOf<uint16_t>(Dtype::kBfloat16, {0x0001, 0x3F80, 0xC000, 0x7F80})),
              ElementsAre(0x1p-133F, 1, -2, kInfinity));
}

TEST(ReadRowsTest, ConvertsEveryNarrowFloatExactly) {
  std::vector<uint16_t> patterns(1 << 16);
  std::iota(patterns.begin(), patterns.end(), 0);
  for (const Dtype dtype : {Dtype::kFloat16, Dtype::kBfloat16}) {
    const std::vector<float> got = Read(ViewOf(dtype, patterns));
    for (const uint16_t bits : patterns) {
      const float want = NarrowFloatValue(dtype, bits);
      ASSERT_TRUE(std::isnan(want) ? std::isnan(got[bits]) : FloatBits(got[bits]) == FloatBits(want))
          << "pattern " << bits << " gives " << got[bits] << ", not " << want;
    }
  }
}

TEST(ReadRowsTest, RoundsFloat64ToTheNearestFloat32) {
  EXPECT_THAT(Read(ViewOf<double>(Dtype::kFloat64, {0.1, FLT_MAX, 1e39, -1e300, 1e-45, 1e-300, std::nan("")})),
              ElementsAre(0.1F, FLT_MAX, kInfinity, -kInfinity, FLT_TRUE_MIN, 0, testing::IsNan()));
}

TEST(ReadRowsTest, KeepsTheSignAndRangeOfIntegers) {
  EXPECT_THAT(Read(ViewOf<uint8_t>(Dtype::kUint8, {0, 1, 255})), ElementsAre(0, 1, 255));
  EXPECT_THAT(Read(ViewOf<int32_t>(Dtype::kInt32, {-1, INT32_MAX})), ElementsAre(-1, 0x1p31F));
  EXPECT_THAT(Read(ViewOf<int64_t>(Dtype::kInt64, {INT64_MIN, int64_t{1} << 32})), ElementsAre(-0x1p63F, 0x1p32F));
}

TEST(ReadRowsTest, ReadsEveryDtypeAtEveryAlignmentAndWritesOnlyItsRows) {
  std::vector<float> values(67);
  std::iota(values.begin(), values.end(), 0.0F);
  for (const Dtype dtype : {Dtype::kFloat32, Dtype::kFloat16, Dtype::kBfloat16, Dtype::kFloat64, Dtype::kUint8,
                            Dtype::kInt32, Dtype::kInt64}) {
    const EncodedColumn encoded(dtype, values);
    const std::span<const std::byte> bytes = encoded.View().bytes;
    for (size_t offset = 0; offset < 8; ++offset) {
      std::vector<std::byte> buffer(offset + bytes.size());
      std::memcpy(buffer.data() + offset, bytes.data(), bytes.size());
      const ColumnView column{dtype, std::span(buffer).subspan(offset)};
      std::vector<float> want(values.begin() + 4, values.end());
      want.push_back(-1);
      TaskRows out{std::vector<float>(64, -1), std::vector<float>(64, -1), std::vector<float>(64, -1)};
      ReadRows({.kind = TaskKind::kScore}, {column, column, column}, 4, 63,
               {out.predictions.data(), out.labels.data(), out.weights.data()});
      EXPECT_THAT((std::vector{out.predictions, out.labels, out.weights}), testing::Each(want))
          << "dtype " << static_cast<int>(dtype) << " at offset " << offset;
    }
  }
}

TEST(ReadRowsTest, MissingWeightsAreOne) {
  const Rows rows = OneTask({{0.25F}, {0}});
  Row row{};
  ReadRows({}, rows.View().tasks[0], 0, 1, {&row.prediction, &row.label, &row.weight});
  EXPECT_EQ(row.weight, 1);
}

TEST(FoldTest, KeepsEveryFloat32ProbabilityAndItsOrder) {
  float below = -1;
  for (uint32_t bits = 0; bits <= FloatBits(1); bits += bits < kHalfBits ? 4096 : 1) {
    const float probability = FloatOfBits(bits);
    const float folded = Folded(probability);
    ASSERT_TRUE(folded > below && Unfolded(folded) == probability && Folded(double{probability}) == folded) << bits;
    below = folded;
  }
  EXPECT_EQ(below, kFoldedOne);
  for (const float outside : {-FLT_TRUE_MIN, std::nextafter(1.0F, 2.0F), 3.0F, kFoldedOne, kInfinity, std::nanf("")}) {
    EXPECT_FALSE(IsValidPrediction(TaskKind::kProbability, Folded(outside))) << outside;
  }
}

TEST(ReadKeysTest, KeepsEveryBitAndTheValueOfNarrowIntegers) {
  EXPECT_THAT(KeysAfterTheFirst<int64_t>(Dtype::kInt64, {9, -5, INT64_MAX}), ElementsAre(UINT64_MAX - 4, INT64_MAX));
  EXPECT_THAT(KeysAfterTheFirst<int32_t>(Dtype::kInt32, {9, -5, 7}), ElementsAre(UINT64_MAX - 4, 7));
  EXPECT_THAT(KeysAfterTheFirst<uint8_t>(Dtype::kUint8, {9, 255}), ElementsAre(255));
}

}  // namespace
}  // namespace recmeter::test
