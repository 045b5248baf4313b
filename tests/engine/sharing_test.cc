// Using one window of an engine while another's long work is aside.

#include "metrics/sharing.h"

#include <thread>

#include "tests/engine/engine_fixture.h"

namespace recmeter::test {
namespace {

RECMETER_ENGINE_SUITE(LargeSharingTest);

// Whenever it is let in, it gives a small window one more batch from another thread. It reads every other one, so some
// are still gathered when the long work goes on.
class Neighbour final : public Sharing {
 public:
  explicit Neighbour(std::unique_ptr<Window> window) : window_(std::move(window)) {}

  void StepAside(absl::FunctionRef<void()> work) override {
    const std::jthread other([this] { TakeTurn(); });
    const Scope alone(nullptr);
    work();
  }
  void LetOthersIn() override {
    const std::jthread other([this] { TakeTurn(); });
  }

  int64_t turns() const { return turns_; }

 private:
  void TakeTurn() {
    EXPECT_EQ(window_->Append(FairRows().View()), absl::OkStatus());
    if (++turns_ % 2 == 0) return;
    const Totals totals = window_->Wait(Depth::kFull).value();
    EXPECT_EQ(totals.rows, 4 * turns_);
    ExpectFairWindow(totals);
  }

  const std::unique_ptr<Window> window_;
  int64_t turns_ = 0;
};

TEST_P(LargeSharingTest, ASmallWindowGoesOnBesideEachLongPass) {
  const Plan plan{{{.grouped_auc = true}, {.grouped_auc = true}}, 140'000};
  const Rows rows = RandomRows(plan, {.rows = plan.window_rows, .groups = 1000});
  Neighbour neighbour(Open(PlanOf(8)));
  const Sharing::Scope scope(&neighbour);
  const auto window = Open(plan);
  const auto evaluation = Require(engine_->OpenEvaluation(plan));
  Require(window->Append(rows.View()));
  Require(evaluation->Append(rows.View()));

  int64_t turns = neighbour.turns();
  const auto expect_a_turn = [&] { EXPECT_LT(std::exchange(turns, neighbour.turns()), neighbour.turns()); };
  EXPECT_AS_ORACLE(plan, rows, Require(window->Wait(Depth::kFull)));
  expect_a_turn();
  const std::vector<CurveBucket> curve = ReadCurves(plan.tasks[0].kind, Require(window->WaitAnswer({.cuts = 1})));
  EXPECT_EQ(curve.at(0).weight, plan.window_rows);
  expect_a_turn();
  const Totals sealed = Require(evaluation->Wait());
  expect_a_turn();
  EXPECT_AS_ORACLE(plan, rows, sealed, Check::kWindowOnly);
}

TEST_P(LargeSharingTest, HundredsOfHistogramsOutliveTheirWindow) {
  const Plan plan{std::vector<TaskPlan>(600), 300};
  const Rows rows = RandomRows(plan, {.rows = 700, .weights = Weights::kModerate, .ignored_share = 0.01});
  const auto first = Open(plan);
  Require(first->Append(rows.View(0, 500)));
  const auto second = Open(plan);
  Require(second->Append(rows.View(200, 500)));
  Require(second->RestoreLifetime(Require(first->SaveLifetime())));
  Require(second->Append(rows.View(500, 700)));
  EXPECT_AS_ORACLE(plan, rows, Require(second->Wait(Depth::kFull)));
}

}  // namespace
}  // namespace recmeter::test
