#include "metrics/queries/layer.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "metrics/archive.h"
#include "metrics/queries/tally.h"
#include "metrics/query_kinds.h"
#include "metrics/sharing.h"
#include "metrics/status_macros.h"
#include "metrics/validation.h"

namespace recmeter {
namespace {

bool AnyHasQueries(const Plan& plan) { return std::ranges::any_of(plan.tasks, HasQueries, &TaskPlan::kind); }

// Removes the inputs that nothing refers to.
void DropUnusedInputs(Plan& plan) {
  std::vector<int32_t*> uses;
  for (Accumulator& one : plan.accumulators) {
    if (one.input >= 0) uses.push_back(&one.input);
  }
  for (int32_t& column : plan.slice_columns) uses.push_back(&column);
  for (std::vector<int32_t>& cross : plan.crosses) {
    for (int32_t& input : cross) uses.push_back(&input);
  }
  for (auto input = static_cast<int32_t>(plan.inputs.size()) - 1; input >= 0; --input) {
    if (std::ranges::any_of(uses, [&](const int32_t* use) { return *use == input; })) continue;
    plan.inputs.erase(plan.inputs.begin() + input);
    for (int32_t* use : uses) *use -= *use > input ? 1 : 0;
  }
}

// A plan divided between the host's tallies and an engine.
class Division {
 public:
  // A batch as the engine gets it.
  struct StandIn {
    BatchView batch;
    std::deque<std::vector<float>> columns;
  };

  explicit Division(const Plan& plan) : plan_(plan), engine_plan_(EnginePlan(plan)) {
    for (uint32_t i = 0; i < plan.accumulators.size(); ++i) {
      if (!IsOfQueries(plan.accumulators[i].recipe)) places_.push_back(i);
    }
    for (uint32_t task = 0; task < plan.tasks.size(); ++task) {
      if (HasQueries(plan.tasks[task].kind)) tallies_.emplace_back(plan, task);
    }
  }

  const Plan& engine_plan() const { return engine_plan_; }
  std::deque<QueryTally>& tallies() { return tallies_; }

  absl::Status CheckRoom() {
    for (QueryTally& tally : tallies_) RECMETER_RETURN_IF_ERROR(tally.CheckRoom());
    return absl::OkStatus();
  }

  absl::Status MakeStandIn(const BatchView& batch, StandIn& out) const {
    RECMETER_RETURN_IF_ERROR(CheckShape(plan_, batch));
    out.batch = batch;
    std::erase_if(out.batch.inputs, [&](const NamedColumnView& input) {
      return std::ranges::count(engine_plan_.inputs, input.name, &InputPlan::name) == 0;
    });
    for (size_t task = 0; task < batch.tasks.size(); ++task) {
      if (!HasQueries(plan_.tasks[task].kind)) continue;
      const auto replace = [&](ColumnView& view) {
        std::vector<float>& values = out.columns.emplace_back(batch.rows);
        view = {Dtype::kFloat32, std::as_bytes(std::span(values))};
        return values.data();
      };
      TaskColumnsView& own = out.batch.tasks[task];
      const RowColumns columns = {replace(own.predictions), replace(own.labels), replace(own.weights.emplace())};
      if (batch.rows == 0) continue;
      AsideIfLarge(batch, [&] { ReadRows(plan_.tasks[task], batch.tasks[task], 0, batch.rows, columns); });
    }
    return absl::OkStatus();
  }

  // To a window or an evaluation of the engine, and then to the tallies.
  absl::Status Append(const BatchView& batch, auto& store) {
    StandIn stand_in;
    RECMETER_RETURN_IF_ERROR(MakeStandIn(batch, stand_in));
    RECMETER_RETURN_IF_ERROR(store.Append(stand_in.batch));
    AsideIfLarge(batch, [&] {
      for (QueryTally& tally : tallies_) tally.Append(batch);
    });
    return absl::OkStatus();
  }

  // The engine's totals cover every row appended.
  absl::StatusOr<Totals> Complete(absl::StatusOr<Totals> totals) {
    if (!totals.ok()) return totals;
    Spread(totals->accumulated);
    Aside([&] {
      for (QueryTally& tally : tallies_) tally.Read(totals->window_rows, totals->accumulated);
    });
    return totals;
  }

  void Complete(LifetimeState& state) const {
    Spread(state.accumulated);
    for (OpenSession& session : state.open_sessions) session.accumulator = places_[session.accumulator];
    for (const QueryTally& tally : tallies_) tally.SaveLifetime(state);
  }

  absl::StatusOr<LifetimeState> EnginePart(const LifetimeState& state) const {
    RECMETER_RETURN_IF_ERROR(CheckLifetime(plan_, 0, state));
    LifetimeState part = {.rows = state.rows, .tasks = state.tasks};
    for (const uint32_t place : places_) part.accumulated.push_back(state.accumulated[place]);
    for (const OpenSession& session : state.open_sessions) {
      const auto place = std::ranges::find(places_, session.accumulator);
      if (place == places_.end()) continue;
      part.open_sessions.emplace_back(session).accumulator = static_cast<uint32_t>(place - places_.begin());
    }
    return part;
  }

 private:
  // Between the parts of a batch that the engine needs whole, another run would send off those gathered so far.
  void AsideIfLarge(const BatchView& batch, const auto& work) const {
    constexpr size_t kLargeBytes = 64 << 10;
    size_t bytes = 0;
    for (const TaskColumnsView& task : batch.tasks) bytes += task.predictions.bytes.size();
    bytes < kLargeBytes || engine_plan_.NeedsWholeBatches() ? work() : Aside(work);
  }

  // From the engine's accumulators to the plan's.
  void Spread(std::vector<Accumulated>& values) const {
    std::vector<Accumulated> own = std::exchange(values, std::vector<Accumulated>(plan_.accumulators.size()));
    for (size_t i = 0; i < own.size(); ++i) values[places_[i]] = std::move(own[i]);
  }

  const Plan plan_;
  const Plan engine_plan_;
  std::vector<uint32_t> places_;  // Of the engine's accumulators among the plan's.
  std::deque<QueryTally> tallies_;
};

class QueryWindow final : public Window {
 public:
  explicit QueryWindow(const Plan& plan) : division_(plan) {}

  absl::Status Open(Engine& engine) {
    RECMETER_ASSIGN_OR_RETURN(window_, engine.OpenWindow(division_.engine_plan()));
    return absl::OkStatus();
  }

  absl::Status Reserve(std::span<const BatchView> parts) override {
    if (!division_.CheckRoom().ok()) {
      // If the engine has fitted the window to the machine, only a read tells the tallies which queries have left.
      RECMETER_RETURN_IF_ERROR(Wait(Depth::kStreaming).status());
      RECMETER_RETURN_IF_ERROR(division_.CheckRoom());
    }
    return window_->Reserve(parts);  // It needs no stand-in, since no task with queries has AUC.
  }
  absl::Status Append(const BatchView& batch) override { return division_.Append(batch, *window_); }
  void Mark(uint64_t mark) override { window_->Mark(mark); }
  Portions TakePortions() override { return window_->TakePortions(); }
  absl::Status Flush() override { return window_->Flush(); }

  // The tallies may be ahead of the engine's totals, so this window computes on demand.
  absl::StatusOr<std::optional<Totals>> Poll() override {
    RECMETER_RETURN_IF_ERROR(window_->Poll().status());
    return std::optional<Totals>();
  }
  absl::StatusOr<Totals> Wait(Depth depth) override { return division_.Complete(window_->Wait(depth)); }
  absl::StatusOr<std::vector<Sums>> WaitAnswer(const Question& question) override {
    return window_->WaitAnswer(question);
  }

  absl::Status Reset() override {
    for (QueryTally& tally : division_.tallies()) tally.Clear();
    return window_->Reset();
  }

  absl::StatusOr<LifetimeState> SaveLifetime() override {
    RECMETER_ASSIGN_OR_RETURN(LifetimeState state, window_->SaveLifetime());
    division_.Complete(state);
    return state;
  }

  absl::Status RestoreLifetime(const LifetimeState& state) override {
    RECMETER_ASSIGN_OR_RETURN(const LifetimeState part, division_.EnginePart(state));
    RECMETER_RETURN_IF_ERROR(window_->RestoreLifetime(part));
    std::vector<SeenQueries> seen = state.seen_queries;
    seen.resize(division_.tallies().size());
    for (size_t i = 0; i < seen.size(); ++i) division_.tallies()[i].RestoreLifetime(state, seen[i]);
    return absl::OkStatus();
  }

  absl::Status Save(const ByteSink& sink) override {
    RECMETER_RETURN_IF_ERROR(TransferTallies(Archive::To(sink)));
    return window_->Save(sink);
  }

  absl::Status Restore(const ByteSource& source) override {
    for (QueryTally& tally : division_.tallies()) tally.Clear();
    absl::Status status = TransferTallies(Archive::From(source));
    if (status.ok()) status = window_->Restore(source);
    if (!status.ok()) Reset().IgnoreError();
    return status;
  }

 private:
  absl::Status TransferTallies(Archive archive) {
    for (QueryTally& tally : division_.tallies()) tally.Transfer(archive);
    return archive.status();
  }

  Division division_;
  std::unique_ptr<Window> window_;
};

class QueryEvaluation final : public Evaluation {
 public:
  explicit QueryEvaluation(const Plan& plan) : division_(plan.ForEvaluation()) {}

  absl::Status Open(Engine& engine) {
    RECMETER_ASSIGN_OR_RETURN(evaluation_, engine.OpenEvaluation(division_.engine_plan()));
    return absl::OkStatus();
  }

  absl::Status Reserve(int64_t rows) override {
    RECMETER_RETURN_IF_ERROR(division_.CheckRoom());
    return evaluation_->Reserve(rows);
  }

  absl::Status ReserveForOrder(const BatchView& batch) override {
    Division::StandIn stand_in;
    RECMETER_RETURN_IF_ERROR(division_.MakeStandIn(batch, stand_in));
    return evaluation_->ReserveForOrder(stand_in.batch);
  }

  absl::Status Append(const BatchView& batch) override { return division_.Append(batch, *evaluation_); }
  absl::StatusOr<Totals> Wait() override { return division_.Complete(evaluation_->Wait()); }

 private:
  Division division_;
  std::unique_ptr<Evaluation> evaluation_;
};

}  // namespace

Plan EnginePlan(Plan plan) {
  if (!AnyHasQueries(plan)) return plan;
  for (uint32_t task = 0; task < plan.tasks.size(); ++task) {
    TaskKind& kind = plan.tasks[task].kind;
    if (!HasQueries(kind)) continue;
    plan.query_row_bytes +=
        RecentQueries::MostQueryBytes(kind, std::ranges::count(plan.accumulators, task, &Accumulator::task));
    kind = KindOfRows(kind);
  }
  std::erase_if(plan.accumulators, [](const Accumulator& one) { return IsOfQueries(one.recipe); });
  DropUnusedInputs(plan);
  return plan;
}

absl::StatusOr<std::unique_ptr<Window>> OpenWindowOn(Engine& engine, const Plan& plan) {
  if (!AnyHasQueries(plan)) return engine.OpenWindow(plan);
  auto window = std::make_unique<QueryWindow>(plan);
  RECMETER_RETURN_IF_ERROR(window->Open(engine));
  return window;
}

absl::StatusOr<std::unique_ptr<Evaluation>> OpenEvaluationOn(Engine& engine, const Plan& plan) {
  if (!AnyHasQueries(plan)) return engine.OpenEvaluation(plan);
  auto evaluation = std::make_unique<QueryEvaluation>(plan);
  RECMETER_RETURN_IF_ERROR(evaluation->Open(engine));
  return evaluation;
}

}  // namespace recmeter
