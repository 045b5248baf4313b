#pragma once

// The passes over a whole window.

#include <vector>

#include "metrics/analysis.h"
#include "metrics/passes/areas.h"
#include "metrics/passes/slices.h"
#include "metrics/passes/spread.h"
#include "metrics/passes/update.h"

namespace recmeter {

template <typename X>
void SumWindowBins(X& x, Account account, const AccumulatorState* state, uint32_t n) {
  const uint32_t bins = WindowSize(account.accumulator);
  x.ForEach(bins, [=] RECMETER_HOST_DEVICE(uint32_t bin) { account.window[bin] = {}; });
  x.AddToBins(
      n,
      [=] RECMETER_HOST_DEVICE(uint32_t i) {
        return i < state->ring_rows ? PerSegmentTerms(RingExample(account, i), account.accumulator) : BinnedTerms{};
      },
      account.window, bins);
}

template <typename X>
void SumRauc(X& x, SentRows ring, const uint32_t* groups, uint32_t n, Sums* out) {
  const auto row_at = [=] RECMETER_HOST_DEVICE(uint32_t i) { return ring.Unweighted(i); };
  SumConcordance(x, n, groups, row_at, {false, 0.5, 0.0}, out);
}

// Computes the windows that a replay leaves out.
template <typename X>
void DeepenAccumulators(X& x, const AccumulatorSet& accumulator_set, const WindowRows& window) {
  const uint32_t n = window.places;
  for (const Account& account : accumulator_set.accounts) {
    const Carver::Frame frame(x);
    const Accumulator& own = account.accumulator;
    const CountedRows rows = window.tasks[own.task];
    const SentRows sent = {own.kind, account.task.ring_rows,
                           accumulator_set.state == nullptr ? nullptr : &accumulator_set.state->ring_rows, rows.ranks};
    switch (own.recipe) {
      case Recipe::kSegmentSums:
      case Recipe::kThresholdMass:
        SumWindowBins(x, account, accumulator_set.state, n);
        break;
      case Recipe::kAveragePrecision:
        SumPrecision(x, rows, n, account.window);
        break;
      case Recipe::kGroupedAveragePrecision:
        SumGroupedPrecision(x, rows, NumberGroups(x, window.keys, n), n, account.window);
        break;
      case Recipe::kBinarizedAuc:
        SumBinarizedPairs(x, rows, static_cast<float>(own.number), n, account.window);
        break;
      case Recipe::kRauc:
        SumRauc(x, sent, nullptr, n, account.window);
        break;
      case Recipe::kGroupedRauc:
        SumRauc(x, sent, NumberGroups(x, window.keys, n), n, account.window);
        break;
      case Recipe::kSpread:
        SumSpread(x, rows, rows, /*paired=*/false, window.keys, window.has_keys, n, account.window);
        break;
      case Recipe::kSlices:
        SumSlices(x, rows, account.input.ring_values, n, account.window);
        break;
      default:
        if ((own.flags & kWholePass) != 0) SumRankedBatch(x, own, sent, account.input.ring_values, n, account.window);
        break;
    }
  }
}

// What the passes need for a ring of `capacity` rows, found with two executors that have no memory. It is never 0.
template <typename X>
AccumulatorScratch MeasureAccumulators(X& update, X& deepen, const Plan& plan, uint32_t capacity) {
  const AccumulatorSet accumulator_set = AccumulatorSet::In(plan, capacity, {});
  UpdateAccumulators(update, accumulator_set, plan.ReplayRows());
  DeepenAccumulators(deepen, accumulator_set,
                     {std::vector<CountedRows>(plan.tasks.size()), plan.NeedsKeys(), nullptr, capacity});
  return {update.bytes() + 1, deepen.bytes() + 1};
}

// Returns where the answer is, in the executor's memory.
template <typename X>
const Sums* Analyse(X& x, const Question& question, const WindowRows& window) {
  Sums* answer = x.template Take<Sums>(question.AnswerSize());
  const CountedRows rows = window.tasks[question.task];
  if (question.cuts > 0) {
    CutCurve(x, rows, window.places, question.cuts, answer);
  } else {
    SumSpread(x, rows, window.tasks[question.other_task], /*paired=*/true, window.keys, window.has_keys, window.places,
              answer);
  }
  return answer;
}

}  // namespace recmeter
