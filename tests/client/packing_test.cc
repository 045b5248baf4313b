#include "client/core/packing.h"

#include <algorithm>
#include <limits>

#include "client/core/record_parts.h"
#include "client/core/trainer/producer.h"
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

// The parts of a batch as they reach the wire, by way of a ring.
std::vector<v1::Batch> PartsOf(const Batch& batch, int64_t max_message_bytes, const ring::Target& target = {},
                               int64_t first_row = 0) {
  v1::RunConfig config = ConfigOf(std::vector<std::string>(batch.predictions.size()));
  config.mutable_tasks(0)->set_kind(v1::TASK_KIND_MULTICLASS);
  config.mutable_tasks(0)->set_classes(batch.predictions[0].classes);
  std::vector<std::string> inputs;
  for (const auto& [name, column] : batch.inputs) inputs.push_back(name);
  const ring::Schema schema = SchemaOf(config, inputs);
  const CheckedBatch checked = Must(CheckedBatch::Create(batch, config, schema));
  const ring::Form form = Must(ring::Form::Create(schema, checked.dtypes(), checked.rows() - first_row, target));
  const auto producer = Must(Producer::Create(schema, form.bytes, form.bytes));
  const int64_t offset = producer->Reserve(form).value();  // NOLINT(bugprone-unchecked-optional-access)
  checked.CopyRows(first_row, form, producer->ring().data() + offset);
  producer->Publish(offset, form, {}, /*landed=*/true);

  v1::Joined joined;
  joined.set_max_message_bytes(max_message_bytes);
  std::vector<v1::Batch> parts;
  RecordParts(producer->ring(), schema, joined)
      .ForEach(Must(producer->ring().ReadAfter({}, schema)), [&](const v1::StreamBatchesRequest& request) {
        EXPECT_LE(request.ByteSizeLong(), max_message_bytes);
        parts.push_back(request.batch());
        return true;
      });
  return parts;
}

template <typename T>
class ViewTest : public ::testing::Test {
 protected:
  // Each task's values as they reach the wire.
  static std::vector<std::vector<T>> Packed(const T* data, const Shape& shape) {
    const Columns columns = Matrix(data, ElementDtype(), shape);
    std::vector<std::vector<T>> tasks(shape.tasks);
    for (const v1::Batch& part : PartsOf({.predictions = columns, .labels = columns}, 200)) {
      for (int task = 0; task < shape.tasks; ++task) {
        for (const T value : ValuesOf<T>(part.tasks(task).predictions())) tasks[task].push_back(value);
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
  batch.inputs[std::string(200, 'i')] = batch.labels[0];
  const ring::Target target{.name = std::string(300, 'v'), .ordinal = 3};

  const std::vector<v1::Batch> parts = PartsOf(batch, 1000, target);
  std::vector<float> labels;
  for (const v1::Batch& part : parts) {
    EXPECT_EQ(part.sequence(), 1);
    EXPECT_EQ(part.evaluation().name(), target.name);
    EXPECT_EQ(part.evaluation().ordinal(), 3);
    EXPECT_EQ(part.continued(), &part != &parts.back());
    EXPECT_EQ(ValuesOf<int64_t>(part.grouping_keys()), std::vector<int64_t>(part.rows(), -7));
    EXPECT_EQ(part.inputs(0).column().data(), part.tasks(0).labels().data());
    for (const float label : ValuesOf<float>(part.tasks(0).weights())) labels.push_back(label);
  }
  ASSERT_EQ(labels.size(), 1000);
  for (size_t row = 0; row < labels.size(); ++row) ASSERT_EQ(labels[row], kLabels[row % 4]);
}

TEST(PackingTest, PacksTheRestOfABatch) {
  const v1::TaskColumns task = PartsOf(FourRows(), 1000, {}, /*first_row=*/2).at(0).tasks(0);
  EXPECT_THAT(ValuesOf<float>(task.predictions()), ElementsAre(0.375F, 0.125F));
  EXPECT_FALSE(task.has_weights());
}

TEST(PackingTest, ClassScoresTravelRowByRow) {
  constexpr float kScores[] = {1, 2, 3, 4, 5, 6};
  const auto last_rows = [](const ColumnView& scores) {
    const Batch batch{.predictions = {scores}, .labels = {Column(kLabels.data(), 3)}};
    return ValuesOf<float>(PartsOf(batch, 1000, {}, /*first_row=*/1).at(0).tasks(0).predictions());
  };
  EXPECT_THAT(last_rows(ClassScores(kScores, 3, 2)), ElementsAre(3, 4, 5, 6));
  EXPECT_THAT(last_rows({.data = kScores, .rows = 3, .stride = 1, .classes = 2, .class_stride = 3}),
              ElementsAre(2, 5, 3, 6));
}

TEST(PackingTest, NamesWhatIsWrongWithAShape) {
  const auto measure = [](const Batch& batch) {
    return CheckedBatch::Create(batch, ConfigOf({"click"}), {.scores = {1}}).status();
  };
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
  EXPECT_THAT(measure({.predictions = four, .labels = four, .inputs = {{"s", four[0]}}}),
              Fails(kInvalidArgument, "has the inputs [\"s\"], but"));
}

}  // namespace
}  // namespace recmeter::client
