#pragma once

// Taking a batch into an accumulator set.

#include "metrics/accumulator_set.h"
#include "metrics/families/additive.h"
#include "metrics/families/per_segment.h"
#include "metrics/passes/sessions.h"

namespace recmeter {

RECMETER_HOST_DEVICE inline Example BatchExample(const Account& account, uint32_t row) {
  const uint64_t* values = account.input.batch_values;
  return {account.accumulator.kind, account.task.batch_rows[row], values == nullptr ? 0 : values[row]};
}

RECMETER_HOST_DEVICE inline Example RingExample(const Account& account, uint32_t place) {
  const uint64_t* values = account.input.ring_values;
  return {account.accumulator.kind, account.task.ring_rows[place], values == nullptr ? 0 : values[place]};
}

template <typename X>
void StoreBatch(X& x, const AccumulatorSet& accumulator_set, uint32_t n) {
  const Feed* feeds = accumulator_set.feed_table;
  const AccumulatorState* state = accumulator_set.state;
  const uint32_t capacity = accumulator_set.capacity;
  x.ForEach(n * static_cast<uint32_t>(accumulator_set.feeds.size()), [=] RECMETER_HOST_DEVICE(uint32_t i) {
    const Feed& feed = feeds[i / n];
    const uint32_t row = i % n;
    // A row that a later one of this batch would push out again never enters.
    if (row >= state->batch_rows || state->batch_rows - row > capacity) return;
    const uint32_t place = (state->ring_position + row) % capacity;
    if (feed.ring_rows != nullptr) feed.ring_rows[place] = feed.batch_rows[row];
    if (feed.ring_values != nullptr) feed.ring_values[place] = feed.batch_values[row];
  });
}

// Adds the batch to the additive lifetimes, and sums the blocks that it has changed again.
template <typename X>
void UpdateAdditive(X& x, const AccumulatorSet& accumulator_set, uint32_t n) {
  const Carver::Frame frame(x);
  const Account* accounts = accumulator_set.account_table;
  const AccumulatorState* state = accumulator_set.state;
  const uint32_t capacity = accumulator_set.capacity;
  const uint32_t ring_blocks = DivideUp(capacity, kAccumulatorBlockRows);
  const uint32_t entering = DivideUp(n, kAccumulatorBlockRows);
  // A batch can begin inside one block and, where the ring wraps, pass through a short last one.
  const uint32_t parts = entering + Least(entering + 2, ring_blocks);
  Sums* partial = x.template Take<Sums>(size_t{accumulator_set.additive_count} * entering);
  const auto block_of = [=] RECMETER_HOST_DEVICE(uint32_t part) {
    return (state->ring_position % capacity / kAccumulatorBlockRows + part - entering) % ring_blocks;
  };
  x.Reduce(
      accumulator_set.additive_count * parts, kAccumulatorBlockRows,
      [=] RECMETER_HOST_DEVICE(uint32_t group, uint32_t item) {
        const Account& account = accounts[group / parts];
        const uint32_t part = group % parts;
        const bool enters = part < entering;
        const uint32_t index = (enters ? part : block_of(part)) * kAccumulatorBlockRows + item;
        if (index >= (enters ? state->batch_rows : Least(state->ring_rows + state->batch_rows, capacity)))
          return Sums{};
        return AdditiveTerms(enters ? BatchExample(account, index) : RingExample(account, index), account.accumulator);
      },
      [=] RECMETER_HOST_DEVICE(uint32_t group, const Sums& sum) {
        const uint32_t part = group % parts;
        (part < entering ? partial[group / parts * entering + part] : accounts[group / parts].blocks[block_of(part)]) =
            sum;
      });
  x.Reduce(
      accumulator_set.additive_count, entering,
      [=] RECMETER_HOST_DEVICE(uint32_t account, uint32_t part) { return partial[account * entering + part]; },
      [=] RECMETER_HOST_DEVICE(uint32_t account, const Sums& sum) {
        *accounts[account].lifetime = *accounts[account].lifetime + sum;
      });
}

// Writes the mean of the finite labels or inputs and 1, or nothing if there are none.
template <typename X>
void SumBatchMean(X& x, Account account, const AccumulatorState* state, uint32_t n) {
  Total(
      x, n,
      [=] RECMETER_HOST_DEVICE(uint32_t i) {
        if (i >= state->batch_rows) return Sums{};
        const Example example = BatchExample(account, i);
        const double value = account.accumulator.recipe == Recipe::kLabelMean ? example.y() : example.FloatInput();
        return IsFinite(value) ? Sums{{value, 1.0}} : Sums{};
      },
      account.window);
  x.ForEach(1, [=] RECMETER_HOST_DEVICE(uint32_t /*i*/) {
    Sums& sums = *account.window;
    if (sums.term[1] > 0.0) sums = {{sums.term[0] / sums.term[1], 1.0}};
  });
}

template <typename X>
void SumBatch(X& x, const Account& account, const AccumulatorState* state, uint32_t n) {
  const Carver::Frame frame(x);
  const Accumulator& own = account.accumulator;
  const SentRows batch = {own.kind, account.task.batch_rows, state == nullptr ? nullptr : &state->batch_rows};
  if (IsBatchMean(own.recipe)) return SumBatchMean(x, account, state, n);
  if ((own.flags & kWholePass) == 0) SumRankedBatch(x, own, batch, account.input.batch_values, n, account.window);
}

template <typename X>
void AddBatchToBins(X& x, Account account, const AccumulatorState* state, uint32_t n) {
  x.AddToBins(
      n,
      [=] RECMETER_HOST_DEVICE(uint32_t i) {
        return i < state->batch_rows ? PerSegmentTerms(BatchExample(account, i), account.accumulator) : BinnedTerms{};
      },
      account.lifetime, LifetimeSize(account.accumulator));
}

// Takes in the feeds' batches, which have at most `n` rows. That updates the lifetimes and the per-batch results.
template <typename X>
void UpdateAccumulators(X& x, const AccumulatorSet& accumulator_set, uint32_t n) {
  AccumulatorState* state = accumulator_set.state;
  const uint32_t capacity = accumulator_set.capacity;
  StoreBatch(x, accumulator_set, n);
  UpdateAdditive(x, accumulator_set, n);
  for (const Account& account : accumulator_set.accounts) {
    const Family family = FamilyOf(account.accumulator.recipe);
    if (family == Family::kPerSegment) AddBatchToBins(x, account, state, n);
    if (family == Family::kPerBatch) SumBatch(x, account, state, n);
  }
  x.ForEach(1, [=] RECMETER_HOST_DEVICE(uint32_t /*i*/) {
    // A ring that has just filled may yet grow, so its position wraps only when a row has.
    const uint32_t end = state->ring_position + state->batch_rows;
    state->ring_position = end == capacity ? end : end % capacity;
    state->ring_rows = Least(state->ring_rows + state->batch_rows, capacity);
  });
}

// Adds the blocks up into the additive windows.
template <typename X>
void SumAdditiveWindows(X& x, const AccumulatorSet& accumulator_set) {
  const Account* accounts = accumulator_set.account_table;
  x.Reduce(
      accumulator_set.additive_count, DivideUp(accumulator_set.capacity, kAccumulatorBlockRows),
      [=] RECMETER_HOST_DEVICE(uint32_t account, uint32_t block) { return accounts[account].blocks[block]; },
      [=] RECMETER_HOST_DEVICE(uint32_t account, const Sums& sum) { *accounts[account].window = sum; });
}

}  // namespace recmeter
