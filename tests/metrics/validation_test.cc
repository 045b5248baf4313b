#include "metrics/validation.h"

#include <gtest/gtest.h>

#include <cmath>

#include "tests/engine/rows.h"

namespace recmeter::test {
namespace {

std::string Refusal(const absl::Status& status) {
  return status.code() == absl::StatusCode::kInvalidArgument ? std::string(status.message()) : status.ToString();
}

TEST(CheckPlanTest, GivesTheValueAndTheLimits) {
  EXPECT_EQ(Refusal(CheckPlan({std::vector<TaskPlan>(kMaxTasks), kMaxWindowRows})), "OK");
  EXPECT_EQ(Refusal(CheckPlan({std::vector<TaskPlan>(4097), 1})), "4097 tasks; a run has 1 to 4096");
  EXPECT_EQ(Refusal(CheckPlan({{{}}, -1})), "a window of -1 rows; a window holds 1 to 1000000000");
}

class BatchCheckTest : public testing::Test {
 protected:
  std::string Shape(const BatchView& batch) const { return Refusal(CheckShape(plan_, batch, names_)); }
  std::string Values() const { return Refusal(CheckRows(plan_, rows_.View(), names_, 100)); }

  Plan plan_{{{TaskKind::kProbability}, {TaskKind::kLogit, true, true}}, 10};
  std::vector<std::string> names_ = {"click", "like"};
  Rows rows_{{{{0.5F, 0.5F}, {0, 1}, {1, 1}}, {{-3, 3}, {0, 1}}}, {7, 8}};
  BatchView batch_ = rows_.View();
};

TEST_F(BatchCheckTest, AcceptsAGoodBatchAndOneWithNothing) {
  EXPECT_EQ(Shape(batch_), "OK");
  EXPECT_EQ(Values(), "OK");
  EXPECT_EQ(Shape({}), "OK");
  EXPECT_EQ(Refusal(CheckRows(plan_, {}, names_)), "OK");
}

TEST_F(BatchCheckTest, CountsTasks) {
  batch_.tasks.pop_back();
  EXPECT_EQ(Shape(batch_), "the batch has 1 tasks and the run has 2; send every task, in the run's order");
}

TEST_F(BatchCheckTest, NamesTheTaskAndTheColumnOfAWrongLength) {
  batch_.tasks[1].labels = rows_.View(0, 1).tasks[1].labels;
  EXPECT_EQ(Shape(batch_), "task \"like\": 1 labels for 2 rows; send one per row");
  EXPECT_EQ(Refusal(CheckShape(plan_, batch_)), "task 1: 1 labels for 2 rows; send one per row");
}

TEST_F(BatchCheckTest, NoticesPartOfAValueAndAnUnknownDtype) {
  batch_.tasks[0].labels.bytes = batch_.tasks[0].labels.bytes.first(7);
  EXPECT_EQ(Shape(batch_), "task \"click\": the labels have 7 bytes, which is no whole number of 4-byte values");
  batch_.tasks[0].predictions.dtype = static_cast<Dtype>(99);
  EXPECT_EQ(Shape(batch_), "task \"click\": the predictions have the unknown dtype 99");
}

TEST_F(BatchCheckTest, ARowCountCannotWrapAround) {
  batch_.rows += int64_t{1} << 62;  // Times 4 or 8 bytes, the same as 2 rows in 64 bits.
  EXPECT_EQ(Shape(batch_), "task \"click\": 2 predictions for 4611686018427387906 rows; send one per row");
  batch_.rows = -2;
  EXPECT_EQ(Shape(batch_), "a batch of -2 rows; the count cannot be negative");
  batch_.rows = 0;
  EXPECT_EQ(Shape(batch_), "task \"click\": 2 predictions for 0 rows; send one per row");
}

TEST_F(BatchCheckTest, KeysAreIntegersAndOnePerRow) {
  batch_.grouping_keys->dtype = Dtype::kFloat64;
  EXPECT_EQ(Shape(batch_), "the grouping keys are not integers; send them as int64, int32 or uint8");
  batch_.grouping_keys->dtype = Dtype::kInt32;
  EXPECT_EQ(Shape(batch_), "4 grouping keys for 2 rows; send one per row");
  batch_.grouping_keys.reset();
  EXPECT_EQ(Shape(batch_), "the batch has no grouping keys; grouped metrics need one per row");
  plan_.tasks[1].grouped_auc = false;
  EXPECT_EQ(Shape(batch_), "OK");
}

TEST_F(BatchCheckTest, ATaskNameStaysText) {
  rows_.tasks[0].labels[0] = 2;
  names_[0] = "\x1b[2J\"%s\n";
  EXPECT_EQ(Values(), R"(task "\x1b[2J\"%s\x0a", row 100: label 2; a label lies in [0, 1])");
  names_[0].assign(100'000, 'x');
  EXPECT_LT(Values().size(), 300);
}

TEST_F(BatchCheckTest, BlamesWeightThenPredictionThenLabel) {
  TaskRows& task = rows_.tasks[0];
  task.labels[1] = -1;
  EXPECT_EQ(Values(), "task \"click\", row 101: label -1; a label lies in [0, 1]");
  task.predictions[1] = std::nextafter(1.0F, 2.0F);
  EXPECT_EQ(Values(),
            "task \"click\", row 101: prediction 1.00000012; a probability lies in [0, 1], and other scores need the "
            "kind logit or score");
  task.weights[1] = -2;
  EXPECT_EQ(Values(), "task \"click\", row 101: weight -2; a weight is finite and not negative");
  task.weights[1] = 0;
  EXPECT_EQ(Values(), "OK");
}

TEST_F(BatchCheckTest, NamesTheEarliestInvalidRowOfAnyTask) {
  rows_ = rows_.Repeated(2000);
  rows_.tasks[0].labels[3999] = 2;
  rows_.tasks[1].predictions[2048] = HUGE_VALF;
  EXPECT_EQ(Values(), "task \"like\", row 2148: prediction inf; a logit is finite");
}

}  // namespace
}  // namespace recmeter::test
