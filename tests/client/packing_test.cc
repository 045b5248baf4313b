#include "client/core/packing.h"

#include <algorithm>
#include <limits>

#include "tests/client/support.h"

namespace recmeter::client {
namespace {

using ::testing::ElementsAre;
using enum absl::StatusCode;

template <typename T>
std::vector<T> ValuesOf(const v1::Column& column) {
  std::vector<T> values(column.data().size() / sizeof(T));
  std::copy(column.data().begin(), column.data().end(), reinterpret_cast<char*>(values.data()));
  return values;
}

template <typename T>
class ViewTest : public ::testing::Test {
 protected:
  // Each task's values as they reach the wire, two rows to a message.
  static std::vector<std::vector<T>> Packed(const T* data, const Shape& shape) {
    const Columns columns = Matrix(data, ElementDtype(), shape);
    std::vector<std::vector<T>> tasks(shape.tasks);
    for (const auto& message : Pack({.predictions = columns, .labels = columns}, {.rows = shape.rows}, {}, 2)) {
      for (int task = 0; task < shape.tasks; ++task) {
        for (const T value : ValuesOf<T>(message.batch().tasks(task).predictions())) tasks[task].push_back(value);
      }
    }
    return tasks;
  }

  static Dtype ElementDtype() {
    if constexpr (sizeof(T) == 2) {
      return Dtype::kBfloat16;
    } else {
      return DtypeOf<T>();
    }
  }

  static constexpr T kData[] = {1, 2, 3, 4, 5, 6};
};

using ElementTypes = ::testing::Types<uint8_t, uint16_t, float, int64_t>;
TYPED_TEST_SUITE(ViewTest, ElementTypes);

TYPED_TEST(ViewTest, FollowsEveryKindOfStride) {
  using Tasks = std::vector<std::vector<TypeParam>>;
  const TypeParam* data = this->kData;
  constexpr int64_t kHuge = std::numeric_limits<int64_t>::max();
  EXPECT_EQ(this->Packed(data, {2, 3}), (Tasks{{1, 2, 3}, {4, 5, 6}}));
  EXPECT_EQ(this->Packed(data, {2, 3, 1, 2}), (Tasks{{1, 3, 5}, {2, 4, 6}})) << "transposed";
  EXPECT_EQ(this->Packed(data + 5, {2, 3, -3, -1}), (Tasks{{6, 5, 4}, {3, 2, 1}})) << "backwards";
  EXPECT_EQ(this->Packed(data, {2, 3, 0, 1}), (Tasks{{1, 2, 3}, {1, 2, 3}})) << "one row for all tasks";
  EXPECT_EQ(this->Packed(data, {2, 3, 1, 0}), (Tasks{{1, 1, 1}, {2, 2, 2}})) << "one value for all rows";
  EXPECT_EQ(this->Packed(data, {1, 3, kHuge, 2}), (Tasks{{1, 3, 5}})) << "one task";
  EXPECT_EQ(this->Packed(data, {2, 1, 3, -kHuge}), (Tasks{{1}, {4}})) << "one row";
  EXPECT_EQ(this->Packed(nullptr, {2, 0, kHuge, kHuge}), (Tasks{{}, {}})) << "no rows";
}

TEST(PackingTest, PartsFitTheLimitRepeatTheHeaderAndMarkAllButTheLast) {
  const RepeatedRows rows(250);
  const std::vector<int64_t> keys(1000, -7);
  Batch batch = rows.batch();
  batch.weights = batch.labels;
  batch.grouping_keys = Column(keys);
  v1::Batch header;
  header.set_sequence(9);
  header.mutable_evaluation()->set_name(std::string(300, 'v'));

  const BatchSize size = Must(MeasureBatch(batch, ConfigOf({"a"})));
  EXPECT_EQ(size.row_bytes, 20);
  const auto messages = Pack(batch, {.rows = size.rows}, header, Must(RowsPerMessage(batch, size, header, 1000)));
  int64_t total_rows = 0;
  for (const auto& message : messages) {
    EXPECT_LE(message.ByteSizeLong(), 1000);
    EXPECT_EQ(message.batch().sequence(), 9);
    EXPECT_EQ(message.batch().continued(), &message != &messages.back());
    EXPECT_EQ(ValuesOf<int64_t>(message.batch().grouping_keys()), std::vector<int64_t>(message.batch().rows(), -7));
    total_rows += message.batch().rows();
  }
  EXPECT_EQ(total_rows, 1000);
  EXPECT_THAT(RowsPerMessage(batch, size, header, 310).status(), Fails(kResourceExhausted, "not even one row"));
}

TEST(PackingTest, PacksARangeInTheMiddle) {
  const auto messages = Pack(FourRows(), {.first = 1, .rows = 2}, {}, 100);
  ASSERT_EQ(messages.size(), 1);
  EXPECT_THAT(ValuesOf<float>(messages[0].batch().tasks(0).predictions()), ElementsAre(0.625F, 0.375F));
  EXPECT_FALSE(messages[0].batch().tasks(0).has_weights());
}

TEST(PackingTest, ClassScoresTravelRowByRow) {
  constexpr float kScores[] = {1, 2, 3, 4, 5, 6};
  const auto last_rows = [](const ColumnView& scores) {
    const auto messages = Pack({.predictions = {scores}, .labels = {Column(kLabels)}}, {.first = 1, .rows = 2}, {}, 9);
    return ValuesOf<float>(messages.at(0).batch().tasks(0).predictions());
  };
  EXPECT_THAT(last_rows(ClassScores(kScores, 3, 2)), ElementsAre(3, 4, 5, 6));
  EXPECT_THAT(last_rows({.data = kScores, .rows = 3, .stride = 1, .classes = 2, .class_stride = 3}),
              ElementsAre(2, 5, 3, 6));
}

TEST(PackingTest, EveryPartHasTheInputsAndOnlyTheFirstTheSegmentNames) {
  const RepeatedRows rows(100);
  Batch batch = rows.batch();
  batch.inputs[std::string(200, 'i')] = batch.labels[0];
  batch.segment_names = {{0, std::string(200, 'a')}, {1, std::string(200, 'b')}};
  const BatchSize size = Must(MeasureBatch(batch, ConfigOf({"a"})));
  const auto messages = Pack(batch, {.rows = size.rows}, {}, Must(RowsPerMessage(batch, size, {}, 1000)));
  ASSERT_GT(messages.size(), 1);
  for (const auto& message : messages) {
    EXPECT_LE(message.ByteSizeLong(), 1000);
    EXPECT_EQ(message.batch().inputs(0).column().data(), message.batch().tasks(0).labels().data());
    EXPECT_EQ(message.batch().segment_names_size(), &message == &messages.front() ? 2 : 0);
  }
}

TEST(PackingTest, NamesWhatIsWrongWithAShape) {
  const auto measure = [](const Batch& batch) { return MeasureBatch(batch, ConfigOf({"click"})).status(); };
  const Columns four = {Column(kLabels)};
  const ColumnView three = Column(kLabels.data(), 3);
  const ColumnView negative = Column(kLabels.data(), -1);
  EXPECT_THAT(measure({four, {three}}), Fails(kInvalidArgument, "task \"click\": 3 labels in a batch of 4 rows"));
  EXPECT_THAT(measure({four, four, {three}}), Fails(kInvalidArgument, "3 weights"));
  EXPECT_THAT(measure({four, four, {}, three}), Fails(kInvalidArgument, "3 grouping keys"));
  EXPECT_THAT(measure({{three, three}, {three}}), Fails(kInvalidArgument, "1 task, but the predictions have 2"));
  EXPECT_THAT(measure({}), Fails(kInvalidArgument, "0 columns"));
  EXPECT_THAT(measure({{negative}, {negative}}), Fails(kInvalidArgument, "-1 predictions"));
  EXPECT_THAT(measure({four, {{.rows = 4}}}), Fails(kInvalidArgument, "null pointer"));
  EXPECT_THAT(measure({{ClassScores(kLabels.data(), 2, 2)}, four}),
              Fails(kInvalidArgument, "2 values per row; send 1"));
  EXPECT_THAT(measure({.predictions = four, .labels = four, .inputs = {{"s", three}}}),
              Fails(kInvalidArgument, "3 values of the input \"s\""));
}

}  // namespace
}  // namespace recmeter::client
